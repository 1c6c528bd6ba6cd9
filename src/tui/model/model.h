/* What the screen shows, apart from how: the metric, the panes, the time and the filter. */
#ifndef DPROF_TUI_MODEL_MODEL_H
#define DPROF_TUI_MODEL_MODEL_H

#include "query/filter.h"
#include "query/history/timeline.h"
#include "query/history/trend.h"
#include "query/resources/overview.h"
#include "query/unseen/unseen.h"
#include "tui/model/feed.h"
#include "tui/model/pane.h"
#include "tui/model/times.h"
#include "tui/terminal/prompt.h"

enum {
    MODEL_MAX_OPENED = 32,
};

/* What the last line of the screen is for. */
enum input_mode {
    INPUT_KEYS,
    INPUT_SEARCH,
    INPUT_FILTER,
    INPUT_EXPORT,
    INPUT_QUIT, /* the question of what becomes of the launched command */
};

/* A thread or a wait that was picked with Enter. */
struct pick {
    uint64_t thread_key;
    char thread_label[64];
    uint32_t states;
    char *subject;
    uint64_t site_key;
    char site_label[48];
    /* The views that they were picked in, to go back to: */
    const struct view *thread_view;
    const struct view *wait_view;
};

/* The history's strips as they were last drawn, since most of its keys leave them as they are. */
struct strips {
    struct strip_bin *bins; /* NULL if they are out of date */
    uint64_t key;           /* a hash of the threads, the range and the width */
};

/* What the header shows for a resource's gauge. */
struct gauge {
    struct timeline timeline;
    bool is_low; /* its figure lacks something */
};

struct model {
    const struct feed *feed;
    struct feed_status status;

    enum metric_id metric;
    struct times times;
    struct query_filter given; /* on the command line */
    struct filter *filter;     /* typed; may be NULL */
    struct prompt filter_text;
    struct pick pick;
    bool hides_idle;
    size_t threshold; /* an index, for the least share that a tree lists */

    VEC(struct pane) tabs;
    struct pane summary;
    size_t tab_index;
    bool shows_summary;
    struct pane opened[MODEL_MAX_OPENED]; /* on top of the tab */
    size_t opened_count;

    /* For the top pane that has a view: */
    struct query_engine engine;
    struct comparison *comparison; /* or NULL */
    struct table table;
    struct overview overview;
    struct unseen unseen;
    const struct view *unseen_view;      /* that it is for */
    struct timeline cpu;                 /* for the header, as are the next */
    struct gauge gauges[RESOURCE_COUNT]; /* in the order of the resources */
    struct timeline rss;
    uint64_t cpu_from_ns;
    struct timeline history; /* for that pane */
    struct trends trends;
    size_t trends_first; /* the row that those start at; SIZE_MAX if they are out of date */
    uint64_t trends_cost_ns;
    bool is_hurried;  /* a key waits for this drawing */
    bool owes_trends; /* so they were left for the next */
    struct strips strips;
    int64_t matched;     /* the amount in stacks that the search matches, for the flame graph */
    uint32_t generation; /* of the profile that the table's strings belong to */
    int width;           /* of the terminal */

    enum input_mode input;
    struct prompt typed;
    struct prompt search;
    struct error message; /* shown until the next key */
    bool is_quitting;
    bool needs_repaint;
};

/* The model must stay at its address. */
void model_init(struct model *model, const struct feed *feed, const struct query *query,
                const struct view *view);
void model_free(struct model *model);

void model_pull(struct model *model);
/* Runs the query over all that has been pulled, and builds the pane. */
void model_refresh(struct model *model);
/* Builds the pane, and runs the query only if the pane, the metric or the time asks for another. */
void model_rebuild(struct model *model);

/* Compares with that from now on, or with NULL no longer. It doesn't refresh. */
void model_set_baseline(struct model *model, const struct baseline *baseline);
bool model_compares(const struct model *model, const struct view *view);
/* The view, or its layout for a comparison. Returned by value. */
struct view model_layout(const struct model *model, const struct view *view);
/* For panes: fills the table as it is set up, from one side or from both. */
void model_fill_table(struct model *model);

/* The top pane, and the top one that has a view. */
struct pane *model_pane(const struct model *model);
struct pane *model_data_pane(const struct model *model);
/* Leaks and History always count from the start, and not from the last seconds. */
bool model_can_show_recent(const struct model *model);
/* NULL if there are no rows. */
const struct row *model_selected_row(const struct model *model);
/* Returns, by function, whether the search matches it. The caller frees that. */
bool *model_find_matches(const struct model *model);
/* What to say when the search finds nothing. */
const char *model_explain_no_match(const struct model *model);
/* Why the table has no rows. */
struct explanation model_explain_emptiness(const struct model *model);

/* None of these rebuilds. */
bool model_has_tab(const struct model *model, size_t index);
void model_show_tab(struct model *model, size_t index);
void model_show_view(struct model *model, const struct view *view);
/* Puts the view's pane on top, or with NULL a page. If there are too many, the lowest goes. */
struct pane *model_open(struct model *model, const struct view *view);
void model_close(struct model *model);

#endif
