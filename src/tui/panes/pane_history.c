/* The history: what its keys do. Its rows are the threads, after one that stands for them all. */
#include "tui/model/navigate.h"

enum {
    PAGE_FRACTION = 6, /* of the chart's width */
};

static int compare_threads(const void *left_item, const void *right_item)
{
    const struct thread_usage *left = ((const struct row *)left_item)->data;
    const struct thread_usage *right = ((const struct row *)right_item)->data;
    int order = COMPARE(left->idle_states != 0, right->idle_states != 0);

    if (!order)
        order = COMPARE(right->states_ns[STATE_RUNNING], left->states_ns[STATE_RUNNING]);
    return order ? order : COMPARE(left->tid, right->tid);
}

static void build(struct model *model, struct pane *pane)
{
    const struct query_engine *engine = &model->engine;
    row_vec *rows = &model->table.rows;

    if (model->history.metric != model->metric) {
        timeline_load(&model->history, &model->engine, model->metric, model->times.all);
        timeline_load_marks(&model->history, model->feed->profile);
    }
    table_clear(&model->table, engine);
    for (uint32_t id = 1; id < engine->usage.threads.count; id++) {
        const struct thread_usage *usage = &engine->usage.threads.items[id];

        if (usage_total_ns(usage) && !(engine->query.only.hides_idle && usage->idle_states) &&
            query_matches_thread(&engine->query.only, &engine->profile->catalog, id))
            vec_push(rows, table_thread_row(engine, id));
    }
    vec_sort(rows, compare_threads);
    vec_resize(rows, rows->count + 1);
    memmove(rows->items + 1, rows->items, (rows->count - 1) * sizeof *rows->items);
    rows->items[0] = table_plain_row(0, "all threads");
    cursor_find(&pane->cursor, rows);
}

static void move(struct model *model, struct pane *pane, enum motion motion)
{
    struct times *times = &model->times;
    int64_t page = MAX((int64_t)times->chart_columns / PAGE_FRACTION, 2);
    const int64_t steps[] = {
        [MOVE_LEFT] = -1, [MOVE_RIGHT] = 1, [MOVE_PAGE_UP] = -page, [MOVE_PAGE_DOWN] = page};

    if (motion == MOVE_UP || motion == MOVE_DOWN)
        cursor_select(&pane->cursor, &model->table.rows,
                      cursor_step(pane->cursor.index, 1, motion));
    else if (motion == MOVE_FIRST || motion == MOVE_LAST)
        times_place_cursor(times, motion == MOVE_FIRST ? 0 : UINT64_MAX);
    else
        times_move_cursor(times, steps[motion]);
    times->has_cursor &= motion != MOVE_LAST || times->is_selecting;
}

static void enter(struct model *model, struct pane *pane)
{
    if (model->times.is_selecting) {
        times_select(&model->times);
        return;
    }
    times_move_cursor(&model->times, 0);
    navigate_open_stacks(model, pane->cursor.index ? model_selected_row(model) : NULL);
}

static const char *enter_hint(const struct model *model)
{
    return model->times.is_selecting ? NULL : model_pane(model)->cursor.index ? "stack" : "stacks";
}

static void click(struct model *model, struct pane *pane, struct spot spot)
{
    struct time_range chart = times_chart(&model->times);

    if (spot.kind == SPOT_MOMENT)
        times_place_cursor(&model->times,
                           chart.from_ns + (uint64_t)((double)(chart.to_ns - chart.from_ns) *
                                                      (spot.x + 0.5) / spot.width));
    if (spot.kind == SPOT_ROW || spot.kind == SPOT_MOMENT)
        cursor_select(&pane->cursor, &model->table.rows, spot.index);
}

static void adjust(struct model *model, struct pane *pane, bool shows_more)
{
    (void)pane;
    times_zoom(&model->times, shows_more);
}

static bool search(struct model *model, struct pane *pane, int direction)
{
    return cursor_search(&pane->cursor, &model->table.rows, model->search.text, direction);
}

const struct pane_kind pane_history = {
    .build = build,
    .draw = pane_history_draw,
    .move = move,
    .click = click,
    .enter = enter,
    .enter_hint = enter_hint,
    .adjust = adjust,
    .search = search,
};
