#include <unistd.h>

#include "base/clock.h"
#include "cli/files/export_file.h"
#include "cli/files/output_file.h"
#include "cli/files/snapshot_source.h"
#include "cli/files/source_file.h"
#include "cli/message.h"
#include "tui/tui.h"

#define PULL_BUDGET_NS (40 * NS_PER_MS) /* so that keys work while a long file loads */

struct replay {
    struct snapshot_source source;
    enum load_status status;
    bool has_caught_up;
    struct error error;
};

static bool is_reading(const struct replay *replay)
{
    return replay->status == LOAD_PROGRESS || replay->status == LOAD_WAIT;
}

/* Reads until the input has no more for now, or the time is up. */
static void read_some(struct replay *replay)
{
    uint64_t deadline_ns = clock_now_ns() + PULL_BUDGET_NS;

    while (is_reading(replay)) {
        replay->status = snapshot_source_step(&replay->source, &replay->error);
        if (replay->status == LOAD_WAIT || clock_now_ns() >= deadline_ns)
            break;
    }
    snapshot_source_add_symbols(&replay->source);
}

static bool check_whole(struct replay *replay)
{
    const struct snapshot_source *source = &replay->source;

    return replay->status != LOAD_FAILED && snapshot_source_check_range(source, &replay->error) &&
           snapshot_source_check(source, &replay->error);
}

static struct feed_status pull(void *context)
{
    struct replay *replay = context;
    bool is_pipe = !replay->source.size_bytes;
    bool was_reading = is_reading(replay);

    read_some(replay);
    /* A live pipe stays live, even when it has more for a moment than can be read at once. */
    replay->has_caught_up |= is_pipe && replay->status == LOAD_WAIT;

    struct feed_status status = {
        .state = !is_reading(replay)     ? FEED_ENDED
                 : replay->has_caught_up ? FEED_LIVE
                                         : FEED_LOADING,
        .loaded_percent = snapshot_source_percent(&replay->source),
        .label = "REPLAY",
        /* The recorder at the other end prints its summary as it ends. */
        .may_have_written = is_pipe && was_reading && !is_reading(replay),
    };

    if (was_reading && !is_reading(replay) && !check_whole(replay))
        status.message = replay->error.message;
    return status;
}

/* The terminal is left alone until data arrives: ssh may be asking for a password on it. */
static bool read_start(struct replay *replay)
{
    for (read_some(replay); is_reading(replay) && !snapshot_load_can_be_shown(&replay->source.load);
         read_some(replay))
        snapshot_source_wait(&replay->source);
    return is_reading(replay) || check_whole(replay);
}

static bool show_screen(struct replay *replay, const struct options *options)
{
    struct signals signals;

    if (!tui_check(&replay->error) ||
        !snapshot_source_open(&replay->source, options, &replay->error) || !read_start(replay) ||
        !signals_open(&signals, 0, &replay->error))
        return false;

    const struct baseline *baseline = snapshot_source_baseline(&replay->source);
    struct feed feed = {.profile = &replay->source.profile,
                        .baseline = baseline,
                        .baseline_name = SNAPSHOT_SOURCE_BASELINE_NAME,
                        .context = replay,
                        .pull = pull,
                        .ready_fd = replay->source.fd,
                        .signals = &signals,
                        .save = baseline ? NULL : output_file_save,
                        .export = export_file_from_screen,
                        .read_source = source_file_read,
                        .source_folders = &options->source_folders};
    bool has_run = tui_run(&feed, &replay->source.options->query, options->view, &replay->error);

    signals_close(&signals);
    return has_run && replay->status != LOAD_FAILED;
}

static int run(const struct options *options)
{
    struct replay replay = {.status = LOAD_PROGRESS};

    if (!isatty(STDOUT_FILENO))
        return command_report.run(options);

    int status = show_screen(&replay, options) ? STATUS_SUCCESS : message_fail(&replay.error);

    snapshot_source_free(&replay.source);
    return status;
}

const struct command command_replay = {
    .name = "replay",
    .usage = "FILE|- [OPTION...]",
    .summary = "Open a snapshot, or a live pipe, in the screens of `dprof top`",
    .takes = TAKES_SYMBOLS | TAKES_MEMORY | TAKES_RANGE | TAKES_QUERY | TAKES_VIEW | TAKES_SCREEN,
    .run = run,
};
