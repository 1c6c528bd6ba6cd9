#include "store/import/foreign_format.h"

#include <ctype.h>

#include "abi/byte_cursor.h"
#include "base/text.h"
#include "base/vec.h"

#define DIGITS "0123456789"
#define FOLD_PERF "`perf script | stackcollapse-perf.pl` makes folded stacks, which dprof reads"
#define OPEN_PPROF "open it with `go tool pprof`"

enum {
    PPROF_LAST_FIELD = 15,
    PPROF_FIELDS_CHECKED = 4,
    WIRE_TYPE_BITS = 3,
    WIRE_COUNTED = 2,
};

bool foreign_format_by_signature(const uint8_t *bytes, size_t size_bytes, struct error *error)
{
    static const char *const known[][2] = {
        {"PERFILE2", "this is a perf.data file, not a dprof snapshot; " FOLD_PERF},
        {"\177ELF", "this is a program, not a dprof snapshot; profile it with `dprof record --`"},
        {"\037\213",
         "this is a gzip file, not a dprof snapshot; if it is a pprof profile, " OPEN_PPROF
         ", and otherwise unpack it first"},
        {"\x28\xb5\x2f\xfd", "this is a zstd file without the header of a dprof snapshot"},
    };

    for (size_t i = 0; i < ARRAY_COUNT(known); i++) {
        if (size_bytes >= strlen(known[i][0]) && !memcmp(bytes, known[i][0], strlen(known[i][0]))) {
            error_format(error, "%s", known[i][1]);
            return true;
        }
    }
    return false;
}

/* It starts with a few fields of profile.proto, and has bytes that text doesn't. */
static bool is_pprof(const uint8_t *bytes, size_t size_bytes)
{
    struct byte_cursor wire = {.next = bytes, .left_bytes = size_bytes};

    for (int i = 0; i < PPROF_FIELDS_CHECKED; i++) {
        uint64_t tag = byte_cursor_leb128(&wire);
        uint64_t field = tag >> WIRE_TYPE_BITS;
        uint64_t type = tag - (field << WIRE_TYPE_BITS);

        if (!field || field > PPROF_LAST_FIELD || (type && type != WIRE_COUNTED))
            return false;
        if (type)
            byte_cursor_block(&wire);
        else
            byte_cursor_leb128(&wire);
    }
    return !wire.has_failed && memchr(bytes, '\b', size_bytes);
}

/* "app 4711 [001] 5123.456789: 250000 cpu-clock:" */
static bool has_timestamp(const char *line)
{
    for (const char *dot = line; (dot = strchr(dot, '.')); dot++) {
        size_t length = strspn(dot + 1, DIGITS);

        if (dot > line && isdigit((unsigned char)dot[-1]) && length >= 6 && dot[1 + length] == ':')
            return true;
    }
    return false;
}

/* "\t    7f12a3b4c5d6 main+0x16 (/usr/bin/app)" */
static bool is_perf_frame(const char *line)
{
    const char *address = line + strspn(line, TEXT_BLANKS);
    size_t length = strspn(address, DIGITS "abcdef");

    return *line == '\t' && length && address[length] == ' ' && strstr(address, " (");
}

static bool is_perf_script(char *text)
{
    while (text) {
        const char *line = strsep(&text, "\n");

        if (has_timestamp(line) || is_perf_frame(line))
            return true;
    }
    return false;
}

static const char *describe_text(char *text)
{
    const char *start = text + strspn(text, TEXT_BLANKS "\xef\xbb\xbf");

    if (*start == '{' && (strstr(start, "speedscope") || strstr(start, "\"shared\"") ||
                          strstr(start, "\"profiles\"")))
        return "this is a speedscope file, not a dprof snapshot; open it in speedscope";
    if (*start == '{' && strchr(start, '"'))
        return "this is JSON, not a dprof snapshot or folded stacks";
    if (*start == '<' && strstr(start, "<svg"))
        return "this is an SVG picture, not a dprof snapshot; open it in a browser";
    return is_perf_script(text)
               ? "this is the output of `perf script`, not a dprof snapshot; " FOLD_PERF
               : NULL;
}

bool foreign_format_by_content(const uint8_t *bytes, size_t size_bytes, struct error *error)
{
    if (!size_bytes)
        return false;

    AUTO_FREE char *text = memcpy(memory_zeroed(size_bytes + 1, 1), bytes, size_bytes);
    const char *description = is_pprof(bytes, size_bytes)
                                  ? "this is a pprof profile, not a dprof snapshot; " OPEN_PPROF
                                  : describe_text(text);

    if (description)
        error_format(error, "%s", description);
    return description != NULL;
}
