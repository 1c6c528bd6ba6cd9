#include "tui/picker.h"

#include "tui/frame/draw.h"
#include "tui/panes/table_widget.h"

#define FIRST_INTERVAL_NS (250 * NS_PER_MS)

struct picker {
    const struct picker_feed *feed;
    struct terminal terminal;
    picker_process_vec processes;
    struct table table;
    struct cursor cursor;
    struct prompt search;
    bool is_typing;
    bool is_done;
    uint32_t pid;
};

static const struct column column_cpu = {NULL, "CPU", "", COLUMN_SHARE, column_get_total, NULL};
static const struct column column_process = {NULL, "PID", "", COLUMN_NUMBER, column_get_number,
                                             NULL};
static const struct column column_user = {NULL, "USER", "", COLUMN_TEXT, column_get_module, NULL};
static const struct column column_command = {NULL,        "COMMAND",       "",
                                             COLUMN_NAME, column_get_name, NULL};
static const struct view view_processes = {
    .shown = {&column_cpu, &column_process, &column_user, &column_command}};

static void build(struct picker *picker)
{
    const char *search = picker->search.text;
    row_vec *rows = &picker->table.rows;

    rows->count = 0;
    for (size_t i = 0; i < picker->processes.count; i++) {
        const struct picker_process *process = &picker->processes.items[i];
        struct row row = table_plain_row(process->pid, process->command);
        char pid[16];

        row.module = process->user;
        row.number = process->pid;
        row.total = process->cpu_ns;
        snprintf(pid, sizeof pid, "%u", process->pid);
        if (!*search || cursor_matches(row.name, search) || cursor_matches(row.module, search) ||
            cursor_matches(pid, search))
            vec_push(rows, row);
    }
    table_sort(&picker->table, rows, 0, &picker->table.spare_rows);
    cursor_find(&picker->cursor, rows);
}

static void draw(struct picker *picker)
{
    struct terminal *terminal = &picker->terminal;
    struct table_widget widget = {.table = &picker->table, .cursor = &picker->cursor, .search = ""};
    int last = terminal->height - 1;
    int x = 1;

    terminal_clear(terminal);
    terminal_printf(terminal, 0, 1, STYLE_STRONG, "Pick a process to profile");
    table_widget_draw(terminal, &widget, 1, last);
    if (!picker->table.rows.count)
        terminal_printf(terminal, 2, 2, STYLE_PLAIN, "No process matches.");
    if (picker->is_typing) {
        prompt_draw(terminal, last, "Search:", &picker->search,
                    "part of a command, a user or a PID");
    } else {
        x = draw_hint(terminal, last, x, '\n', "Enter", "profile it");
        x = draw_hint(terminal, last, x, '/', "/", "search");
        draw_hint(terminal, last, x, 'q', "q", "quit");
    }
    terminal_show();
}

static void pick(struct picker *picker)
{
    const struct row *row = cursor_row(&picker->cursor, &picker->table.rows);

    picker->is_done = row != NULL;
    picker->pid = row ? (uint32_t)row->number : 0;
}

static void handle_key(struct picker *picker, int key)
{
    struct cursor *cursor = &picker->cursor;
    struct spot spot = picker->terminal.clicked;
    bool is_row_click = key == TERMINAL_CLICK && spot.kind == SPOT_ROW;
    enum motion motion;

    if (picker->is_typing && (prompt_edit(&picker->search, key) || key == TERMINAL_ESCAPE)) {
        picker->is_typing = key != TERMINAL_ESCAPE;
        if (!picker->is_typing)
            picker->search.text[0] = '\0';
        cursor->follows_row = false;
        build(picker);
    } else if (key == '\n' || (is_row_click && spot.index == cursor->index)) {
        pick(picker);
    } else if (is_row_click) {
        cursor_select(cursor, &picker->table.rows, spot.index);
    } else if (cursor_motion_of(key, &motion)) {
        cursor_select(cursor, &picker->table.rows,
                      cursor_step(cursor->index, cursor->page_rows, motion));
    } else {
        picker->is_typing |= key == '/';
        picker->is_done = key == 'q' || key == TERMINAL_F10;
    }
}

static void take_signal(struct picker *picker)
{
    enum signal_meaning signal = signals_take(picker->feed->signals);

    if (signal == SIGNAL_SUSPEND) {
        terminal_leave();
        signals_suspend();
    }
    terminal_reset(&picker->terminal);
    picker->is_done |= signal == SIGNAL_QUIT;
}

static void wait_and_handle(struct picker *picker, uint64_t deadline_ns)
{
    struct pollfd fds[] = {{.fd = fileno(picker->terminal.keyboard.input), .events = POLLIN},
                           {.fd = picker->feed->signals->fd, .events = POLLIN}};

    clock_poll_until(fds, ARRAY_COUNT(fds), deadline_ns);
    if (fds[1].revents)
        take_signal(picker);
    for (int key; fds[0].revents && !picker->is_done &&
                  (key = terminal_read_key(&picker->terminal)) != TERMINAL_NO_KEY;)
        handle_key(picker, key);
    picker->is_done |= terminal_is_gone(&picker->terminal, fds[0].revents);
}

bool picker_run(const struct picker_feed *feed, uint32_t *pid, struct error *error)
{
    struct picker picker = {.feed = feed,
                            .table = {.view = &view_processes,
                                      .layout = &view_processes,
                                      .sort = &column_cpu,
                                      .scale = {.unit = UNIT_NS,
                                                .total = NS_PER_S,
                                                .duration_ns = NS_PER_S,
                                                .bulk = NS_PER_S}}};
    uint64_t next_list_ns = 0;

    if (!terminal_open(&picker.terminal, error))
        return false;
    while (!picker.is_done) {
        if (clock_now_ns() >= next_list_ns) {
            feed->list(feed->context, &picker.processes);
            next_list_ns = clock_now_ns() + (next_list_ns ? NS_PER_S : FIRST_INTERVAL_NS);
            build(&picker);
        }
        draw(&picker);
        wait_and_handle(&picker, next_list_ns);
    }
    *pid = picker.pid;
    vec_free(&picker.processes);
    table_free(&picker.table);
    terminal_close(&picker.terminal);
    return true;
}
