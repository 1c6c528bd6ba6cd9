#include "query/memory/limit.h"

#include <stdio.h>

enum {
    LEAST_READINGS = 4,
    NEAR_PERCENT = 90,
};

#define LONGEST_WINDOW_NS (1800 * NS_PER_S)
#define LEAST_WINDOW_NS (3 * NS_PER_S)
#define LEAST_FIT 0.9 /* the part of the variance that a straight line has to explain */
#define SOON_NS ((int64_t)(3600 * NS_PER_S))
#define FAR_NS (30 * 86400.0 * NS_PER_S)

struct reading {
    double time_ns;
    double bytes;
};

typedef VEC(struct reading) reading_vec;

/* Only changes count, since a level is repeated now and then. */
static reading_vec list_readings(const struct profile *profile, uint64_t time_ns)
{
    uint32_t series = catalog_find(&profile->catalog, TABLE_SERIES,
                                   &(struct series_def){.metric = METRIC_MEMORY_CHARGED});
    size_t end = profile_slice_at(profile, time_ns);
    reading_vec readings = {0};

    for (size_t i = profile_slice_at(profile, time_ns - MIN(time_ns, LONGEST_WINDOW_NS)); i < end;
         i++) {
        const struct slice *slice = &profile->slices.items[i];
        const struct cell *cell = cells_find(&slice->cells, series);

        if (cell && (!readings.count || vec_last(&readings).bytes != (double)cell->value))
            vec_push(&readings, (struct reading){(double)slice->end_ns, (double)cell->value});
    }
    return readings;
}

/* In bytes per nanosecond, or 0 unless a line fits, and the readings haven't stopped changing. */
static double fit_rate(const struct reading *readings, size_t count, double end_ns)
{
    double span_ns = readings[count - 1].time_ns - readings->time_ns;
    struct reading mean = {0};
    struct reading squares = {0};
    double products = 0;

    for (size_t i = 0; i < count; i++) {
        mean.time_ns += readings[i].time_ns / (double)count;
        mean.bytes += readings[i].bytes / (double)count;
    }
    for (size_t i = 0; i < count; i++) {
        struct reading off = {readings[i].time_ns - mean.time_ns, readings[i].bytes - mean.bytes};

        squares.time_ns += off.time_ns * off.time_ns;
        squares.bytes += off.bytes * off.bytes;
        products += off.time_ns * off.bytes;
    }
    return span_ns >= (double)LEAST_WINDOW_NS - (double)TICK_NS && products > 0 &&
                   products * products >= LEAST_FIT * squares.time_ns * squares.bytes &&
                   end_ns - readings[count - 1].time_ns <= 3 * span_ns / (double)(count - 1)
               ? products / squares.time_ns
               : 0;
}

/* Growth may have begun long after such a reading, which would then flatten the line. */
static bool starts_with_a_rest(const struct reading *readings, size_t count)
{
    return (readings[1].time_ns - readings[0].time_ns) * (double)(count - 2) >
           1.5 * (readings[count - 1].time_ns - readings[1].time_ns);
}

/* A shorter window finds growth that began late, but only if nothing has fallen by as much before,
 * as under a garbage collector. */
static double find_rate(const reading_vec *readings, double end_ns)
{
    double highest = 0;
    double fall = 0;

    vec_for_each (const struct reading, reading, readings) {
        highest = MAX(highest, reading->bytes);
        fall = MAX(fall, highest - reading->bytes);
    }
    for (size_t count = readings->count; count >= LEAST_READINGS; count = count * 3 / 4) {
        const struct reading *first = readings->items + readings->count - count;
        size_t skipped = starts_with_a_rest(first, count);
        double rate = fit_rate(first + skipped, count - skipped, end_ns);

        if (rate > 0 && vec_last(readings).bytes - first->bytes > 2 * fall)
            return rate;
    }
    return 0;
}

/* The limits of merged recordings don't add up to anything. */
struct limit_state limit_measure(const struct profile *profile, uint64_t time_ns)
{
    struct limit_state limit = {.bytes = profile_level(profile, METRIC_MEMORY_LIMIT, time_ns)};

    if (limit.bytes <= 0 || profile->session.typed.mode == MODE_MERGED)
        return (struct limit_state){0};

    uint64_t end_ns = profile_covered(profile, (struct time_range){0, time_ns}).to_ns;
    AUTO_FREE reading_vec readings = list_readings(profile, end_ns);
    double rate = find_rate(&readings, (double)end_ns);

    limit.charged_bytes = profile_level(profile, METRIC_MEMORY_CHARGED, time_ns);

    double left_ns = rate > 0 ? ((double)limit.bytes - (double)limit.charged_bytes) / rate : FAR_NS;

    limit.left_ns = left_ns < FAR_NS ? (int64_t)MAX(left_ns, NS_PER_S) : 0;
    return limit;
}

struct label limit_format_left(struct limit_state limit)
{
    static const struct {
        const char *name;
        double seconds;
    } units[] = {{"days", 86400}, {"h", 3600}, {"min", 60}, {"s", 1}};
    double seconds = (double)limit.left_ns / NS_PER_S;
    struct label label;
    size_t i = 0;

    while (i + 1 < ARRAY_COUNT(units) && seconds < 2 * units[i].seconds)
        i++;
    snprintf(label.text, sizeof label.text, "%.0f %s", seconds / units[i].seconds, units[i].name);
    return label;
}

char *limit_describe_alert(const struct profile *profile, struct time_range range)
{
    const char *killed = session_get(&profile->session, "oom_killed");
    struct limit_state limit = limit_measure(profile, range.to_ns);
    struct label charged = units_format(UNIT_BYTES, limit.charged_bytes);
    struct label most = units_format(UNIT_BYTES, limit.bytes);

    if (*killed)
        return memory_copy_text(killed);
    if (limit.left_ns && limit.left_ns < SOON_NS)
        return memory_format("Memory limit in about %s: the cgroup has %s of %s",
                             limit_format_left(limit).text, charged.text, most.text);
    return limit.bytes && limit.charged_bytes >= limit.bytes / 100 * NEAR_PERCENT
               ? memory_format("Near the memory limit: the cgroup has %s of %s", charged.text,
                               most.text)
               : NULL;
}
