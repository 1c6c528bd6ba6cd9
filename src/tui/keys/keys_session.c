/* The keys for time, and for the collection itself. */
#include "query/views/views.h"
#include "tui/keys/keys.h"

/* The history and the stacks at its cursor show a moment without any selection. */
static bool needs_selection(const struct model *model)
{
    enum view_time time = model_data_pane(model)->view->time;

    return time != TIME_ALL && time != TIME_AT_CURSOR;
}

void key_freeze_or_play(struct model *model)
{
    if (model->times.is_frozen) {
        model->times.is_frozen = false;
        model_pull(model);
        model_refresh(model);
    } else if (model->status.state == FEED_LIVE) {
        model->times.is_frozen = true;
    } else {
        times_toggle_play(&model->times, needs_selection(model));
        model_rebuild(model);
    }
}

void key_toggle_range(struct model *model)
{
    struct times *times = &model->times;

    times->is_recent ^= !times_has_selection(times);
    times->zero_ns = 0;
    times->has_chosen = true;
    times_clear_selection(times);
    model_refresh(model);
}

void key_restart_sums(struct model *model)
{
    times_update(&model->times);
    times_clear_selection(&model->times);
    model->times.zero_ns = model->times.all.to_ns;
    model_refresh(model);
}

void key_step(struct model *model, int key)
{
    times_step(&model->times, key == 't', needs_selection(model));
    model_rebuild(model);
}

void key_select_range(struct model *model)
{
    if (model_pane(model)->kind == &pane_history)
        times_select(&model->times);
    else
        error_format(&model->message, "Move to where the range starts, and press v again.");
    model_show_view(model, &view_history);
    model_rebuild(model);
}

void key_set_mark(struct model *model)
{
    error_format(&model->message, "Mark M%u is set; History shows it.",
                 model->feed->mark(model->feed->context));
}

void key_go_to_mark(struct model *model, int key)
{
    const struct timeline *history = &model->history;
    struct time_range cursor = times_cursor(&model->times);
    const struct timeline_mark *found = NULL;

    model_show_view(model, &view_history);
    model_rebuild(model);
    vec_for_each (const struct timeline_mark, mark, &history->marks)
        if (key == '[' ? mark->time_ns < cursor.from_ns : !found && mark->time_ns >= cursor.to_ns)
            found = mark;
    if (found)
        times_place_cursor(&model->times, found->time_ns);
    else
        error_format(&model->message, "There is no %s mark.", key == '[' ? "earlier" : "later");
}

void key_toggle_pause(struct model *model)
{
    model->feed->set_paused(model->feed->context, !model->status.is_paused);
    model_pull(model);
    model_refresh(model);
}

void key_toggle_hooks(struct model *model)
{
    model->feed->toggle_hooks(model->feed->context);
    error_format(&model->message, "%s",
                 session_has_hooks_on(&model->feed->profile->session)
                     ? "The hooks are switched off. What they saw stays, and a starts them afresh."
                     : "");
}

void key_scan(struct model *model)
{
    model->feed->scan(model->feed->context);
    if (model_pane(model)->view && model_pane(model)->view->metric == METRIC_LIVE_BYTES &&
        model_pane(model)->view->hinted_keys)
        return;
    model->metric = METRIC_RSS;
    model_show_view(model, views_find("leaks"));
    model_rebuild(model);
}

void key_toggle_baseline(struct model *model)
{
    struct baseline baseline = {model->feed->profile, model->overview.covered, BASIS_RATES};
    bool sets_it = !model->comparison && baseline.range.to_ns;

    model_set_baseline(model, sets_it ? &baseline : NULL);
    if (sets_it && model->status.state == FEED_ENDED)
        error_format(&model->message,
                     "That is the baseline. Now choose another range, with v or t.");
    model_refresh(model);
}

void key_export(struct model *model)
{
    model->input = INPUT_EXPORT;
    model->typed.text[0] = '\0';
}

void key_save(struct model *model)
{
    model_pull(model);
    model->feed->save(model->feed->profile, &model->message);
    model_refresh(model);
}

void key_repaint(struct model *model)
{
    model->needs_repaint = true;
}

/* On a page such as the help, q closes the page, as it would a pager. */
void key_quit(struct model *model, int key)
{
    const struct feed *feed = model->feed;

    if (key == 'q' && !model_pane(model)->view)
        model_close(model);
    else if (feed->is_command_running && feed->is_command_running(feed->context))
        model->input = INPUT_QUIT;
    else
        model->is_quitting = true;
}
