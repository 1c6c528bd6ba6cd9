/* Which part of a profile is asked about, and what it adds up to. Every view starts from this. */
#ifndef DPROF_QUERY_QUERY_H
#define DPROF_QUERY_QUERY_H

#include "query/balances.h"
#include "query/lock_names.h"
#include "query/pattern/pattern.h"
#include "query/usage.h"

/* What picks series out. A zeroed member picks all. */
struct query_filter {
    const char *thread;  /* a name or a thread id */
    uint64_t thread_key; /* one thread, by its key in the threads view */
    uint32_t pid;
    const char *source;     /* of a merged profile: HOST/NAME, or either part */
    struct pattern *filter; /* stacks that have a matching function */
    const char *filter_text;
    const char *module;  /* stacks that end in it; the name may lack its ".so.6" */
    uint32_t states;     /* a bit for each enum thread_state */
    const char *subject; /* what is waited on */
    uint64_t site_key;   /* of the function in which it is */
    const char *object;  /* part of the name of a file, a socket or a lock */
    bool hides_idle;     /* leaves out the time in which idle threads waited for work */
};

struct query {
    enum metric_id metric;
    struct time_range range;
    struct query_filter only;
    bool folds_recursion; /* as call_tree_fold does; that suits trees alone */
    bool keeps_gains;     /* stacks whose amount is negative count as 0, as a flame graph needs */
};

enum {
    SELECTED = 1 << 0,     /* the series belongs to the query, at any time */
    SELECTED_CPU = 1 << 1, /* it would if the metric were CPU time */
    PRESENT = 1 << 2,      /* it is selected, and has a cell in the range */
    KEPT =
        1 << 3, /* the filter keeps it, and it is neither CPU time nor a count of the recording */
};

struct weight {
    int64_t self;
    int64_t total;
};

/* Holds what can be kept between queries on one profile. The results last until the next query, and
 * don't cover what the profile has gained since. */
struct query_engine {
    const struct profile *profile;
    struct call_tree tree;
    struct range_sums sums;
    struct balances balances; /* as the range ends */
    struct series_roles roles;
    struct usage usage;
    struct lock_names locks;

    struct query query; /* the last one */
    byte_vec series_flags;
    i64_vec series_values; /* 0 unless it is present */
    u32_vec series_nodes;  /* without folding */
    i64_vec node_self;
    i64_vec node_total;
    VEC(struct weight) function_weights; /* none while recursion is folded */
    int64_t total;
    int64_t sampled_total; /* the part of that which waits estimate for an exact metric */
    bool has_drops;        /* of hooked events, up to the end of the range */
    /* As the totals, but each stack counts without its sign. Empty unless one is negative. */
    i64_vec node_bulk;
};

/* `*engine = (struct query_engine){.profile = ...}` makes one. */
void query_engine_free(struct query_engine *engine);

/* Fills in every result. */
void query_run(struct query_engine *engine, const struct query *query);
/* The same for a picture, where nothing can be negative: it keeps only gains if some stack is. */
void query_run_for_boxes(struct query_engine *engine, const struct query *query);
/* The same for a query that differs from the last in `folds_recursion` at most, over the same data.
 */
void query_refold(struct query_engine *engine, bool folds_recursion);
/* Reads the metric in one slice after another. A balance needs them all, from the first. */
struct query_reader {
    const struct query_engine *engine;
    const struct metric *metric;
    uint8_t flag;
    bool is_whole_heap; /* so the slices know their sums */
    int64_t balance;
};

struct query_reader query_start_reading(const struct query_engine *engine, enum metric_id metric);
int64_t query_read_slice(struct query_reader *reader, const struct slice *slice);
/* The sum over stacks that have any of the functions that are set. */
int64_t query_sum_through(const struct query_engine *engine, const bool *has_function);
static inline const struct series_def *query_series(const struct query_engine *engine, uint32_t id)
{
    return catalog_series(&engine->profile->catalog, id);
}

static inline const struct series_role *query_role(const struct query_engine *engine, uint32_t id)
{
    return &engine->roles.by_series.items[id];
}

/* The metric that the series counts for; see struct series_role. */
static inline enum metric_id query_metric_of(const struct query_engine *engine, uint32_t id)
{
    return query_role(engine, id)->metric;
}

static inline bool query_counts(const struct query_engine *engine, uint32_t id,
                                enum metric_id metric)
{
    return series_roles_counts(&engine->roles, engine->profile, &engine->tree, id, metric);
}

/* By node: its total, with each stack counted without its sign. */
static inline const int64_t *query_bulks(const struct query_engine *engine)
{
    return engine->node_bulk.count ? engine->node_bulk.items : engine->node_total.items;
}

/* A series' sum over the range, if it is KEPT. */
static inline int64_t query_kept_value(const struct query_engine *engine, uint32_t series)
{
    return engine->series_flags.items[series] & KEPT ? engine->sums.values.items[series] : 0;
}

/* The series' amount if it is CPU time, or else 0. */
static inline int64_t query_cpu_ns(const struct query_engine *engine, uint32_t series)
{
    return engine->series_flags.items[series] & SELECTED_CPU ? engine->series_values.items[series]
                                                             : 0;
}

/* What a metric of the hooks comes to under the last query's range and filter. */
int64_t query_sum_kept(const struct query_engine *engine, enum metric_id metric);
/* The usage of the threads that the last query picked, together. */
struct thread_usage query_sum_usage(const struct query_engine *engine);
/* The tick in which the target exited, if the last query's range ends with that; else NULL. */
const struct slice *query_find_exit(const struct query_engine *engine);
/* The start of that tick, or else the end of the range. */
uint64_t query_alive_until_ns(const struct query_engine *engine);

enum thread_state query_state_of(const struct query_engine *engine, uint32_t series);
/* What the series waits on, or "". */
const char *query_subject_of(const struct query_engine *engine, uint32_t series);
/* Whether such a subject says less than the function that waits on it. */
bool query_is_vague(const char *subject);

/* A lock's name lasts until the next query. */
const char *query_object_name(const struct query_engine *engine, uint32_t object);
bool query_matches_object(const struct query_engine *engine, uint32_t series);
/* Never 0, and the same in every generation of a profile. */
uint64_t query_thread_key(const struct catalog *catalog, const struct thread_def *thread);
bool query_matches_thread(const struct query_filter *only, const struct catalog *catalog,
                          uint32_t thread);
bool query_picks_threads(const struct query_filter *only);
bool query_picks_stacks(const struct query_filter *only);
/* Either of those. */
bool query_is_filtered(const struct query_filter *only);

#endif
