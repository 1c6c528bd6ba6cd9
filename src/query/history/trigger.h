/* A condition on a live profile, such as "cpu>90%" or "heap>2G for 10s". A rate is that of the last
 * second. */
#ifndef DPROF_QUERY_HISTORY_TRIGGER_H
#define DPROF_QUERY_HISTORY_TRIGGER_H

#include "base/error.h"
#include "query/roles/series_roles.h"

struct trigger_step {
    uint64_t end_ns;
    uint64_t measured_ns;
    int64_t amount;
};

struct trigger {
    const char *text; /* not owned */
    enum metric_id metric;
    double limit; /* for a rate, per nanosecond */
    uint64_t hold_ns;

    VEC(struct trigger_step) steps; /* of the last second */
    struct call_tree tree;          /* for a metric that the names in stacks decide about */
    struct series_roles roles;
    int64_t balance;
    uint64_t true_since_ns; /* 0 while it is false */
    bool has_fired;         /* since then */
};

/* The error says what was expected. */
bool trigger_parse(struct trigger *trigger, const char *text, struct error *error);
void trigger_free(struct trigger *trigger);
/* Takes each slice in turn. Returns whether the condition has held for long enough, and the caller
 * has not set `has_fired` since it began to. */
bool trigger_advance(struct trigger *trigger, const struct profile *profile,
                     const struct slice *slice);

#endif
