#include "tui/actions.h"

#include "tui/terminal.h"

enum {
    CONTROL_L = 'L' - '@',
};

/* In an overlay, the keys that move scroll the text. Drawing keeps that within bounds. */
static void move_by(struct model *model, long rows)
{
    size_t position = model->overlay ? model->overlay_scroll : model_tab(model)->selected;

    position = rows < 0 ? position - MIN(position, (size_t)-rows) : position + (size_t)rows;
    if (model->overlay)
        model->overlay_scroll = position;
    else
        model_select(model, position);
}

static void move_up(struct model *model)
{
    move_by(model, -1);
}
static void move_down(struct model *model)
{
    move_by(model, 1);
}
static void page_up(struct model *model)
{
    move_by(model, -(long)model->page_rows);
}
static void page_down(struct model *model)
{
    move_by(model, (long)model->page_rows);
}
static void move_to_top(struct model *model)
{
    move_by(model, -INT32_MAX);
}
static void move_to_bottom(struct model *model)
{
    move_by(model, INT32_MAX);
}

static void next_view(struct model *model)
{
    model->tab_index = (model->tab_index + 1) % model->tab_count;
    model_refresh(model);
}

static void previous_view(struct model *model)
{
    model->tab_index = (model->tab_index + model->tab_count - 1) % model->tab_count;
    model_refresh(model);
}

static void close_row(struct model *model)
{
    const struct row *row = model_selected_row(model);

    if (row && row->is_open) {
        model_set_open(model, row, false);
        model_refresh(model);
    } else if (row && row->depth) {
        size_t parent = model_tab(model)->selected;

        while (model->table.rows.items[parent].depth >= row->depth)
            parent--;
        model_select(model, parent);
    }
}

static void open_row(struct model *model)
{
    const struct row *row = model_selected_row(model);

    if (row && row->is_open) {
        move_down(model);
    } else if (row && row->has_children) {
        model_set_open(model, row, true);
        model_refresh(model);
    }
}

static void enter(struct model *model)
{
    const struct row *row = model_selected_row(model);

    if (row && model->table.view == &view_threads) {
        model->query.thread_key = row->key;
        snprintf(model->thread_label, sizeof model->thread_label, "%.32s %u", row->name, row->tid);
        model_show_view(model, &view_functions);
        model_tab(model)->follows_row = false;
    } else if (row && row->has_children) {
        model_set_open(model, row, !row->is_open);
    }
    model_refresh(model);
}

static void go_back(struct model *model)
{
    model->query.thread_key = 0;
    model_refresh(model);
}

static void move_sort(struct model *model, bool goes_right)
{
    struct tab *tab = model_tab(model);
    size_t count = 1;

    while (tab->view->shown[count])
        count++;
    tab->sort_index = (tab->sort_index + (goes_right ? 1 : count - 1)) % count;
    tab->is_reversed = tab->follows_row = false;
    model_refresh(model);
}

static void sort_left(struct model *model)
{
    move_sort(model, false);
}
static void sort_right(struct model *model)
{
    move_sort(model, true);
}

static void reverse_sort(struct model *model)
{
    model_tab(model)->is_reversed ^= true;
    model_tab(model)->follows_row = false;
    model_refresh(model);
}

static void toggle_freeze(struct model *model)
{
    if (model->frozen_ns) {
        model->frozen_ns = 0;
        model_pull(model);
    } else {
        model->frozen_ns = model->query.range.to_ns;
    }
    model_refresh(model);
}

static void toggle_range(struct model *model)
{
    model->is_recent ^= true;
    model->zero_ns = 0;
    model->has_chosen_range = true;
    model_refresh(model);
}

static void restart_sums(struct model *model)
{
    model->zero_ns = model_end_ns(model);
    model_refresh(model);
}

static void save(struct model *model)
{
    model_pull(model);
    model->feed->save(model->feed->context, &model->message);
    model_refresh(model);
}

static void show_overlay(struct model *model, enum overlay overlay)
{
    model->overlay = overlay;
    model->overlay_scroll = 0;
}

static void show_help(struct model *model)
{
    show_overlay(model, OVERLAY_HELP);
}
static void show_notices(struct model *model)
{
    show_overlay(model, OVERLAY_NOTICES);
}
static void repaint(struct model *model)
{
    model->needs_repaint = true;
}

static void quit(struct model *model)
{
    const struct feed *feed = model->feed;

    if (feed->is_command_running && feed->is_command_running(feed->context))
        model->overlay = OVERLAY_QUIT;
    else
        model->is_quitting = true;
}

static bool is_moving(const struct model *model)
{
    return model->status.state == FEED_LIVE || model->frozen_ns;
}
static bool can_save(const struct model *model)
{
    return model->feed->save != NULL;
}

static const char *hint_help(const struct model *model)
{
    (void)model;
    return "help";
}
static const char *hint_view(const struct model *model)
{
    (void)model;
    return "view";
}
static const char *hint_save(const struct model *model)
{
    (void)model;
    return "save";
}
static const char *hint_quit(const struct model *model)
{
    (void)model;
    return "quit";
}
static const char *hint_freeze(const struct model *model)
{
    return model->frozen_ns ? "resume" : "freeze";
}
static const char *hint_range(const struct model *model)
{
    return model->is_recent ? "all time" : "recent";
}
static const char *hint_back(const struct model *model)
{
    return model->query.thread_key ? "all threads" : NULL;
}

static const char *hint_enter(const struct model *model)
{
    return model->table.view == &view_threads ? "pick" : model->table.view->is_tree ? "fold" : NULL;
}

const struct action actions[] = {
    {{'?', TERMINAL_F1}, "?, F1", "show this help", show_help, NULL, hint_help},
    {{'\t'}, "Tab, Shift-Tab", "go to the next or previous view", next_view, NULL, hint_view},
    {{TERMINAL_BACK_TAB}, .run = previous_view},
    {{TERMINAL_UP, 'k'}, "Up, Down, k, j", "move by a row", .run = move_up},
    {{TERMINAL_DOWN, 'j'}, .run = move_down},
    {{TERMINAL_PAGE_UP}, "PgUp, PgDn", "move by a page", .run = page_up},
    {{TERMINAL_PAGE_DOWN}, .run = page_down},
    {{'g', TERMINAL_HOME}, "g, G, Home, End", "go to the first or last row", .run = move_to_top},
    {{'G', TERMINAL_END}, .run = move_to_bottom},
    {{TERMINAL_LEFT, 'h'}, "Left, Right, h, l", "close or open a row of a tree", .run = close_row},
    {{TERMINAL_RIGHT, 'l'}, .run = open_row},
    {{'\n'},
     "Enter",
     "show this thread alone; fold or unfold a tree's row",
     enter,
     NULL,
     hint_enter},
    {{TERMINAL_ESCAPE}, "Esc", "show all threads again", go_back, NULL, hint_back},
    {{'<', ','}, "<, >", "sort by the previous or next column", .run = sort_left},
    {{'>', '.'}, .run = sort_right},
    {{'I'}, "I", "reverse the order", .run = reverse_sort},
    {{' '},
     "Space",
     "freeze the screen, while collection goes on",
     toggle_freeze,
     is_moving,
     hint_freeze},
    {{'c'}, "c", "show the last 10 seconds, or all time", toggle_range, NULL, hint_range},
    {{'z'}, "z", "start the sums again from now, until the next c", restart_sums, is_moving, NULL},
    {{'w'}, "w", "save a snapshot of everything so far", save, can_save, hint_save},
    {{'!'}, "!", "list the notices", .run = show_notices},
    {{CONTROL_L}, "Ctrl-L", "draw the screen again", .run = repaint},
    {{'q', TERMINAL_F10}, "q, F10", "quit", quit, NULL, hint_quit},
    {.run = NULL},
};

bool action_is_available(const struct action *action, const struct model *model)
{
    return !action->is_available || action->is_available(model);
}

static const struct action *find_action(const struct model *model, int key)
{
    for (const struct action *action = actions; action->run; action++)
        for (const int *bound = action->keys; *bound; bound++)
            if (*bound == key && action_is_available(action, model))
                return action;
    return NULL;
}

static bool is_scroll(const struct action *action)
{
    return action && (action->run == move_up || action->run == move_down ||
                      action->run == page_up || action->run == page_down ||
                      action->run == move_to_top || action->run == move_to_bottom);
}

static void answer_quit(struct model *model, int key)
{
    if (key == 'e' || key == 'y')
        model->feed->end_command(model->feed->context);
    model->is_quitting = key == 'e' || key == 'y' || key == 'l' || key == 'n';
    model->overlay = key == 'q' ? OVERLAY_QUIT : OVERLAY_NONE;
}

void actions_handle_key(struct model *model, int key)
{
    const struct action *action = find_action(model, key);

    model->message.message[0] = '\0';
    if (model->overlay == OVERLAY_QUIT)
        answer_quit(model, key);
    else if (model->overlay && !is_scroll(action))
        model->overlay = OVERLAY_NONE;
    else if (action)
        action->run(model);
}
