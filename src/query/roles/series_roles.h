/* What each series of waiting means, by its object and the names in its stack: the thread's state,
 * whether it was idle, and which other metric the time counts for. */
#ifndef DPROF_QUERY_ROLES_SERIES_ROLES_H
#define DPROF_QUERY_ROLES_SERIES_ROLES_H

#include "query/roles/known_waits.h"
#include "query/roles/leaders.h"
#include "store/thread_state.h"

/* That of a waker's series is about the wait that it ended. */
struct series_role {
    uint32_t site;  /* as in struct wait_meaning */
    uint8_t metric; /* its own, or the hooks' one that it estimates, or none for an idle wait */
    uint8_t state;
    uint8_t purpose;
    bool is_parked; /* a hooked wait for a lock that only stands for work */
    bool is_lock;   /* also during the delay after the wake-up */
};

/* A zeroed structure is ready. */
struct series_roles {
    VEC(struct series_role) by_series;
    struct known_waits known;
    struct leaders leaders;
    u32_vec semaphore_series; /* of the hooks */
    /* What they were made from: */
    uint32_t generation;
    uint32_t symbol_serial;
    uint64_t tick_count;
    uint64_t change_count; /* it grows whenever a role may have changed */
};

/* The tree must be up to date. */
void series_roles_update(struct series_roles *roles, const struct profile *profile,
                         const struct call_tree *tree);
void series_roles_free(struct series_roles *roles);

/* The node of the stack that waited. */
uint32_t series_roles_waiter(const struct catalog *catalog, const struct call_tree *tree,
                             uint32_t series);
/* The system call that a series of sampled time was in, or NULL. */
const char *series_roles_call(const struct profile *profile, const struct call_tree *tree,
                              uint32_t series);
/* Whether the series is a part of that metric. */
bool series_roles_counts(const struct series_roles *roles, const struct profile *profile,
                         const struct call_tree *tree, uint32_t series, enum metric_id metric);

#endif
