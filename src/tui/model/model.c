#include "tui/model/model.h"

#include "query/views/views.h"

enum {
    USUAL_THRESHOLD = 2,
};

static const struct pane_kind *const kinds[] = {[PANE_TABLE] = &pane_table,
                                                [PANE_FLAME] = &pane_flame,
                                                [PANE_HISTORY] = &pane_history,
                                                [PANE_SUMMARY] = &pane_page};

/* A NULL view gives a page. */
static struct pane make_pane(const struct view *view)
{
    if (!view)
        return (struct pane){.kind = &pane_page};
    return (struct pane){.kind = kinds[view->pane],
                         .view = view,
                         .fill = view->pane == PANE_SUMMARY ? page_fill_summary : NULL,
                         .folds_chains = view->starts_folded,
                         .folds_recursion = view->starts_folded};
}

static void add_tabs(struct model *model)
{
    for (const struct view *const *view = views_list(); *view; view++)
        if (!(*view)->is_opened)
            vec_push(&model->tabs, make_pane(*view));
        else if ((*view)->pane == PANE_SUMMARY)
            model->summary = make_pane(*view);
}

/* A view without a tab starts on top of the first that opens it. */
static void start_in(struct model *model, const struct view *view)
{
    for (size_t i = 0; view->needs_several_processes && i < model->tabs.count; i++)
        model->tab_index = model->tabs.items[i].view == view ? i : model->tab_index;
    model_show_view(model, view);
    model->shows_summary = view->pane == PANE_SUMMARY;
    if (!view->is_opened || model->shows_summary)
        return;
    for (size_t i = model->tabs.count; i--;)
        if (model->tabs.items[i].view->enter.view == view)
            model_show_tab(model, i);
    stpcpy(model_open(model, view)->title,
           view->time == TIME_AT_CURSOR ? "All threads at the cursor" : view->title);
}

void model_init(struct model *model, const struct feed *feed, const struct query *query,
                const struct view *view)
{
    *model = (struct model){.feed = feed,
                            .metric = view->is_about_all ? METRIC_CPU : query->metric,
                            .times = {.profile = feed->profile},
                            .given = query->only,
                            .hides_idle = query->only.hides_idle,
                            .threshold = USUAL_THRESHOLD,
                            .engine = {.profile = feed->profile}};
    add_tabs(model);
    model_set_baseline(model, feed->baseline);
    start_in(model, view);
}

static void free_pane(struct pane *pane)
{
    map_free(&pane->folds);
    vec_free(&pane->path);
    vec_free(&pane->text);
    vec_free(&pane->lines);
    free(pane->file);
}

void model_free(struct model *model)
{
    model_show_tab(model, 0);
    for (size_t i = 0; i < model->tabs.count; i++)
        free_pane(&model->tabs.items[i]);
    vec_free(&model->tabs);
    free_pane(&model->summary);
    filter_free(model->filter);
    free(model->pick.subject);
    table_free(&model->table);
    unseen_free(&model->unseen);
    timeline_free(&model->cpu);
    for (size_t i = 0; i < RESOURCE_COUNT; i++)
        timeline_free(&model->gauges[i].timeline);
    timeline_free(&model->rss);
    timeline_free(&model->history);
    trends_free(&model->trends);
    free(model->strips.bins);
    model_set_baseline(model, NULL);
    query_engine_free(&model->engine);
}

/* The columns change, and with them what a pane can be sorted by. */
void model_set_baseline(struct model *model, const struct baseline *baseline)
{
    if (model->comparison)
        comparison_free(model->comparison);
    free(model->comparison);
    model->comparison = baseline ? memory_zeroed(1, sizeof *model->comparison) : NULL;
    model->unseen_view = NULL;
    if (baseline)
        comparison_init(model->comparison, baseline, &model->engine);
    for (size_t i = 0; i < model->tabs.count + model->opened_count; i++) {
        struct pane *pane =
            i < model->tabs.count ? &model->tabs.items[i] : &model->opened[i - model->tabs.count];

        pane->sort_index = 0;
        pane->has_chosen_sort = baseline != NULL;
    }
}

bool model_compares(const struct model *model, const struct view *view)
{
    return model->comparison && view->naming[0];
}

struct view model_layout(const struct model *model, const struct view *view)
{
    return model_compares(model, view) ? change_layout(view) : *view;
}

void model_fill_table(struct model *model)
{
    if (model_compares(model, model->table.view))
        comparison_fill(model->comparison, &model->table);
    else
        table_fill(&model->table, &model->engine);
}

/* What is going on now is of most use while it goes on, and the whole run afterwards. */
void model_pull(struct model *model)
{
    model->status = model->feed->pull(model->feed->context);
    if (model->status.message)
        error_format(&model->message, "%s", model->status.message);
    model->needs_repaint |= model->status.may_have_written;
    if (!model->times.has_chosen && !model->times.is_frozen)
        model->times.is_recent = model->status.state == FEED_LIVE && !model->status.is_paused;
}

static struct pane *pane_at(const struct model *model, size_t level)
{
    const struct pane *pane = level                  ? &model->opened[level - 1]
                              : model->shows_summary ? &model->summary
                                                     : &model->tabs.items[model->tab_index];

    return (struct pane *)pane;
}

struct pane *model_pane(const struct model *model)
{
    return pane_at(model, model->opened_count);
}

struct pane *model_data_pane(const struct model *model)
{
    size_t level = model->opened_count;

    while (!pane_at(model, level)->view)
        level--;
    return pane_at(model, level);
}

bool model_can_show_recent(const struct model *model)
{
    enum view_time time = model_data_pane(model)->view->time;

    return time != TIME_ALL && time != TIME_UP_TO_END;
}

/* What is typed or picked comes before what the command line gave. */
static struct query_filter compose_filter(const struct model *model)
{
    struct query_filter only = model->filter ? model->filter->only : model->given;

    only.thread_key = model->pick.thread_key;
    only.hides_idle = model->hides_idle;
    if (model->pick.states && metric_get(model->metric)->has_states) {
        only.states = model->pick.states;
        only.subject = model->pick.subject;
        only.site_key = model->pick.site_key;
    }
    return only;
}

/* At any moment most threads wait, so there wall time stands in for CPU time. */
static void choose_time(const struct model *model, const struct pane *pane, struct query *query)
{
    enum view_time time = pane->view->time;

    query->range = time == TIME_AT_CURSOR ? times_cursor(&model->times)
                   : time == TIME_ALL     ? model->times.all
                                          : times_range(&model->times);
    if (time == TIME_UP_TO_END || time == TIME_ALL)
        query->range.from_ns = 0;
    if (time == TIME_AT_CURSOR && query->metric == METRIC_CPU &&
        model->feed->profile->has_metric[METRIC_WAIT])
        query->metric = METRIC_WALL;
}

static struct query compose_query(const struct model *model, const struct pane *pane)
{
    struct query query = {.metric = pane->view->metric
                                        ? view_metric(pane->view, model->feed->profile)
                                        : model->metric,
                          .only = compose_filter(model),
                          .folds_recursion = pane->folds_recursion};

    choose_time(model, pane, &query);
    /* A list of threads or waits stays whole, so that another can be picked from it. */
    if (pane->view->enter.action == ENTER_PICK_THREAD)
        query.only.thread_key = 0;
    if (pane->view->enter.action == ENTER_PICK_WAIT && query.only.subject) {
        query.only.states = (model->filter ? model->filter->only : model->given).states;
        query.only.subject = NULL;
        query.only.site_key = 0;
    }
    if (pane->thread_key)
        query.only.thread_key = pane->thread_key;
    /* A box can't have a negative width. */
    query.keeps_gains = pane->view->pane == PANE_FLAME && metric_get(query.metric)->is_change;
    return query;
}

/* A change of filter is always followed by a refresh. */
static bool is_same_filter(const struct query_filter *left, const struct query_filter *right)
{
    return left->thread_key == right->thread_key && left->states == right->states &&
           left->subject == right->subject && left->site_key == right->site_key &&
           left->hides_idle == right->hides_idle;
}

static bool is_same_query(const struct query *left, const struct query *right)
{
    return left->metric == right->metric && left->range.from_ns == right->range.from_ns &&
           left->range.to_ns == right->range.to_ns && left->keeps_gains == right->keeps_gains &&
           is_same_filter(&left->only, &right->only);
}

/* While the header's chart scrolls, each of its columns is a second. */
static struct time_range header_range(const struct model *model, const struct query *query)
{
    struct time_range range = model->times.all;
    uint64_t visible_ns = (uint64_t)model->width * NS_PER_S + TIMES_RECENT_NS;

    if (model->times.is_recent && !times_has_selection(&model->times) && range.to_ns > visible_ns)
        range.from_ns = MAX(MIN(range.to_ns - visible_ns, query->range.from_ns), range.from_ns);
    return range;
}

static void update_gauges(struct model *model, struct time_range chart, bool looks_for_gaps)
{
    for (size_t i = 0; resources[i]; i++) {
        const struct resource_gauge *gauge = &resources[i]->gauge;

        if (!profile_has(model->feed->profile, gauge->metric))
            continue;
        timeline_load_whole(&model->gauges[i].timeline, &model->engine, gauge->metric, chart);
        if (looks_for_gaps)
            model->gauges[i].is_low =
                unseen_hides_some(&model->engine, resources[i]->collected | gauge->aspects);
    }
}

static void run_query(struct model *model, const struct query *query, bool is_refresh)
{
    struct time_range chart = header_range(model, query);
    bool keeps_charts = !is_refresh && model->generation == model->feed->profile->generation &&
                        is_same_filter(&query->only, &model->engine.query.only);

    query_run(&model->engine, query);
    if (!keeps_charts || chart.from_ns < model->cpu_from_ns) {
        timeline_load(&model->cpu, &model->engine, METRIC_CPU, chart);
        timeline_load_whole(&model->rss, &model->engine, METRIC_RSS, chart);
        update_gauges(model, chart, !keeps_charts);
        model->cpu_from_ns = chart.from_ns;
    }
    if (!keeps_charts) {
        model->history.metric = METRIC_NONE;
        free(model->strips.bins);
        model->strips.bins = NULL;
    }
    model->overview = overview_measure(model->feed->profile, query->range);
    model->generation = model->feed->profile->generation;
}

/* The summary has its gaps as rows. */
static void find_unseen(struct model *model, const struct view *view)
{
    model->unseen_view = view;
    unseen_free(&model->unseen);
    if (view->is_about_all)
        return;
    unseen_find(&model->unseen, &model->engine, view);
    if (model_compares(model, view))
        unseen_add_old_side(&model->unseen, &model->comparison->old_engine, view);
}

/* A pattern that has hit its limit has not matched all that it should. */
static bool drop_failed_filter(struct model *model)
{
    struct query_filter *only = model->filter ? &model->filter->only : &model->given;

    if (!only->filter || pattern_check(only->filter, &model->message))
        return false;
    if (model->filter)
        pattern_free(only->filter);
    only->filter = NULL;
    return true;
}

/* Whether they have the same gaps, for one query. */
static bool sees_alike(const struct view *left, const struct view *right)
{
    return left->aspects == right->aspects && left->has_no_stacks == right->has_no_stacks &&
           left->is_about_all == right->is_about_all && !left->naming[0] == !right->naming[0];
}

static void build(struct model *model, bool runs_query)
{
    struct pane *pane = model_data_pane(model);
    struct query query = compose_query(model, pane);
    struct table *table = &model->table;
    bool is_new = runs_query || model->generation != model->feed->profile->generation ||
                  !is_same_query(&query, &model->engine.query);
    bool is_refolded = query.folds_recursion != model->engine.query.folds_recursion;

    if (is_new)
        run_query(model, &query, runs_query);
    else if (is_refolded)
        query_refold(&model->engine, query.folds_recursion);
    if (model->comparison && (is_new || is_refolded))
        comparison_run(model->comparison);
    if (drop_failed_filter(model)) {
        build(model, true);
        return;
    }
    if (is_new || !model->unseen_view || !sees_alike(model->unseen_view, pane->view))
        find_unseen(model, pane->view);
    table->layout = table->view = pane->view;
    table->sort = NULL;
    table->is_reversed = false;
    table->shape = (struct tree_shape){0};
    table->subject_key = pane->subject_key;
    model->trends_first = SIZE_MAX;
    pane->kind->build(model, pane);
}

void model_refresh(struct model *model)
{
    times_update(&model->times);
    build(model, true);
}

void model_rebuild(struct model *model)
{
    build(model, false);
}

const struct row *model_selected_row(const struct model *model)
{
    return model_pane(model)->kind == &pane_page
               ? NULL
               : cursor_row(&model_pane(model)->cursor, &model->table.rows);
}

bool *model_find_matches(const struct model *model)
{
    const struct call_tree *tree = &model->engine.tree;
    bool *matches = memory_zeroed(tree->functions.count, sizeof *matches);

    for (uint32_t id = 1; id < tree->functions.count; id++)
        matches[id] = cursor_matches(call_tree_function_name(tree, id), model->search.text);
    return matches;
}

const char *model_explain_no_match(const struct model *model)
{
    return model_pane(model)->folds_recursion
               ? "Nothing here matches; folded recursion can hide a function, and r unfolds it."
               : "Nothing here matches.";
}

/* NULL if the screen has no reason of its own. */
static const char *explain_screen(const struct model *model)
{
    if (model->status.is_paused && !model->feed->profile->metric_totals[METRIC_SAMPLES])
        return "Collection is paused; p starts it.";
    if (!model->overview.covered.to_ns && model->times.zero_ns)
        return "Nothing was measured since z started the sums again; c undoes that.";
    if (model->engine.query.metric == METRIC_CPU && model->engine.query.only.states &&
        !(model->engine.query.only.states & 1U << STATE_RUNNING))
        return "Threads in that state use no CPU time; 2 shows their wall time.";
    if (model->overview.covered.to_ns || model->status.state == FEED_ENDED)
        return NULL;
    return model->times.is_frozen ? "The screen froze before any sample came; Space resumes."
                                  : "Waiting for the first samples.";
}

struct explanation model_explain_emptiness(const struct model *model)
{
    const char *reason = explain_screen(model);

    return reason ? overview_explain(reason)
                  : overview_explain_emptiness(&model->engine, model->table.view->emptiness,
                                               unseen_is_blind(&model->unseen));
}

bool model_has_tab(const struct model *model, size_t index)
{
    enum metric_id metric = model->tabs.items[index].view->metric;

    if (session_is_folded(&model->feed->profile->session))
        return model->tabs.items[index].view->needs_only_names;
    if (model->tabs.items[index].view->needs_several_processes && index != model->tab_index &&
        !profile_has_several_processes(model->feed->profile))
        return false;
    return !metric || resource_of(metric) == resource_of(model->metric);
}

void model_show_tab(struct model *model, size_t index)
{
    while (model->opened_count)
        model_close(model);
    model->shows_summary = false;
    model->tab_index = model_has_tab(model, index) ? index : 0;
}

void model_show_view(struct model *model, const struct view *view)
{
    for (size_t i = 0; i < model->tabs.count; i++)
        if (model->tabs.items[i].view == view)
            model_show_tab(model, i);
}

struct pane *model_open(struct model *model, const struct view *view)
{
    if (model->opened_count == MODEL_MAX_OPENED) {
        free_pane(&model->opened[0]);
        memmove(model->opened, model->opened + 1, --model->opened_count * sizeof *model->opened);
    }
    model->opened[model->opened_count++] = make_pane(view);
    return model_pane(model);
}

void model_close(struct model *model)
{
    free_pane(&model->opened[--model->opened_count]);
}
