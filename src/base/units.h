/* Quantities as people type and read them. */
#ifndef DPROF_BASE_UNITS_H
#define DPROF_BASE_UNITS_H

#include <stdbool.h>
#include <stdint.h>

enum unit {
    UNIT_COUNT,
    UNIT_NS,
    UNIT_BYTES,
    UNIT_MILLIONTHS, /* of a count */
};

enum {
    UNITS_MILLION = 1000000,
};

/* Returned by value, so that a call can stand in an argument list. */
struct label {
    char text[40];
};

const char *units_name(enum unit unit);

/* Whole decimal digits only, up to `maximum`. */
bool units_parse_count(const char *text, uint64_t maximum, uint64_t *count);
/* Digits, with a fraction or without. */
bool units_parse_decimal(const char *text, double *number);
/* "30", "1.5s", "500ms", "5m", "1h", "1m30s", "2d 12h". */
bool units_parse_duration(const char *text, uint64_t *duration_ns);
/* "64M", "1.5GiB", "512kB": powers of 1024. A bare number counts bytes. */
bool units_parse_size(const char *text, uint64_t *size_bytes);

struct label units_format(enum unit unit, int64_t value);      /* "1.25 s", "212 MiB", "12,345" */
struct label units_format_bare(enum unit unit, int64_t value); /* "1250000000", "0.4" */
struct label units_format_share(int64_t part, int64_t whole);  /* "50.1%" */
struct label units_format_clock(uint64_t time_ns);             /* "00:42", "1:02:03" */
struct label units_format_counted(int64_t count, const char *noun); /* "1 sample", "2 samples" */

#endif
