/* Recognises a pool whose workers take turns to wait for work: the leader waits for a connection or
 * on a channel while it holds a lock, and its followers queue on that lock. They are idle too.
 *
 * Both waits are made from one call of one function. There is a leader whenever there are
 * followers, and there are never two. A zeroed structure is empty. */
#ifndef DPROF_QUERY_ROLES_LEADERS_H
#define DPROF_QUERY_ROLES_LEADERS_H

#include "query/roles/known_waits.h"

struct pool_wait {
    uint32_t series;
    uint64_t key; /* of the call that it may be made from */
};

struct leaders {
    VEC(struct pool_wait) leading;
    VEC(struct pool_wait) following;
    u32_vec owning;   /* the series that name the owners of futexes; its user adds those */
    struct map pools; /* by their keys */
    uint64_t pools_hash;
};

void leaders_note_wait_for_work(struct leaders *leaders, const struct catalog *catalog,
                                uint32_t series, struct wait_meaning meaning);
/* Returns whether the waiter at that stack is a follower. Unless `series` is 0, its time counts as
 * evidence from then on. */
bool leaders_note_lock_wait(struct leaders *leaders, const struct catalog *catalog,
                            const struct call_tree *tree, uint32_t series, uint32_t stack,
                            struct wait_meaning meaning);
/* Returns whether that has changed who is a follower. */
bool leaders_judge(struct leaders *leaders, const struct profile *profile);
/* Keeps the judgement. */
void leaders_forget_waits(struct leaders *leaders);
void leaders_free(struct leaders *leaders);

#endif
