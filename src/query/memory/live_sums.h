/* What the target holds as the last query's range ends: heap blocks, mappings, descriptors and
 * threads, grouped by where they were acquired. The query's narrowing applies, but not its metric.
 */
#ifndef DPROF_QUERY_MEMORY_LIVE_SUMS_H
#define DPROF_QUERY_MEMORY_LIVE_SUMS_H

#include "query/query.h"
#include "query/table/column.h"

enum holding_kind {
    HOLDING_HEAP,
    HOLDING_RUNTIME, /* heap that the C or C++ runtime keeps for itself */
    HOLDING_MAPPING,
    HOLDING_FD,
    HOLDING_THREAD,
};

struct holding {
    uint64_t key; /* the same for the same holding of a later query */
    enum holding_kind kind;
    bool has_exited; /* a process left it unfreed */
    int64_t count;
    int64_t bytes;

    /* Its heaviest stack, or for a leak the one that grew most: */
    uint32_t stack; /* in the catalog */
    uint32_t leaf;  /* in the call tree, as is the next */
    uint32_t site;  /* the first caller above wrappers */
    const char *leaf_name;
    const char *caller_name; /* of the site */

    /* From holdings_measure_ages: */
    bool has_ages;
    int64_t oldest_ns;
    int64_t mean_age_ns;

    /* From leaks_find, in the holding's unit: */
    int64_t growth;
    uint64_t growing_ns;
};

typedef VEC(struct holding) holding_vec;

enum holding_grouping {
    HOLDINGS_BY_STACK,
    HOLDINGS_BY_SITE, /* without what exited processes left; the runtime's blocks count as heap */
};

/* `ids` gets, by series, one more than the index of its holding, or 0. A holding can be empty. */
void holdings_gather(const struct query_engine *engine, enum holding_grouping grouping,
                     holding_vec *holdings, u32_vec *ids);
void holdings_measure_ages(const struct query_engine *engine, holding_vec *holdings,
                           const u32_vec *ids);
/* Makes that series' stack the holding's. `site` is a node on its path. */
void holding_place(struct holding *holding, const struct query_engine *engine, uint32_t series,
                   uint32_t site);

/* Its row goes by its site, and points to it. */
struct row holding_row(const struct holding *holding, const struct query_engine *engine);
const char *holding_kind_name(enum holding_kind kind);
/* Bytes, or for descriptors and threads a count. */
enum unit holding_unit(const struct holding *holding);
/* Whether cells of that metric are in the unit of their holding. */
bool holding_is_measured_by(enum metric_id metric);
/* Whether they are its count. */
bool holding_is_counted_by(enum metric_id metric);
double holding_rate_per_s(const struct holding *holding);
/* "12.0 KiB/s", "30/min". */
struct label holding_format_rate(const struct holding *holding);

extern const struct column column_kind, column_bytes, column_held_bytes, column_held_count,
    column_stack;

#endif
