/* The figures that head a screen or a report: how much was measured, and how well. */
#ifndef DPROF_QUERY_RESOURCES_OVERVIEW_H
#define DPROF_QUERY_RESOURCES_OVERVIEW_H

#include "query/resources/resource.h"

enum {
    OVERVIEW_EXACT_FRACTION = 100, /* an amount with less of an estimate in it is not marked */
};

#define OVERVIEW_NOTABLE_UNHOOKED_NS ((int64_t)NS_PER_S / 2) /* attaching takes less */

struct overview {
    struct time_range covered;
    /* Over the range, for all threads: */
    int64_t samples;
    int64_t lost;
    int64_t truncated;
    int64_t paused_ns;
    int64_t unhooked_ns; /* apart from that; 0 if the hooks were never on */
    /* Up to its end, since they bear on every later balance: */
    int64_t estimated;
    int64_t dropped;
    /* At its end: */
    int64_t rate_hz;
    int64_t threads;
    int64_t uncovered_threads;
};

struct overview overview_measure(const struct profile *profile, struct time_range range);

/* Samples aren't counted by thread or stack, so for a filtered query it says "in all". */
struct label overview_describe_samples(const struct overview *overview, const struct query *query);
/* A few truncated stacks are usual, and don't distort the numbers. */
bool overview_has_many_truncated(const struct overview *overview);
bool overview_has_drops(const struct profile *profile, struct time_range range);
/* Whether sampling or dropped events make estimates of the rows, for a metric of the hooks. */
bool overview_is_estimate(const struct profile *profile, enum metric_id metric,
                          struct time_range range);
/* Whether a notable part of the last query's total is an estimate from the kernel's waits. */
bool overview_is_sampled(const struct query_engine *engine);

/* Whether its total is exact even so. */
bool overview_has_exact_total(const struct profile *profile, const struct query *query);

/* "PSS" if the target's resident memory is the sum of that over its processes, and else "RSS". */
const char *overview_name_resident(const struct query_engine *engine);

/* "redis-server 4711: CPU time", unescaped. The caller frees it. */
char *overview_title(const struct query_engine *engine);
/* Where the last query's range starts on the wall clock, or 0 if that is unknown. */
uint64_t overview_start_ns(const struct query_engine *engine);

/* Returned by value. It can hold unescaped text from the recording. */
struct explanation {
    char text[512];
};

struct explanation overview_explain(const char *text);
/* Why a query has no rows. `usual` may give a view's own reason, for when nothing else is amiss.
 * A view that is blind to something never says that there was nothing. */
struct explanation overview_explain_emptiness(const struct query_engine *engine, const char *usual,
                                              bool is_blind);
bool overview_lacks(const struct profile *profile, enum metric_id metric);
/* Whether a heading gives the metric's total, in place of what the threads did with their time. */
bool overview_names_metric(enum metric_id metric);
/* For a metric of the hooks: whether -c had it, and why it can't be seen, or "". */
bool overview_was_asked_for(const struct profile *profile, enum metric_id metric);
const char *overview_why_unseen(const struct profile *profile, enum metric_id metric);
/* The resource's next metric after that one, among those that the profile has; else METRIC_NONE.
 * CPU and wall time are always offered, and so is what the hooks can't see: each says what to do.
 */
enum metric_id overview_next_metric(const struct resource *resource, const struct profile *profile,
                                    enum metric_id after);
/* Why the profile lacks a metric, or how to get it. */
struct explanation overview_explain_absence(const struct profile *profile, enum metric_id metric);
/* "1,996 lost (40.0%), 2.1% truncated" and the like; empty if all is well. The caller frees it. */
char *overview_describe_flaws(const struct overview *overview);

/* How the last query's threads spent their time: "user 80%, system 17%, idle 3%" and the like. With
 * waits these are shares of all their time, and otherwise of their CPU time. The caller frees it.
 */
char *overview_describe_usage(const struct query_engine *engine, bool is_brief);

#endif
