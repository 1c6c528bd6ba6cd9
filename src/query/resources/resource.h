/* A resource: one kind of thing that a target uses, with a tab, metrics and views of its own. Code
 * that serves all resources finds them by this descriptor. */
#ifndef DPROF_QUERY_RESOURCES_RESOURCE_H
#define DPROF_QUERY_RESOURCES_RESOURCE_H

#include "query/query.h"

enum {
    RESOURCE_MAX_METRICS = 14,
    RESOURCE_MAX_VIEWS = 6,
    RESOURCE_RANKS = 5,
};

struct gap_search;
struct table;
struct view;

struct resource_metric {
    enum metric_id id;
    unsigned aspects;            /* as in gap.h, beyond the resource's own bit */
    const char *emptiness;       /* why a view of it has no rows */
    const char *gains_emptiness; /* likewise where only gains count, if that differs */
    const char *subject;         /* of "... can't be seen", if it is not the resource's */
    const char *noun;            /* likewise, as is the next */
    const char *unseen_property;
    const char *absence; /* why a profile lacks it, where -c is not the reason */
};

/* A figure for the whole target in the screen's header, with a chart. */
struct resource_gauge {
    enum metric_id metric;
    unsigned aspects; /* whose gaps make the figure too low */
    int width;        /* of the figure */
    const char *title;
    const char *title_under_filter;
};

struct resource {
    const char *title;        /* of its tab */
    enum collected collected; /* its word for -c */
    /* Each ends with a zeroed entry. Its tab starts with the first metric. */
    struct resource_metric metrics[RESOURCE_MAX_METRICS];
    const struct view *views[RESOURCE_MAX_VIEWS];
    const struct view *first_view;  /* if its key goes to one */
    const struct view *thread_view; /* for a picked thread, in place of Functions */
    bool is_always_offered;         /* its tab is there even if the profile lacks it */
    bool has_metrics_as_columns;    /* so its views take any of them */
    /* Whether the total is exact even if the rows are estimates. NULL for never. */
    bool (*has_exact_total)(const struct profile *profile, const struct query *query);
    /* If set, tables charge the resource's amounts to these nodes, by series, and not to leaves. */
    void (*find_sites)(const struct query_engine *engine, u32_vec *nodes);
    struct resource_gauge gauge;
    /* A line for the header, which the caller frees, or NULL. */
    char *(*describe_alert)(const struct profile *profile, struct time_range range);

    /* For when a profile lacks it: */
    const char *subject;         /* starts a sentence: "Locking" */
    const char *noun;            /* within one: "locks" */
    const char *absence;         /* for a resource that a working recording can lack */
    const char *needs;           /* what the user must do for it then */
    const char *unseen_property; /* says why its hooks see nothing, if not "hooks_unseen" */

    /* Its sentences in the Summary; see summary.h. Lower ranks come first, as for the checks. */
    void (*summarize)(const struct query_engine *engine, struct table *table);
    void (*summarize_quality)(const struct query_engine *engine, struct table *table);
    int summary_rank;
    unsigned summary_aspects;  /* beyond those of its metrics */
    bool summarizes_estimates; /* so its gaps belong there even without hooks */
    bool summarizes_absence;   /* so that is no further gap there */

    /* What its views can't see; see gap.h. */
    void (*check)(const struct gap_search *search);
    int check_rank;
    unsigned check_aspects;           /* for which it runs, beside the resource's own bit */
    unsigned attach_aspects;          /* for which the hooks have to be there from the start */
    const char *missed_before_attach; /* "functions entered" */
};

/* In the order of their tabs, and then NULL. */
extern const struct resource *const resources[];

/* A metric of none counts as the first resource's, and has a zeroed entry. */
const struct resource *resource_of(enum metric_id metric);
const struct resource_metric *resource_metric_of(enum metric_id metric);

#endif
