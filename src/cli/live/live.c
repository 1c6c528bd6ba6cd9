#include "cli/live/live.h"

#include <errno.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/os/io.h"
#include "base/os/thread.h"
#include "cli/message.h"
#include "query/resources/overview.h"

enum {
    STATS_CAP_BYTES = 2 << 20,
};

#define STATUS_INTERVAL_NS (500 * NS_PER_MS)
#define QUIET_INTERVAL_NS NS_PER_S
#define WRITE_GRACE_NS NS_PER_S
#define COMMAND_GRACE_NS (300 * NS_PER_MS)

/* Hooks that are first asked for on the screen collect everything. */
static char *const *offer_hooks(struct live *live)
{
    const struct options *options = live->options;
    uint64_t wanted = options->collected & COLLECTED_BY_HOOKS;
    struct hook_config config = {.flags = (wanted ? wanted : COLLECTED_BY_HOOKS) |
                                          (options->is_exact ? HOOK_IS_EXACT : 0) |
                                          (options->scans ? HOOK_WAITS_AT_EXIT : 0),
                                 .pool_bytes = options->buffer_bytes};

    hook_host_init(&live->hooks, &config);
    if (!wanted || !options->launched)
        return environ;

    char *const *environment =
        hook_host_open_for(&live->hooks, options->launched, &live->lack_of_hooks);

    return environment ? environment : environ;
}

static bool prepare_command(struct live *live, const struct live_config *config,
                            struct error *error)
{
    struct launch_config launch = {.arguments = live->options->launched,
                                   .environment = offer_hooks(live),
                                   .has_own_session = config->command_has_own_session,
                                   .restore = signals_restore,
                                   .context = &live->signals,
                                   .tracer = &live->tracer};

    memcpy(launch.fds, config->command_fds, sizeof launch.fds);
    return !launch.arguments || launch_prepare(&live->launch, &launch, error);
}

/* It is forked while dprof is small and has one thread, whether or not it will be needed. */
static bool start_tracer(struct live *live, struct error *error)
{
    return live->tracer.pid || tracer_start(&live->tracer) ||
           thread_explain_failure("a process", errno, error);
}

static bool create_collector(struct live *live, const struct live_config *config,
                             struct error *error)
{
    const struct options *options = live->options;
    struct collector_config collector = {
        .sampler = {.backend = options->backend,
                    .frequency_hz = options->frequency_hz,
                    .tracer = &live->tracer,
                    .pids = options->launched ? &live->launch.pid : options->pids.items,
                    .pid_count = options->launched ? 1 : options->pids.count,
                    .samples_waits = options->collected & COLLECTED_WALL,
                    .traces_calls = options->collected & COLLECTED_SYSCALLS,
                    .is_launched = options->launched != NULL},
        .command = options->launched,
        .hooks = &live->hooks,
        .wants_hooks = options->collected & COLLECTED_BY_HOOKS,
        .lack_of_hooks = live->lack_of_hooks.message[0] ? live->lack_of_hooks.message : NULL,
        .duration_ns = config->duration_ns,
        .is_watched = config->command_has_own_session,
        .starts_paused = options->starts_paused,
        .scans_at_end = options->scans,
        .symbol_places = options->symbol_places.items,
        .symbol_place_count = options->symbol_places.count,
    };

    live->collector = collector_create(&collector, error);
    return live->collector != NULL;
}

/* Opening a FIFO waits for its reader, so this comes while signals can still end dprof. */
static bool open_named_file(struct live *live, struct error *error)
{
    struct output_file *file = &live->sink.file;

    return !live->options->output ||
           (output_file_open(file, live->options->output, S_IRUSR | S_IWUSR, error) &&
            (!isatty(file->fd) ||
             error_set(error,
                       "a snapshot is binary, and %s is a terminal; pipe it into `dprof replay -`, "
                       "and leave out ssh's -t",
                       output_file_is_standard(file) ? "standard output" : file->path)));
}

static bool open_default_file(struct live *live, struct error *error)
{
    return live->options->output ||
           output_file_open_default(&live->sink.file, collector_session(live->collector), error);
}

static bool release_command(struct live *live, struct error *error)
{
    if (!launch_release(&live->launch, live->options->launched[0], error))
        return false;
    collector_note_launch(live->collector, live->launch.environment);
    return true;
}

static bool start_threads(struct live *live, bool writes_file, struct error *error)
{
    struct tick_queue *queues[] = {&live->queue, &live->sink.queue};

    if (writes_file && !file_sink_start(&live->sink, error))
        return false;
    if (collector_start(live->collector, queues, writes_file ? 2 : 1, error))
        return true;
    if (writes_file)
        tick_queue_close(&live->sink.queue);
    return false;
}

int live_start(struct live *live, const struct options *options, const struct live_config *config)
{
    int status = STATUS_FAILURE;
    struct error error;

    *live = (struct live){.options = options, .signals.fd = -1};
    profile_init(&live->profile,
                 config->is_stats_only ? STATS_CAP_BYTES : options->max_memory_bytes,
                 TIME_RANGE_ALL);
    live->profile.is_stats_only = config->is_stats_only;
    tick_reader_init(&live->reader, &live->profile);
    tick_queue_init(&live->queue);

    /* Whatever can be refused comes before the command's first instruction. */
    if ((!config->writes_file || open_named_file(live, &error)) &&
        signals_open(&live->signals, config->save_signal, &error) &&
        prepare_command(live, config, &error) && start_tracer(live, &error) &&
        create_collector(live, config, &error) &&
        (!config->writes_file || open_default_file(live, &error))) {
        /* A status line would overwrite the command's own output, so there is only this. */
        if (options->launched && config->is_stats_only && message_has_status_line() &&
            !output_file_is_standard(&live->sink.file))
            message_print("recording to %s; Ctrl-C ends it", live->sink.file.path);
        if (options->launched && !release_command(live, &error))
            status = live->launch.status;
        else if (start_threads(live, config->writes_file, &error))
            return STATUS_SUCCESS;
    }
    message_fail(&error);
    launch_cancel(&live->launch);
    file_sink_stop(&live->sink);
    output_file_undo(&live->sink.file);
    live_free(live);
    return status;
}

/* Its descendants may be waiting for it to be gone. The collector may be using the tracer. */
static void reap_early(struct live *live)
{
    if (!live->launch.pid || !collector_has_outlived_command(live->collector))
        return;
    collector_hold(live->collector);
    launch_reap(&live->launch);
    collector_release(live->collector);
}

void live_pull(struct live *live)
{
    struct error error;

    if (live->has_ended)
        return;
    /* The command's end also makes the queue urgent. */
    if (live->launch.pid)
        io_event_clear(live->queue.urgent_fd);
    live->has_ended = !tick_queue_take(&live->queue, &live->records);
    reap_early(live);
    if (!live->has_failed &&
        !tick_reader_apply(&live->reader, live->records.items, live->records.count, &error)) {
        error_format(&error, "collection stopped on a fault in dprof: %s", error.message);
        session_add_warning(&live->profile.session, error.message);
        live->has_failed = true;
        collector_stop(live->collector);
    }
}

/* The command leads a process group, which a daemon will have left. */
void live_end_command(struct live *live)
{
    if (live->launch.pid)
        kill(-live->launch.pid, SIGTERM);
    collector_signal_others(live->collector, live->launch.pid, SIGTERM);
}

void live_suspend(struct live *live)
{
    collector_hold(live->collector);
    signals_suspend();
    collector_release(live->collector);
}

/* A signal from the terminal has reached the command too. One that was sent to dprof alone is
 * passed on, as whoever started the two would expect. Returns whether it asks dprof to quit. */
static bool take_signal(struct live *live)
{
    enum signal_meaning signal = signals_take(&live->signals);

    if (signal == SIGNAL_SUSPEND)
        live_suspend(live);
    live->is_asked_to_save |= signal == SIGNAL_SAVE;
    if (signal != SIGNAL_QUIT)
        return false;
    if (live->launch.pid && live->signals.was_from_kill) {
        kill(live->launch.pid, live->signals.last_number);
        live->passed_signals++;
    }
    return true;
}

static void show_status(const struct live *live)
{
    struct overview overview = overview_measure(&live->profile, TIME_RANGE_ALL);
    AUTO_FREE char *flaws = overview_describe_flaws(&overview);

    if (session_get(&live->profile.session, "ended_by")[0])
        message_show_status("dprof: reading the last symbols; Ctrl-C skips that");
    else
        message_show_status("dprof: recording %s, %s, %s%s%s; Ctrl-C ends it",
                            units_format_clock(live->profile.seen_end_ns).text,
                            units_format_counted(overview.samples, "sample").text,
                            units_format(UNIT_BYTES, (int64_t)live->sink.written_bytes).text,
                            *flaws ? ", " : "", flaws);
}

void live_step(struct live *live, uint64_t patience_ns)
{
    bool watches_sink =
        live->sink.has_thread && live->profile.is_stats_only && !live->has_seen_sink_end;
    struct pollfd fds[] = {{.fd = live->queue.urgent_fd, .events = POLLIN},
                           {.fd = live->signals.fd, .events = POLLIN},
                           {.fd = watches_sink ? live->sink.done_fd : -1, .events = POLLIN}};

    clock_poll_until(fds, ARRAY_COUNT(fds), clock_now_ns() + patience_ns);
    if ((fds[1].revents && take_signal(live)) || fds[2].revents)
        collector_stop(live->collector);
    live->has_seen_sink_end |= fds[2].revents != 0;
    live_pull(live);
}

/* The notices say why dprof is still there. A pipe's reader may be using this very terminal. */
static void tell_of_survivors(struct live *live)
{
    if (collector_has_outlived_command(live->collector) &&
        !(live->sink.has_thread && output_file_is_standard(&live->sink.file)))
        message_print_notices(&live->profile.session, &live->printed_notices);
}

void live_wait(struct live *live, bool shows_status)
{
    shows_status = shows_status && message_has_status_line();
    while (!live->has_ended) {
        live_step(live, shows_status ? STATUS_INTERVAL_NS : QUIET_INTERVAL_NS);
        if (shows_status && live->profile.seen_end_ns)
            show_status(live);
        if (!shows_status)
            tell_of_survivors(live);
    }
    if (shows_status && live->profile.seen_end_ns)
        message_clear_status();
    tell_of_survivors(live);
}

static void summarize_file(const struct live *live)
{
    const struct output_file *file = &live->sink.file;
    struct overview overview = overview_measure(&live->profile, TIME_RANGE_ALL);
    AUTO_FREE char *flaws = overview_describe_flaws(&overview);
    AUTO_FREE char *quoted = message_quote(file->path);

    message_print("recorded %s in %s%s%s; wrote %s to %s",
                  units_format_counted(overview.samples, "sample").text,
                  units_format(UNIT_NS, (int64_t)live->profile.seen_end_ns).text,
                  *flaws ? ", " : "", flaws,
                  units_format(UNIT_BYTES, (int64_t)live->sink.written_bytes).text,
                  output_file_is_standard(file) ? "standard output" : file->path);
    if (!output_file_is_standard(file))
        message_print("open it with: dprof replay %s", quoted);
}

void live_finish_file(struct live *live)
{
    struct pollfd fds[] = {{.fd = live->sink.done_fd, .events = POLLIN},
                           {.fd = live->signals.fd, .events = POLLIN}};

    if (!live->sink.has_thread)
        return;
    while (clock_poll_until(fds, ARRAY_COUNT(fds), INT64_MAX) && !fds[0].revents) {
        /* A write to a stalled pipe can't be taken back, so only an exit ends it. */
        if (take_signal(live) && !clock_poll_until(fds, 1, clock_now_ns() + WRITE_GRACE_NS)) {
            message_print("gave up waiting for the reader of %s; what it got so far can be opened",
                          live->sink.file.path);
            _exit(STATUS_FAILURE);
        }
    }
    file_sink_stop(&live->sink);
    output_file_mention_kept(&live->sink.file);
    live->has_failed |= live->sink.has_failed && !live->sink.has_lost_reader;
    if (live->sink.has_lost_reader)
        message_print("the recording ended, because its reader closed the pipe");
    else if (live->sink.has_failed)
        message_print("%s; the recording stopped there, and %s", live->sink.error.message,
                      live->sink.written_bytes ? "what was written before can be opened"
                                               : "nothing was saved");
    else
        summarize_file(live);
}

int live_wait_for_command(struct live *live)
{
    uint64_t tell_ns = clock_now_ns() + COMMAND_GRACE_NS;
    struct signalfd_siginfo ignored;
    sigset_t child_signal;

    if (!live->options->launched)
        return STATUS_SUCCESS;
    sigemptyset(&child_signal);
    sigaddset(&child_signal, SIGCHLD);

    struct pollfd fds[] = {{.fd = signalfd(-1, &child_signal, SFD_CLOEXEC), .events = POLLIN},
                           {.fd = live->signals.fd, .events = POLLIN}};

    while (!launch_reap(&live->launch) && live->passed_signals < 2) {
        if (!clock_poll_until(fds, ARRAY_COUNT(fds),
                              tell_ns ? tell_ns : clock_now_ns() + NS_PER_S) &&
            tell_ns) {
            message_print("waiting for %s (%d) to end", live->options->launched[0],
                          live->launch.pid);
            tell_ns = 0;
        }
        if (fds[0].revents && read(fds[0].fd, &ignored, sizeof ignored) < 0)
            io_close(&fds[0].fd);
        if (fds[1].revents)
            take_signal(live);
    }
    io_close(&fds[0].fd);
    if (!live->launch.pid)
        return live->launch.status;
    message_print("%s (%d) is left running", live->options->launched[0], live->launch.pid);
    return LAUNCH_SIGNAL_BASE + live->signals.last_number;
}

void live_free(struct live *live)
{
    collector_destroy(live->collector);
    tracer_free(&live->tracer);
    hook_host_free(&live->hooks);
    file_sink_stop(&live->sink);
    output_file_free(&live->sink.file);
    tick_queue_free(&live->queue);
    tick_reader_free(&live->reader);
    profile_free(&live->profile);
    vec_free(&live->records);
    signals_close(&live->signals);
}
