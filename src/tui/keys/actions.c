#include "tui/keys/actions.h"

#include "tui/keys/keys.h"
#include "tui/model/navigate.h"
#include "tui/panes/page.h"

enum {
    HELP_TERM_WIDTH = 21,
};

static bool is_moving(const struct model *model)
{
    return model->status.state == FEED_LIVE || model->times.is_frozen;
}

static bool is_collecting(const struct model *model)
{
    return model->status.state == FEED_LIVE && model->feed->set_paused;
}

static bool has_times(const struct model *model)
{
    return !session_is_folded(&model->feed->profile->session);
}

static bool can_set_baseline(const struct model *model)
{
    return has_times(model) && !model->feed->baseline;
}

static const char *hint_baseline(const struct model *model)
{
    if (model->comparison)
        return "no baseline";
    return times_has_selection(&model->times) && !model->times.is_selecting ? "baseline" : NULL;
}

static bool can_save(const struct model *model)
{
    return model->feed->save != NULL;
}

static bool has_output(const struct model *model)
{
    return model->feed->read_output != NULL;
}

static bool has_more_metrics(const struct model *model)
{
    enum metric_id next =
        overview_next_metric(resource_of(model->metric), model->feed->profile, model->metric);

    return has_times(model) && next && next != model->metric;
}

static const char *hint_enter(const struct model *model)
{
    const struct pane *pane = model_pane(model);

    return pane->kind->enter_hint ? pane->kind->enter_hint(model) : NULL;
}

static const char *hint_metric(const struct model *model)
{
    return model_data_pane(model)->view->metric ? NULL : "metric";
}

static const char *hint_match(const struct model *model)
{
    return model->search.text[0] ? "next" : NULL;
}

static const char *hint_idle(const struct model *model)
{
    if (model->hides_idle)
        return "show idle";
    return metric_get(model->metric)->has_states && model_pane(model)->kind != &pane_page
               ? "hide idle"
               : NULL;
}

static const char *hint_space(const struct model *model)
{
    if (is_moving(model))
        return model->times.is_frozen ? "resume" : "freeze";
    return model->times.played_at_ns ? "stop" : "play";
}

static const char *hint_range(const struct model *model)
{
    return !model_can_show_recent(model) ? NULL : model->times.is_recent ? "all time" : "recent";
}

static const char *hint_step(const struct model *model)
{
    const struct view *view = model_pane(model)->view;

    return times_has_selection(&model->times) || (view && view->time == TIME_AT_CURSOR) ? "step"
                                                                                        : NULL;
}

static const char *hint_select(const struct model *model)
{
    if (model_pane(model)->kind != &pane_history)
        return NULL;
    return model->times.is_selecting ? "end the range" : "select";
}

static const char *hint_quit(const struct model *model)
{
    return model_pane(model)->view ? "quit" : "close";
}

static const char *hint_pause(const struct model *model)
{
    return model->status.is_paused ? "collect" : NULL;
}

static const char *hint_hooks(const struct model *model)
{
    return session_has_hooks_on(&model->feed->profile->session) ? NULL : "attach";
}

static void fill_help(const struct model *model, struct page *page)
{
    static const char *const terms[][2] = {
        {"+3 before a name",
         "a chain of three more calls, with no branches, is folded into this row"},
        {"a loop before it", "recursion is folded: deeper calls of the function count in this row"},
        {"~", "an estimate: the hooks sampled their events, or dropped some"},
        {"+ after a figure", "there may be more, which the hooks can't see"},
        {"< before a time", "an upper bound: the completion may have been seen late"},
        {"idle", "sleeping: waiting for work, a timer, a child or another thread"},
        {"blocked", "waiting for the disk, a file, a socket or a lock"},
        {"[kernel]", "time in the kernel, where its functions can't be seen"},
        {"[truncated]", "the root of stacks whose outer callers are unknown"},
        {"[unsampled]",
         "time or memory that has no stack, as in threads too short-lived for a sample"},
        {"[unattributed]", "bytes that the kernel counted and no hook saw"},
        {"[unknown]", "code outside every known mapping; in blame, a wait that ran out, or whose "
                      "holder is in another process"},
        {"[other]", "the lightest stacks, folded to stay under --max-memory; in Locks, those that "
                    "found no counters of their own"},
        {"Unseen", "what the view can't see; the Summary lists all of that"},
        {"a holder's I/O",
         "covers the last 256 calls of each hold; a run of similar calls counts as one"},
        {"History", "minimum and maximum are those of whole steps; the stack at the cursor is the "
                    "one that lasted longest in its step"},
    };
    const struct pane *below = model_data_pane(model);

    page->term_width = HELP_TERM_WIDTH;
    for (const struct action *action = actions; action->help; action++)
        if (action_is_available(action, model))
            page_add(page, action->key_names, action->help);
    page_add(page, "", "");
    for (size_t i = 0; below->kind == &pane_table && model->table.layout->shown[i]; i++)
        page_add(page, column_heading(model->table.layout->shown[i], &model->table.scale),
                 model->table.layout->shown[i]->help);
    if (below->kind == &pane_table)
        page_add(page, "", "");
    for (size_t i = 0; i < ARRAY_COUNT(terms); i++)
        page_add(page, terms[i][0], terms[i][1]);
}

static void show_help(struct model *model)
{
    navigate_toggle_page(model, "Help", fill_help);
}

const struct action actions[] = {
    {{'?', TERMINAL_F1}, "?, F1", "show this help", .run = show_help, .hint = "help"},
    {{'1', '2', '3', '4', '5', '6', '7', '8', '9', '0'},
     "Digits",
     "show the tab with that number; 0 is the summary",
     .run_key = key_choose_resource,
     .is_available = has_times},
    {{'m'},
     "m",
     "go to the tab's next metric",
     .run = key_next_metric,
     .is_available = has_more_metrics,
     .find_hint = hint_metric,
     .rank = 2},
    {{'\t', TERMINAL_BACK_TAB},
     "Tab, Shift-Tab",
     "go to the next or previous view",
     .run_key = key_next_view,
     .hint = "view",
     .rank = 2},
    {{TERMINAL_UP, TERMINAL_DOWN, 'k', 'j'},
     "Up, Down, k, j",
     "move by a row",
     .run_key = key_move},
    {{TERMINAL_LEFT, TERMINAL_RIGHT, 'h', 'l'},
     "Left, Right, h, l",
     "close or open a tree's row; move in Flame and History",
     .run_key = key_move},
    {{TERMINAL_PAGE_UP, TERMINAL_PAGE_DOWN}, "PgUp, PgDn", "move by a page", .run_key = key_move},
    {{'g', 'G', TERMINAL_HOME, TERMINAL_END},
     "g, G, Home, End",
     "go to the first or the last",
     .run_key = key_move},
    {{'\n'},
     "Enter",
     "open the row; zoom in Flame; show stacks in History",
     .run = key_enter,
     .find_hint = hint_enter,
     .rank = 1},
    {{TERMINAL_ESCAPE, TERMINAL_BACKSPACE},
     "Esc",
     "go back, or undo a search, a filter or a range",
     .run = navigate_back,
     .find_hint = navigate_back_hint,
     .rank = 1},
    {{'d'}, "d", "show the function's callers and callees", .run = navigate_open_details},
    {{'s'},
     "s",
     "show the function's source, with the cost of each line",
     .run = navigate_open_source,
     .view_hint = "source",
     .rank = 5},
    {{'='}, "=", "show the row's full name", .run = key_toggle_name},
    {{'/'}, "/", "search as you type", .run_key = key_start_prompt, .hint = "search", .rank = 4},
    {{'n', 'N'},
     "n, N",
     "go to the next or previous match",
     .run_key = key_search_again,
     .find_hint = hint_match,
     .rank = 2},
    {{'\\'},
     "\\",
     "filter by REGEX, thread:NAME, pid:PID, module:NAME, object:TEXT or state:NAME",
     .run_key = key_start_prompt,
     .hint = "filter",
     .rank = 6},
    {{'i'},
     "i",
     "hide or show idle threads",
     .run = key_toggle_idle,
     .is_available = has_times,
     .find_hint = hint_idle,
     .rank = 2},
    {{'<', '>', ',', '.'}, "<, >", "sort by the previous or next column", .run_key = key_move_sort},
    {{'I'},
     "I",
     "reverse the order; invert Flame",
     .run = key_reverse,
     .view_hint = "invert",
     .rank = 2},
    {{'e'},
     "e",
     "open a tree's hot path from this row",
     .run_key = key_shape_tree,
     .view_hint = "hot path",
     .rank = 2},
    {{'f'}, "f", "fold or unfold chains of calls that have no branches", .run_key = key_shape_tree},
    {{'r'}, "r", "fold or unfold recursion", .run_key = key_shape_tree},
    {{'+', '-'},
     "+, -",
     "list more or fewer small rows of a tree; zoom in Flame and History",
     .run_key = key_adjust,
     .view_hint = "zoom",
     .rank = 3},
    {{' '},
     "Space",
     "freeze the screen while collection goes on; afterwards, play",
     .run = key_freeze_or_play,
     .is_available = has_times,
     .find_hint = hint_space,
     .rank = 3},
    {{'c'},
     "c",
     "show the last 10 seconds, or all time",
     .run = key_toggle_range,
     .is_available = has_times,
     .find_hint = hint_range,
     .rank = 7},
    {{'z'},
     "z",
     "start the sums again from now, until the next c",
     .run = key_restart_sums,
     .is_available = is_moving},
    {{'t', 'T'},
     "t, T",
     "step forward or back through time",
     .run_key = key_step,
     .is_available = has_times,
     .find_hint = hint_step,
     .rank = 4},
    {{'v'},
     "v",
     "start or end a range in History, which then applies to every view",
     .run = key_select_range,
     .is_available = has_times,
     .find_hint = hint_select,
     .rank = 1},
    {{'M'}, "M", "set a mark at this moment", .run = key_set_mark, .is_available = is_collecting},
    {{'[', ']'},
     "[, ]",
     "go to the previous or next mark in History",
     .run_key = key_go_to_mark,
     .is_available = has_times},
    {{'b'},
     "b",
     "compare other ranges with this one, or stop comparing",
     .run = key_toggle_baseline,
     .is_available = can_set_baseline,
     .find_hint = hint_baseline,
     .rank = 3},
    {{'p'},
     "p",
     "pause or resume collection",
     .run = key_toggle_pause,
     .is_available = is_collecting,
     .find_hint = hint_pause,
     .rank = 1},
    {{'a'},
     "a",
     "attach the hooks, for the tabs from 3 on, or switch them off",
     .run = key_toggle_hooks,
     .is_available = is_collecting,
     .find_hint = hint_hooks,
     .rank = 1},
    {{'R'},
     "R",
     "scan the heap for what is unreachable; that pauses the target briefly",
     .run = key_scan,
     .is_available = is_collecting,
     .view_hint = "scan",
     .rank = 2},
    {{'w'},
     "w",
     "save a snapshot of everything so far",
     .run = key_save,
     .is_available = can_save,
     .hint = "save",
     .rank = 5},
    {{'x'}, "x", "export what is shown, as a table, a flame graph or stacks", .run = key_export},
    {{'o'},
     "o",
     "show the launched command's output",
     .run_key = key_show_page,
     .is_available = has_output,
     .hint = "output",
     .rank = 4},
    {{'!'}, "!", "list the notices", .run_key = key_show_page},
    {{TERMINAL_REPAINT}, "Ctrl-L", "draw the screen again", .run = key_repaint},
    {{'q', TERMINAL_F10}, "q, F10", "quit", .run_key = key_quit, .find_hint = hint_quit},
    {.help = NULL},
};

_Static_assert(ARRAY_COUNT(actions) <= 64, "the footer has a bit for each");

bool action_is_available(const struct action *action, const struct model *model)
{
    return !action->is_available || action->is_available(model);
}

const char *action_hint(const struct action *action, const struct model *model)
{
    const struct view *view = model_pane(model)->view;

    if (!action_is_available(action, model))
        return NULL;
    if (view && view->hinted_keys && action->view_hint &&
        strchr(view->hinted_keys, action->keys[0]))
        return action->view_hint;
    return action->find_hint ? action->find_hint(model) : action->hint;
}
