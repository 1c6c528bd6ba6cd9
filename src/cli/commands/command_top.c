#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/os/io.h"
#include "cli/files/export_file.h"
#include "cli/files/source_file.h"
#include "cli/live/live.h"
#include "cli/live/pick_process.h"
#include "cli/message.h"
#include "cli/print_report.h"
#include "tui/tui.h"

#define REPORT_DURATION_NS (5 * NS_PER_S)
#define END_PATIENCE_NS (2 * NS_PER_S)
#define END_POLL_US 10000
#define SHOWN_OUTPUT_BYTES ((off_t)128 * 1024)

struct top {
    struct live live;
    char *command_output_path; /* NULL unless a command runs under the screen */
    int command_output_fd;
    bool is_paused;
    bool has_told_of_failure;
    bool has_ended_command;
};

static struct feed_status pull(void *context)
{
    struct top *top = context;
    struct live *live = &top->live;

    live_pull(live);

    bool has_exited = live->profile.session.typed.has_exited;
    struct feed_status status = {.state = live->has_ended ? FEED_ENDED : FEED_LIVE,
                                 .label = has_exited ? "EXITED" : "ENDED",
                                 .is_paused = top->is_paused && !live->has_ended};

    if (live->sink.has_failed && !top->has_told_of_failure) {
        status.message = live->sink.error.message;
        top->has_told_of_failure = true;
    }
    return status;
}

static void suspend(void *context)
{
    live_suspend(&((struct top *)context)->live);
}

static void set_paused(void *context, bool is_paused)
{
    struct top *top = context;

    top->is_paused = is_paused;
    collector_set_paused(top->live.collector, is_paused);
}

static void scan(void *context)
{
    collector_scan(((struct top *)context)->live.collector);
}

static void toggle_hooks(void *context)
{
    collector_toggle_hooks(((struct top *)context)->live.collector);
}

static unsigned mark(void *context)
{
    return collector_mark(((struct top *)context)->live.collector);
}

static void read_output(void *context, byte_vec *output)
{
    const struct top *top = context;
    struct stat status = {0};

    fstat(top->command_output_fd, &status);
    vec_resize(output, (size_t)MIN(status.st_size, SHOWN_OUTPUT_BYTES));
    if (!io_read_at(top->command_output_fd, output->items, output->count,
                    (uint64_t)status.st_size - output->count))
        output->count = 0;
}

/* The collector reads the last of its CPU time from the zombie. */
static bool is_command_running(void *context)
{
    struct live *live = &((struct top *)context)->live;

    return !live->has_ended || !launch_reap(&live->launch);
}

static void end_command(void *context)
{
    struct top *top = context;

    live_end_command(&top->live);
    top->has_ended_command = true;
}

static int open_command_output(struct top *top, struct error *error)
{
    const char *folder = getenv("TMPDIR");

    top->command_output_path =
        memory_format("%s/dprof-output-XXXXXX", folder && *folder ? folder : "/tmp");

    int fd = mkostemp(top->command_output_path, O_CLOEXEC | O_APPEND);

    if (fd < 0)
        error_format(error,
                     "can't make a file for the command's output: %s; set TMPDIR to a folder that "
                     "you can write",
                     strerror(errno));
    return fd;
}

static void report_on_command(struct top *top, const char *name)
{
    struct launch *launch = &top->live.launch;
    uint64_t patience_ns = clock_now_ns() + (top->has_ended_command ? END_PATIENCE_NS : 0);
    struct stat status;

    while (!launch_reap(launch) && clock_now_ns() < patience_ns)
        usleep(END_POLL_US);

    bool is_left = launch->pid != 0;

    if (is_left)
        message_print("%s %s as process %d", name,
                      top->has_ended_command ? "was sent SIGTERM, but still runs"
                                             : "is left running",
                      launch->pid);
    else if (!top->has_ended_command && launch->status)
        message_print("%s exited with status %d", name, launch->status);
    if (is_left || (stat(top->command_output_path, &status) == 0 && status.st_size))
        message_print("its output is in %s", top->command_output_path);
    else
        unlink(top->command_output_path);
}

static int show_screen(struct top *top, const struct options *options)
{
    struct live *live = &top->live;
    struct feed feed = {.profile = &live->profile,
                        .context = top,
                        .pull = pull,
                        .ready_fd = live->queue.urgent_fd,
                        .signals = &live->signals,
                        .suspend = suspend,
                        .save = output_file_save,
                        .export = export_file_from_screen,
                        .read_source = source_file_read,
                        .source_folders = &options->source_folders,
                        .set_paused = set_paused,
                        .toggle_hooks = toggle_hooks,
                        .scan = scan,
                        .mark = mark,
                        .read_output = options->launched ? read_output : NULL,
                        .is_command_running = options->launched ? is_command_running : NULL,
                        .end_command = end_command};
    struct error error;
    int status = tui_run(&feed, &options->query, options->view, &error) ? STATUS_SUCCESS
                                                                        : message_fail(&error);

    collector_stop(live->collector);
    /* Symbols that are still being read matter only to a file. */
    if (!options->output)
        collector_stop(live->collector);
    live_wait(live, options->output != NULL);
    live_finish_file(live);
    if (options->launched)
        report_on_command(top, options->launched[0]);
    return live->has_failed ? STATUS_FAILURE : status;
}

static int print_when_done(struct live *live, const struct options *options)
{
    live_wait(live, false);
    message_print_notices(&live->profile.session, &live->printed_notices);
    live_finish_file(live);

    int status = print_report(&live->profile, NULL, options);
    int command_status = live_wait_for_command(live);

    if (options->launched && command_status && !live->launch.pid)
        message_print("%s exited with status %d", options->launched[0], command_status);
    return live->has_failed ? STATUS_FAILURE : status;
}

static int start(struct top *top, const struct options *options, bool has_screen)
{
    struct live_config config = {
        .writes_file = options->output != NULL,
        .duration_ns = options->duration_ns,
        .command_fds = {open("/dev/null", O_RDONLY | O_CLOEXEC), STDERR_FILENO, -1},
        .command_has_own_session = has_screen};
    bool has_output_file = has_screen && options->launched;
    struct error error;
    int status;

    if (!has_screen && !options->launched && !options->duration_ns)
        config.duration_ns = REPORT_DURATION_NS;
    if (has_output_file)
        config.command_fds[1] = config.command_fds[2] = open_command_output(top, &error);
    status =
        config.command_fds[1] < 0 ? message_fail(&error) : live_start(&top->live, options, &config);
    if (status && has_output_file && config.command_fds[2] >= 0)
        unlink(top->command_output_path);
    io_close(&config.command_fds[0]);
    top->command_output_fd = config.command_fds[2];
    return status;
}

static int watch(const struct options *options, bool has_screen)
{
    struct top top = {.is_paused = options->starts_paused};
    int status = start(&top, options, has_screen);

    if (!status) {
        status = has_screen ? show_screen(&top, options) : print_when_done(&top.live, options);
        live_free(&top.live);
    }
    io_close(&top.command_output_fd);
    free(top.command_output_path);
    return status;
}

static bool check_options(const struct options *options, struct error *error)
{
    if (options->output && !strcmp(options->output, "-"))
        return error_set(error,
                         "`dprof top` needs standard output itself; use `dprof record -o -`");
    if (options->starts_paused && !isatty(STDOUT_FILENO))
        return error_set(error, "--paused needs a terminal, where the key p starts collection");
    return options->view->is_about_all || options->view->spare_metric ||
           options_check_collected(options, options->query.metric, error);
}

static int run(const struct options *options)
{
    bool has_screen = isatty(STDOUT_FILENO);
    struct options picked = *options;
    struct error error;
    pid_t pid;

    if (has_screen && !tui_check(&error))
        return message_fail(&error);
    if (options->launched || options->pids.count)
        return watch(options, has_screen);
    if (!pick_process(&pid, &error))
        return message_fail(&error);
    picked.pids = (pid_vec){&pid, 1, 1};
    return pid ? watch(&picked, has_screen) : STATUS_SUCCESS;
}

const struct command command_top = {
    .name = "top",
    .usage = "[-o FILE] [OPTION...] [-p PID[,PID...] | -- COMMAND [ARG...]]",
    .summary = "Watch live where time goes; without a terminal, print a report",
    .takes = TAKES_TARGET | TAKES_OUTPUT | TAKES_SYMBOLS | TAKES_MEMORY | TAKES_QUERY | TAKES_VIEW |
             TAKES_SCREEN | TAKES_PAUSE,
    .check = check_options,
    .run = run,
};
