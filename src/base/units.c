#include "base/units.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/clock.h"
#include "base/memory.h"

struct scale {
    const char *suffix;
    uint64_t factor;
};

#define KIB UINT64_C(1024)

const char *units_name(enum unit unit)
{
    static const char *const names[] = {
        [UNIT_COUNT] = "count", [UNIT_NS] = "ns", [UNIT_BYTES] = "bytes"};

    return names[unit];
}

bool units_parse_count(const char *text, uint64_t maximum, uint64_t *count)
{
    uint64_t value = 0;

    do {
        if (!isdigit((unsigned char)*text) || __builtin_mul_overflow(value, 10, &value) ||
            __builtin_add_overflow(value, *text - '0', &value))
            return false;
    } while (*++text);
    *count = value;
    return value <= maximum;
}

/* strtod is no use here: it follows the locale, and takes "inf", "1e9" and hexadecimal. */
static bool parse_scaled(const char *text, const struct scale *scales, size_t scale_count,
                         uint64_t *result)
{
    long double digits = 0;
    long double divisor = 1;
    bool has_digit = false;
    bool in_fraction = false;

    for (; isdigit((unsigned char)*text) || (*text == '.' && !in_fraction); text++) {
        if (*text == '.') {
            in_fraction = true;
            continue;
        }
        digits = digits * 10 + (*text - '0');
        divisor *= in_fraction ? 10 : 1;
        has_digit = true;
    }
    for (size_t i = 0; has_digit && i < scale_count; i++) {
        long double value = digits * (long double)scales[i].factor / divisor + 0.5L;

        if (!strcasecmp(text, scales[i].suffix) && value < 0x1p62L) {
            *result = (uint64_t)value;
            return true;
        }
    }
    return false;
}

bool units_parse_duration(const char *text, uint64_t *duration_ns)
{
    static const struct scale scales[] = {
        {"", NS_PER_S},       {"s", NS_PER_S},        {"ms", NS_PER_MS},
        {"m", 60 * NS_PER_S}, {"min", 60 * NS_PER_S}, {"h", 3600 * NS_PER_S},
    };

    return parse_scaled(text, scales, ARRAY_COUNT(scales), duration_ns);
}

bool units_parse_size(const char *text, uint64_t *size_bytes)
{
    static const struct scale scales[] = {
        {"", 1},          {"b", 1},          {"k", KIB},         {"kb", KIB},
        {"kib", KIB},     {"m", KIB << 10},  {"mb", KIB << 10},  {"mib", KIB << 10},
        {"g", KIB << 20}, {"gb", KIB << 20}, {"gib", KIB << 20},
    };

    return parse_scaled(text, scales, ARRAY_COUNT(scales), size_bytes);
}

/* Three significant digits of the largest scale that fits. */
static struct label format_scaled(int64_t value, const struct scale *scales, size_t scale_count)
{
    double magnitude = value < 0 ? -(double)value : (double)value;
    size_t chosen = 0;
    struct label label;

    while (chosen + 1 < scale_count && magnitude >= (double)scales[chosen + 1].factor * 0.9995)
        chosen++;
    magnitude /= (double)scales[chosen].factor;

    int decimals = chosen == 0 || magnitude >= 99.95 ? 0 : magnitude >= 9.995 ? 1 : 2;

    snprintf(label.text, sizeof label.text, "%s%.*f %s", value < 0 ? "-" : "", decimals, magnitude,
             scales[chosen].suffix);
    return label;
}

static struct label format_count(int64_t value)
{
    char digits[24];
    int length = snprintf(digits, sizeof digits, "%" PRId64, value);
    struct label label = {{0}};
    char *next = label.text;

    for (int i = 0; i < length; i++) {
        if (i > (value < 0) && (length - i) % 3 == 0)
            *next++ = ',';
        *next++ = digits[i];
    }
    return label;
}

struct label units_format(enum unit unit, int64_t value)
{
    static const struct scale times[] = {
        {"ns", 1}, {"us", NS_PER_US}, {"ms", NS_PER_MS}, {"s", NS_PER_S}};
    static const struct scale sizes[] = {
        {"B", 1}, {"KiB", KIB}, {"MiB", KIB << 10}, {"GiB", KIB << 20}, {"TiB", KIB << 30}};

    if (unit == UNIT_NS)
        return value ? format_scaled(value, times, ARRAY_COUNT(times)) : (struct label){"0 s"};
    if (unit == UNIT_BYTES)
        return format_scaled(value, sizes, ARRAY_COUNT(sizes));
    return format_count(value);
}

struct label units_format_share(int64_t part, int64_t whole)
{
    double percent = whole ? 100.0 * (double)part / (double)whole : 0;
    struct label label = {"<0.1%"};

    if (percent <= 0 || percent >= 0.05)
        snprintf(label.text, sizeof label.text, "%.1f%%", percent);
    return label;
}

struct label units_format_clock(uint64_t time_ns)
{
    uint64_t hours = time_ns / NS_PER_S / 3600;
    unsigned minutes = (unsigned)(time_ns / NS_PER_S / 60 % 60);
    unsigned seconds = (unsigned)(time_ns / NS_PER_S % 60);
    struct label label;

    if (hours)
        snprintf(label.text, sizeof label.text, "%" PRIu64 ":%02u:%02u", hours, minutes, seconds);
    else
        snprintf(label.text, sizeof label.text, "%02u:%02u", minutes, seconds);
    return label;
}

bool units_parse_decimal(const char *text, double *number)
{
    char *end = NULL;

    *number = strtod(text, &end);
    return end != text && !*end && !text[strspn(text, "0123456789.")];
}
