/* Follows waits to the threads that ended them, and on to what those waited for meanwhile.
 *
 * A step of the chain is a set of series: some waits, their wakers, and the wakers' own waits. As
 * in a table, it is the series that have a given number in `ids`. The query's filter picks only the
 * first waits, since the rest are other threads'. */
#ifndef DPROF_QUERY_WAKERS_CHAIN_H
#define DPROF_QUERY_WAKERS_CHAIN_H

#include "query/table/outline.h"

enum {
    CHAIN_MAX_STEPS = 4,
};

/* Adds the wakers of the step's waits, and then those wakers' own waits. */
void chain_add_wakers(const struct query_engine *engine, u32_vec *ids, uint32_t id);
void chain_add_behind(const struct query_engine *engine, u32_vec *ids, uint32_t id);
/* Makes the heaviest of the wakers' own waits the next step. Returns that, with the series 0 if it
 * is too little to explain the step. */
struct stack_sum chain_advance(const struct query_engine *engine, u32_vec *ids, uint32_t id);
int64_t chain_sum_ns(const struct query_engine *engine, const u32_vec *ids, uint32_t id,
                     enum metric_id metric);
/* A series' actor is the program's innermost function in its stack or, if there is none, the
 * threads of that name. This sums the series that have the same one as the series `actor`. */
int64_t chain_sum_actor_ns(const struct query_engine *engine, const u32_vec *ids, uint32_t id,
                           enum metric_id metric, uint32_t actor);

/* These last as long as the table's rows. */
/* "save", or "the thread flusher" */
const char *chain_name_actor(const struct query_engine *engine, struct table *table,
                             uint32_t series);
/* "waiting for the disk on /var/log, in fsync called from save" */
const char *chain_describe_wait(const struct query_engine *engine, struct table *table,
                                uint32_t series);
/* ", and for 90% of that time the holder was waiting for ...", as far as the chain goes; or "". It
 * is about the wakers with the same actor as that series, and changes `ids`. */
const char *chain_describe_behind(const struct query_engine *engine, struct table *table,
                                  u32_vec *ids, uint32_t id, uint32_t waker, const char *subject);

#endif
