/* What the screen shows, apart from how: the view, the range, the selection and the open rows. */
#ifndef DPROF_TUI_MODEL_H
#define DPROF_TUI_MODEL_H

#include "base/clock.h"
#include "base/map.h"
#include "query/overview.h"
#include "tui/tui.h"

#define MODEL_RECENT_NS (10 * NS_PER_S)

enum {
    MODEL_MAX_TABS = 16,
};

struct tab {
    const struct view *view;
    size_t sort_index; /* among the shown columns */
    bool is_reversed;
    /* Until the user moves, the selection stays on the first row, whichever that is. */
    bool follows_row;
    uint64_t selected_key;
    size_t selected;
    size_t first_visible;
    struct map folds; /* from a row's key to an enum fold, where the user has chosen */
};

enum overlay {
    OVERLAY_NONE,
    OVERLAY_HELP,
    OVERLAY_NOTICES,
    OVERLAY_QUIT, /* the question of what becomes of the launched command */
};

struct model {
    const struct feed *feed;
    struct feed_status status;
    struct query query;
    struct query shown; /* the same, as the present view has run it */
    struct query_engine engine;
    struct table table;
    struct overview overview;
    uint32_t generation; /* of the profile that the table's strings belong to */

    struct tab tabs[MODEL_MAX_TABS];
    size_t tab_count;
    size_t tab_index;
    size_t page_rows; /* how many fit, as of the last drawing */

    bool is_recent;
    bool has_chosen_range;
    uint64_t zero_ns;   /* where the sums start */
    uint64_t frozen_ns; /* where they end while frozen; 0 otherwise */
    char thread_label[64];

    enum overlay overlay;
    size_t overlay_scroll;
    struct error message; /* shown until the next key */
    bool is_quitting;
    bool needs_repaint;
};

/* The model must stay at its address. */
void model_init(struct model *model, const struct feed *feed, const struct query *query,
                const struct view *view);
void model_free(struct model *model);

void model_pull(struct model *model);
/* Runs the query again, and finds the selected row in the result. */
void model_refresh(struct model *model);

static inline struct tab *model_tab(struct model *model)
{
    return &model->tabs[model->tab_index];
}

/* NULL if there are no rows. */
const struct row *model_selected_row(const struct model *model);
void model_select(struct model *model, size_t index);
void model_show_view(struct model *model, const struct view *view);
void model_set_open(struct model *model, const struct row *row, bool is_open);
/* The end of what the screen shows. */
uint64_t model_end_ns(const struct model *model);

#endif
