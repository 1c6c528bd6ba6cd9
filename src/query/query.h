/* Which part of a profile is asked about, and what it adds up to. Every view starts from this. */
#ifndef DPROF_QUERY_QUERY_H
#define DPROF_QUERY_QUERY_H

#include <regex.h>

#include "query/call_tree.h"

struct query {
    enum metric_id metric;
    struct time_range range;
    const char *thread;    /* a name or a thread id; NULL for all threads */
    uint64_t thread_key;   /* one thread, by its key in the threads view; 0 for all */
    const regex_t *filter; /* keeps the stacks that have a matching function; may be NULL */
};

/* Holds what can be kept between queries on one profile. The results last until the next query. */
struct query_engine {
    const struct profile *profile;
    struct call_tree tree;

    byte_vec is_selected;  /* by series: it belongs to the query, at any time */
    byte_vec is_present;   /* by series: it is selected and has a cell in the range */
    i64_vec series_values; /* by series; 0 unless it is present */
    i64_vec node_self;     /* by call node */
    i64_vec node_total;
    int64_t total;
};

/* `*engine = (struct query_engine){.profile = ...}` makes one. */
void query_engine_free(struct query_engine *engine);

/* Fills in every result. */
void query_run(struct query_engine *engine, const struct query *query);
/* The sum of the last query's series in some cells. */
int64_t query_sum_selected(const struct query_engine *engine, const cell_vec *cells);

/* Never 0, and the same in every generation of a profile. */
uint64_t query_thread_key(const struct thread_def *thread);
bool query_matches_thread(const struct query *query, const struct catalog *catalog,
                          uint32_t thread);

#endif
