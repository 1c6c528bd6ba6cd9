#include "tui/model.h"

enum fold {
    FOLD_UNCHOSEN,
    FOLD_OPEN,
    FOLD_CLOSED,
};

enum {
    OPEN_ABOVE_FRACTION = 5,
    OPEN_CALLER_LEVELS = 3,
};

/* Unless the user has chosen, a row is open if what it calls, or what calls it, weighs a fifth of
 * everything. That shows the hot paths and little else. Of callers, the nearest say most. */
static bool is_open(void *context, const struct row *row, const struct scale *scale)
{
    struct model *model = context;
    enum fold fold = (enum fold)map_get(&model_tab(model)->folds, row->key);
    double below = (double)row->total - (model->table.view == &view_tree ? (double)row->self : 0);

    if (!fold && model->table.view == &view_callers && row->depth >= OPEN_CALLER_LEVELS)
        return false;
    return fold ? fold == FOLD_OPEN : below * OPEN_ABOVE_FRACTION >= (double)scale->total;
}

void model_init(struct model *model, const struct feed *feed, const struct query *query,
                const struct view *view)
{
    *model = (struct model){.feed = feed,
                            .query = *query,
                            .engine = {.profile = feed->profile},
                            .table = {.is_open = is_open, .context = model}};
    for (size_t i = 0; views[i] && model->tab_count < MODEL_MAX_TABS; i++)
        if (views[i]->title)
            model->tabs[model->tab_count++].view = views[i];
    model_show_view(model, view);
}

void model_free(struct model *model)
{
    for (size_t i = 0; i < model->tab_count; i++)
        map_free(&model->tabs[i].folds);
    vec_free(&model->table.rows);
    query_engine_free(&model->engine);
}

/* What is going on now is of most use while it goes on, and the whole run afterwards. */
void model_pull(struct model *model)
{
    model->status = model->feed->pull(model->feed->context);
    if (model->status.message)
        error_format(&model->message, "%s", model->status.message);
    model->needs_repaint |= model->status.may_have_written;
    if (!model->has_chosen_range && !model->frozen_ns)
        model->is_recent = model->status.state == FEED_LIVE;
}

uint64_t model_end_ns(const struct model *model)
{
    return model->frozen_ns ? model->frozen_ns
                            : profile_covered(model->feed->profile, TIME_RANGE_ALL).to_ns;
}

static void find_selection(struct model *model)
{
    struct tab *tab = model_tab(model);
    const row_vec *rows = &model->table.rows;

    for (size_t i = 0; tab->follows_row && i < rows->count; i++) {
        if (rows->items[i].key == tab->selected_key) {
            tab->selected = i;
            return;
        }
    }
    tab->selected = tab->follows_row && rows->count ? MIN(tab->selected, rows->count - 1) : 0;
}

void model_refresh(struct model *model)
{
    const struct tab *tab = model_tab(model);
    uint64_t end_ns = model_end_ns(model);
    uint64_t recent_ns =
        model->is_recent && end_ns > MODEL_RECENT_NS ? end_ns - MODEL_RECENT_NS : 0;

    model->query.range = (struct time_range){MAX(model->zero_ns, recent_ns), end_ns};

    /* The list of threads stays whole, so that another can be picked from it. */
    model->shown = model->query;
    if (tab->view == &view_threads)
        model->shown.thread_key = 0;
    model->table.view = tab->view;
    model->table.sort = tab->view->shown[tab->sort_index];
    model->table.is_reversed = tab->is_reversed;
    table_fill(&model->table, &model->engine, &model->shown);
    model->overview = overview_measure(model->feed->profile, model->shown.range);
    model->generation = model->feed->profile->generation;
    find_selection(model);
}

const struct row *model_selected_row(const struct model *model)
{
    size_t selected = model->tabs[model->tab_index].selected;

    return selected < model->table.rows.count ? &model->table.rows.items[selected] : NULL;
}

void model_select(struct model *model, size_t index)
{
    struct tab *tab = model_tab(model);

    if (!model->table.rows.count)
        return;
    tab->selected = MIN(index, model->table.rows.count - 1);
    tab->selected_key = model->table.rows.items[tab->selected].key;
    tab->follows_row = tab->selected > 0;
}

void model_show_view(struct model *model, const struct view *view)
{
    for (size_t i = 0; i < model->tab_count; i++)
        if (model->tabs[i].view == view)
            model->tab_index = i;
}

void model_set_open(struct model *model, const struct row *row, bool is_open)
{
    map_put(&model_tab(model)->folds, row->key, is_open ? FOLD_OPEN : FOLD_CLOSED);
}
