/* The screen's loop: wait for a key, a signal or the next refresh; then draw. */
#include "tui/tui.h"

#include "tui/actions.h"
#include "tui/draw.h"

#define REFRESH_INTERVAL_NS NS_PER_S
#define EARLY_INTERVAL_NS (100 * NS_PER_MS) /* in the first second, or while a file loads */
#define FIRST_INTERVAL_NS (20 * NS_PER_MS)  /* until there is a tick */

enum {
    MAX_EMPTY_READS = 100,
};

struct loop {
    struct terminal terminal;
    struct model model;
    uint64_t next_refresh_ns;
    unsigned empty_reads; /* in a row, though the keyboard was said to be readable */
};

bool tui_check(const struct view *view, struct error *error)
{
    if (!view->title)
        return error_set(error, "the %s view has no screen; print it with `dprof report`",
                         view->name);
    return terminal_check(error);
}

static void draw(struct loop *loop)
{
    const struct terminal *terminal = &loop->terminal;
    struct model *model = &loop->model;

    if (model->needs_repaint)
        terminal_reset(&loop->terminal);
    model->needs_repaint = false;
    terminal_clear();

    int y = draw_header(terminal, model);
    int end_y = draw_footer(terminal, model);

    if (model->overlay == OVERLAY_HELP || model->overlay == OVERLAY_NOTICES)
        draw_overlay(terminal, model, y, end_y);
    else
        draw_table(terminal, model, y, end_y);
    terminal_show();
}

static uint64_t refresh_interval_ns(const struct model *model)
{
    uint64_t end_ns = model->feed->profile->seen_end_ns;

    if (!end_ns && model->status.state == FEED_LIVE)
        return FIRST_INTERVAL_NS;
    return model->status.state == FEED_LOADING || end_ns < REFRESH_INTERVAL_NS
               ? EARLY_INTERVAL_NS
               : REFRESH_INTERVAL_NS;
}

/* Returns whether the screen has changed. */
static bool pull(struct loop *loop)
{
    struct model *model = &loop->model;
    enum feed_state old_state = model->status.state;

    model_pull(model);

    uint64_t now_ns = clock_now_ns();

    /* The rows point into the profile, so they can't outlive its generation. */
    if (now_ns < loop->next_refresh_ns && model->status.state == old_state &&
        !model->status.message && model->generation == model->feed->profile->generation)
        return false;
    model_refresh(model);

    uint64_t cost_ns = clock_now_ns() - now_ns;

    loop->next_refresh_ns = now_ns + MAX(refresh_interval_ns(model), 10 * cost_ns);
    return true;
}

static void take_signal(struct loop *loop)
{
    const struct feed *feed = loop->model.feed;
    enum feed_signal signal = feed->take_signal(feed->context);

    if (signal == FEED_SIGNAL_SUSPEND) {
        terminal_leave();
        feed->suspend(feed->context);
    }
    loop->model.needs_repaint |= signal == FEED_SIGNAL_SUSPEND || signal == FEED_SIGNAL_RESIZE;
    loop->model.is_quitting |= signal == FEED_SIGNAL_QUIT;
}

/* A terminal that has gone away stays readable for ever, and gives no keys. */
static void take_keys(struct loop *loop, short events)
{
    loop->empty_reads++;
    for (int key; !loop->model.is_quitting && (key = terminal_read_key()) != TERMINAL_NO_KEY;) {
        loop->empty_reads = 0;
        actions_handle_key(&loop->model, key);
    }
    if ((events & (POLLHUP | POLLERR | POLLNVAL)) || loop->empty_reads > MAX_EMPTY_READS)
        loop->model.is_quitting = true;
}

static bool wait_and_handle(struct loop *loop)
{
    const struct feed *feed = loop->model.feed;
    bool has_ended = loop->model.status.state == FEED_ENDED;
    struct pollfd fds[] = {
        {.fd = fileno(loop->terminal.keyboard.input), .events = POLLIN},
        {.fd = feed->signal_fd, .events = POLLIN},
        {.fd = has_ended ? -1 : feed->ready_fd, .events = POLLIN},
    };
    bool is_loading = loop->model.status.state == FEED_LOADING;

    clock_poll_until(fds, ARRAY_COUNT(fds),
                     is_loading  ? 0
                     : has_ended ? INT64_MAX
                                 : loop->next_refresh_ns);
    if (fds[1].revents)
        take_signal(loop);
    if (fds[0].revents)
        take_keys(loop, fds[0].revents);

    bool is_due =
        !has_ended && (is_loading || fds[2].revents || clock_now_ns() >= loop->next_refresh_ns);

    return (is_due && pull(loop)) || fds[0].revents || fds[1].revents;
}

bool tui_run(const struct feed *feed, const struct query *query, const struct view *view,
             struct error *error)
{
    struct loop loop = {0};

    if (!terminal_open(&loop.terminal, error))
        return false;
    model_init(&loop.model, feed, query, view);
    for (bool has_changed = pull(&loop); !loop.model.is_quitting;
         has_changed = wait_and_handle(&loop))
        if (has_changed)
            draw(&loop);
    model_free(&loop.model);
    terminal_close(&loop.terminal);
    return true;
}
