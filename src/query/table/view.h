/* A view: one way to group a query's result into rows. Reports, comparisons and the screen know a
 * view only by this descriptor, in which zero is the usual value of each member. */
#ifndef DPROF_QUERY_TABLE_VIEW_H
#define DPROF_QUERY_TABLE_VIEW_H

#include "query/query.h"
#include "query/table/column.h"

enum {
    VIEW_MAX_COLUMNS = 22,
    VIEW_MAX_NAMING = 7,
    VIEW_MAX_TIES = 3,
};

struct row_marks;
struct table;

enum view_pane {
    PANE_TABLE,
    PANE_FLAME,
    PANE_HISTORY,
    PANE_SUMMARY,
};

/* The time that it covers on the screen. */
enum view_time {
    TIME_CHOSEN,    /* the range that the user has chosen */
    TIME_UP_TO_END, /* from the start of the recording to the end of that */
    TIME_AT_CURSOR, /* the step that the history's cursor is on */
    TIME_ALL,
};

enum enter_action {
    ENTER_DETAILS,     /* shows the callers and callees of the row's function, if it has one */
    ENTER_SOURCE,      /* shows the row's place in its source file */
    ENTER_VIEW,        /* opens a view of the row's subject */
    ENTER_PICK_THREAD, /* filters every view by the row's thread */
    ENTER_PICK_WAIT,   /* opens a view if the row has a subject, and else filters by its wait */
};

/* The data of a row for ENTER_PICK_WAIT starts with this. */
struct view_wait {
    enum thread_state state;
    const char *subject;
    const char *site;
    uint64_t site_key; /* 0 if the row is of any site */
};

struct view_subject {
    uint64_t key;     /* for the opened table's `subject_key`; with 0, nothing opens */
    size_t row_index; /* where its cursor starts */
};

struct view_enter {
    enum enter_action action;
    const char *hint;        /* for the footer */
    const struct view *view; /* that it opens or goes to */
    /* NULL if the subject is the row's key. */
    struct view_subject (*find_subject)(const struct query_engine *engine, const struct row *row);
};

struct view {
    const char *name;            /* for --view */
    const char *title;           /* on the screen */
    const char *subject;         /* completes "CPU time by ..." */
    const char *total_title;     /* if its total is not the metric's */
    const char *emptiness;       /* why it has no rows, where it knows better than the query */
    enum metric_id metric;       /* if set, the only one that it makes sense for */
    enum metric_id spare_metric; /* if set, that takes its place in a profile that lacks it */
    bool needs_only_names;       /* in stacks, which is all that folded stacks have */
    bool is_about_function;      /* its `subject_key` is a function's; recursion can't be folded */

    void (*build)(const struct query_engine *engine, struct table *table);
    /* For trends; may be NULL. */
    void (*mark)(const struct query_engine *engine, const struct table *table,
                 struct row_marks *marks);
    bool is_tree;         /* its rows come in pre-order */
    bool has_fixed_order; /* its rows are never sorted */
    bool is_outline;      /* as in outline.h */

    /* Each ends with NULL. The first shown column is the one that it sorts by at first. */
    const struct column *shown[VIEW_MAX_COLUMNS];
    const struct column *optional[VIEW_MAX_COLUMNS]; /* in the order in which they give up room */
    const struct column *exported[VIEW_MAX_COLUMNS];
    const struct column *ties[VIEW_MAX_TIES]; /* they order rows that are equal otherwise */

    /* On the screen: */
    enum view_pane pane;
    enum view_time time;
    struct view_enter enter;
    const struct view *follows;     /* for a resource's view: the tab before it, if not the first */
    const char *hinted_keys;        /* that the footer offers only in some views */
    const struct view *inverse;     /* whose rows an inverted flame graph has */
    const struct column *wall_sort; /* the first order for all of wall time, if not the usual */
    int bar_width;
    bool is_opened;               /* by a key or from another view's row, so it has no tab */
    bool needs_several_processes; /* for its tab to be offered */
    bool starts_folded;           /* both chains and recursion */
    bool reveals_matches;         /* a search opens the path to the heaviest match */
    /* Whether a row is open until the user chooses. With NULL, its `is_open` says so. */
    bool (*starts_open)(const struct table *table, const struct row *row);

    /* For finding what it can't see: */
    unsigned aspects; /* beyond those of the metric */
    bool has_no_stacks;
    bool is_about_all; /* that was collected, whatever the metric */

    /* For comparing: the columns that tell rows apart in any run; without any, it can't be. */
    const struct column *naming[VIEW_MAX_NAMING];
    bool compares_totals; /* beside the rows' own amounts */
    bool is_ranked;       /* its fixed order is by amount, so a comparison is sorted */
    bool is_by_position;  /* its rows are lines or addresses, which move in another build */
    /* A row's amount if that isn't always its first column, and how far off that can be. */
    int64_t (*measure)(const struct row *row, enum metric_id metric);
    double (*measure_error)(const struct row *row, enum metric_id metric);
};

/* The view's own metric for that profile, or METRIC_NONE if it takes any. */
static inline enum metric_id view_metric(const struct view *view, const struct profile *profile)
{
    return view->spare_metric && !profile_has(profile, view->metric) &&
                   profile_has(profile, view->spare_metric)
               ? view->spare_metric
               : view->metric;
}

#endif
