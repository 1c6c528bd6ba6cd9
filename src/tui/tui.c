/* The screen's loop: wait for a key, a signal or the next refresh; then draw. */
#include "tui/tui.h"

#include "tui/frame/draw.h"
#include "tui/keys/actions.h"

#define REFRESH_INTERVAL_NS NS_PER_S
#define EARLY_INTERVAL_NS (100 * NS_PER_MS) /* in the first second, or while a file loads */
#define TRENDS_DELAY_NS (60 * NS_PER_MS)    /* longer than a held key takes to repeat */
#define FIRST_INTERVAL_NS (4 * NS_PER_MS)   /* until there is a tick */

struct loop {
    struct terminal terminal;
    struct model model;
    uint64_t next_refresh_ns;
    uint64_t shown_end_ns;
    bool is_starved; /* the last refresh found no new tick, so the next tick is shown at once */
};

bool tui_check(struct error *error)
{
    return terminal_check(error);
}

static void draw(struct loop *loop)
{
    struct terminal *terminal = &loop->terminal;
    struct model *model = &loop->model;

    if (model->needs_repaint)
        terminal_reset(terminal);
    model->needs_repaint = false;
    if (model->width != terminal->width) {
        model->width = terminal->width;
        model_refresh(model);
    }
    model->owes_trends = false;
    terminal_clear(terminal);

    struct pane *pane = model_pane(model);
    int y = draw_tabs(terminal, model, draw_header(terminal, model));

    pane->kind->draw(terminal, model, pane, y,
                     draw_unseen(terminal, model, y, draw_footer(terminal, model)));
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

    const struct profile *profile = model->feed->profile;
    uint64_t now_ns = clock_now_ns();
    bool has_news = profile->seen_end_ns != loop->shown_end_ns;
    bool is_due = now_ns >= loop->next_refresh_ns || (loop->is_starved && has_news);

    /* The rows point into the profile, so they can't outlive its generation. */
    if (!is_due && model->status.state == old_state && !model->status.message &&
        model->generation == profile->generation)
        return false;
    loop->is_starved = !has_news;
    loop->shown_end_ns = profile->seen_end_ns;
    model_refresh(model);

    uint64_t cost_ns = clock_now_ns() - now_ns;

    loop->next_refresh_ns = now_ns + MAX(refresh_interval_ns(model), 10 * cost_ns);
    return true;
}

static void take_signal(struct loop *loop)
{
    const struct feed *feed = loop->model.feed;
    enum signal_meaning signal = signals_take(feed->signals);

    if (signal == SIGNAL_SUSPEND) {
        terminal_leave();
        if (feed->suspend)
            feed->suspend(feed->context);
        else
            signals_suspend();
    }
    loop->model.needs_repaint |= signal == SIGNAL_SUSPEND || signal == SIGNAL_RESIZE;
    loop->model.is_quitting |= signal == SIGNAL_QUIT;
}

static void take_keys(struct loop *loop, short events)
{
    for (int key;
         !loop->model.is_quitting && (key = terminal_read_key(&loop->terminal)) != TERMINAL_NO_KEY;)
        input_handle_key(&loop->model, key, loop->terminal.clicked);
    loop->model.is_quitting |= terminal_is_gone(&loop->terminal, events);
}

static bool wait_and_handle(struct loop *loop)
{
    const struct feed *feed = loop->model.feed;
    bool has_ended = loop->model.status.state == FEED_ENDED;
    struct pollfd fds[] = {
        {.fd = fileno(loop->terminal.keyboard.input), .events = POLLIN},
        {.fd = feed->signals->fd, .events = POLLIN},
        {.fd = has_ended ? -1 : feed->ready_fd, .events = POLLIN},
    };
    bool is_loading = loop->model.status.state == FEED_LOADING;
    bool owes_trends = loop->model.owes_trends;
    uint64_t played_at_ns = loop->model.times.played_at_ns;

    clock_poll_until(fds, ARRAY_COUNT(fds),
                     is_loading     ? 0
                     : owes_trends  ? clock_now_ns() + TRENDS_DELAY_NS
                     : played_at_ns ? played_at_ns + EARLY_INTERVAL_NS
                     : has_ended    ? INT64_MAX
                                    : loop->next_refresh_ns);
    if (played_at_ns) {
        times_play_on(&loop->model.times);
        model_rebuild(&loop->model);
    }
    if (fds[1].revents)
        take_signal(loop);
    loop->model.is_hurried = fds[0].revents != 0;
    if (fds[0].revents)
        take_keys(loop, fds[0].revents);

    bool is_due =
        !has_ended && (is_loading || fds[2].revents || clock_now_ns() >= loop->next_refresh_ns);

    return (is_due && pull(loop)) || owes_trends || played_at_ns || fds[0].revents ||
           fds[1].revents;
}

bool tui_run(const struct feed *feed, const struct query *query, const struct view *view,
             struct error *error)
{
    /* On the stack, it would be more than a profiler of dprof can copy. */
    AUTO_FREE struct loop *loop = memory_zeroed(1, sizeof *loop);
    bool is_open = terminal_open(&loop->terminal, error);

    if (is_open) {
        model_init(&loop->model, feed, query, view);
        loop->model.width = loop->terminal.width;
        for (bool has_changed = pull(loop); !loop->model.is_quitting;
             has_changed = wait_and_handle(loop))
            if (has_changed)
                draw(loop);
        model_free(&loop->model);
        terminal_close(&loop->terminal);
    }
    return is_open;
}
