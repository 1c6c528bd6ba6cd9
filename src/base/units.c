#include "base/units.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"

struct scale {
    const char *suffix;
    uint64_t factor;
};

#define KIB UINT64_C(1024)

const char *units_name(enum unit unit)
{
    static const char *const names[] = {[UNIT_COUNT] = "count",
                                        [UNIT_NS] = "ns",
                                        [UNIT_BYTES] = "bytes",
                                        [UNIT_MILLIONTHS] = "count"};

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

/* Reads a number and its unit, each with the blanks after it, and returns the unit or NULL. strtod
 * is no use here: it follows the locale, and takes "inf", "1e9" and hexadecimal. */
static const struct scale *read_scaled(const char **text, const struct scale *scales,
                                       size_t scale_count, long double *value)
{
    const char *next = *text + strspn(*text, TEXT_BLANKS);
    long double digits = 0;
    long double divisor = 1;
    bool has_digit = false;
    bool in_fraction = false;

    for (; isdigit((unsigned char)*next) || (*next == '.' && !in_fraction); next++) {
        if (*next == '.') {
            in_fraction = true;
            continue;
        }
        digits = digits * 10 + (*next - '0');
        divisor *= in_fraction ? 10 : 1;
        has_digit = true;
    }
    next += strspn(next, TEXT_BLANKS);

    size_t length = strcspn(next, "0123456789." TEXT_BLANKS);

    *text = next + length + strspn(next + length, TEXT_BLANKS);
    for (size_t i = 0; has_digit && i < scale_count; i++) {
        if (length == strlen(scales[i].suffix) && !strncasecmp(next, scales[i].suffix, length)) {
            *value = digits * (long double)scales[i].factor / divisor;
            return &scales[i];
        }
    }
    return NULL;
}

static bool round_to_whole(long double value, uint64_t *result)
{
    if (!(value < 0x1p62L))
        return false;
    *result = (uint64_t)(value + 0.5L);
    return true;
}

/* The units must descend. Only a number that stands alone may lack one: "1m30" could mean much. */
bool units_parse_duration(const char *text, uint64_t *duration_ns)
{
    static const struct scale scales[] = {
        {"", NS_PER_S},         {"ns", 1},
        {"us", NS_PER_US},      {"ms", NS_PER_MS},
        {"s", NS_PER_S},        {"sec", NS_PER_S},
        {"m", 60 * NS_PER_S},   {"min", 60 * NS_PER_S},
        {"h", 3600 * NS_PER_S}, {"d", 86400 * NS_PER_S},
    };
    uint64_t last_factor = UINT64_MAX;
    long double sum = 0;

    do {
        long double value = 0;
        const struct scale *scale = read_scaled(&text, scales, ARRAY_COUNT(scales), &value);

        if (!scale || scale->factor >= last_factor ||
            (!*scale->suffix && (*text || last_factor != UINT64_MAX)))
            return false;
        last_factor = scale->factor;
        sum += value;
    } while (*text);
    return round_to_whole(sum, duration_ns);
}

bool units_parse_size(const char *text, uint64_t *size_bytes)
{
    static const struct scale scales[] = {
        {"", 1},          {"b", 1},          {"k", KIB},         {"kb", KIB},
        {"kib", KIB},     {"m", KIB << 10},  {"mb", KIB << 10},  {"mib", KIB << 10},
        {"g", KIB << 20}, {"gb", KIB << 20}, {"gib", KIB << 20},
    };
    long double value = 0;

    return read_scaled(&text, scales, ARRAY_COUNT(scales), &value) && !*text &&
           round_to_whole(value, size_bytes);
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

struct label units_format_bare(enum unit unit, int64_t value)
{
    struct label label;

    if (unit != UNIT_MILLIONTHS || value % UNITS_MILLION == 0) {
        snprintf(label.text, sizeof label.text, "%" PRId64,
                 unit == UNIT_MILLIONTHS ? value / UNITS_MILLION : value);
        return label;
    }

    int length = snprintf(label.text, sizeof label.text, "%s%lld.%06lld", value < 0 ? "-" : "",
                          llabs(value / UNITS_MILLION), llabs(value % UNITS_MILLION));

    while (label.text[length - 1] == '0')
        label.text[--length] = '\0';
    return label;
}

static struct label format_millionths(int64_t value)
{
    struct label bare = units_format_bare(UNIT_MILLIONTHS, value);
    struct label label = format_count(value / UNITS_MILLION);
    size_t length = strlen(label.text);

    snprintf(label.text + length, sizeof label.text - length, "%s", strchrnul(bare.text, '.'));
    return value / UNITS_MILLION ? label : bare;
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
    return unit == UNIT_MILLIONTHS ? format_millionths(value) : format_count(value);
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

struct label units_format_counted(int64_t count, const char *noun)
{
    struct label label = units_format(UNIT_COUNT, count);
    size_t length = strlen(label.text);

    snprintf(label.text + length, sizeof label.text - length, " %s%s", noun, count == 1 ? "" : "s");
    return label;
}
