/* The live allocations as the last query's range ends: heap blocks, mappings, descriptors and
 * threads, grouped by where they were acquired. The query's filter applies, but not its metric.
 */
#ifndef DPROF_QUERY_MEMORY_LIVE_LIVE_SUMS_H
#define DPROF_QUERY_MEMORY_LIVE_LIVE_SUMS_H

#include "query/query.h"

enum live_kind {
    LIVE_HEAP,
    LIVE_RUNTIME,     /* heap that the C or C++ runtime keeps for itself */
    LIVE_TOUCHED,     /* pages that a site's faults made resident */
    LIVE_UNEXPLAINED, /* the growth of RSS that no suspect accounts for */
    LIVE_MAPPING,
    LIVE_FD,
    LIVE_THREAD,
};

enum growth_shape {
    SHAPE_NONE,
    SHAPE_STEADY,
    SHAPE_STEPS,
    SHAPE_ONCE,
    SHAPE_ENDED,
    SHAPE_WARM_UP, /* it began with the window, and has ended */
};

struct live_sum {
    uint64_t key; /* the same for the same sum of a later query */
    uint32_t id;  /* one more than its index as it was gathered */
    enum live_kind kind;
    bool has_exited; /* a process left it unfreed */
    int64_t count;
    int64_t bytes;
    bool is_scanned; /* it is heap, and the last scan saw some of it */
    int64_t unreachable_bytes;
    int64_t unreachable_count;

    /* Its heaviest stack, or for a leak the one that grew most: */
    uint32_t stack; /* in the catalog */
    uint32_t leaf;  /* in the call tree, as is the next */
    uint32_t site;  /* the first caller above wrappers */
    const char *leaf_name;
    const char *caller_name; /* of the site */

    /* From live_sums_measure_ages: */
    bool has_ages;
    int64_t oldest_ns;
    int64_t mean_age_ns;

    /* From leaks_find, in the sum's unit: */
    int64_t growth;
    uint64_t growing_ns;
    enum growth_shape shape;
    bool is_even;           /* it has passed the stricter test for steady growth */
    int64_t touched_growth; /* of the resident pages in its large blocks or mappings */
};

typedef VEC(struct live_sum) live_sum_vec;

enum live_grouping {
    LIVE_BY_STACK,
    LIVE_BY_SITE, /* without what exited processes left; the runtime's blocks count as heap */
};

/* `values` has the balances, by series. `ids` gets, by series, the id of its sum, or 0. A sum can
 * be empty. Unreachable bytes are always those at the end of the last query's range. */
live_sum_vec live_sums_gather(const struct query_engine *engine, enum live_grouping grouping,
                              const int64_t *values, u32_vec *ids);
/* The same by site, for the series of RSS that are chosen. */
live_sum_vec live_sums_gather_touched(const struct query_engine *engine, const int64_t *values,
                                      const uint8_t *is_chosen, u32_vec *ids);
/* Whether there has been a scan by the end of the last query's range. */
bool live_sums_have_scan(const struct query_engine *engine);
void live_sums_measure_ages(const struct query_engine *engine, live_sum_vec *sums,
                            const u32_vec *ids);
/* Makes that series' stack the sum's. `site` is a node on its path. */
void live_sum_place(struct live_sum *sum, const struct query_engine *engine, uint32_t series,
                    uint32_t site);

const char *live_sum_kind_name(enum live_kind kind);
/* Bytes, or for descriptors and threads a count. */
enum unit live_sum_unit(const struct live_sum *sum);
/* Whether cells of that metric are in the unit of their sum. */
bool live_sum_is_measured_by(enum metric_id metric);
/* Whether they are its count. */
bool live_sum_is_counted_by(enum metric_id metric);
double live_sum_rate_per_s(const struct live_sum *sum);
/* "12.0 KiB/s", "30/min". */
struct label live_sum_format_rate(const struct live_sum *sum);

#endif
