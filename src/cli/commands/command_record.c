#include <malloc.h>
#include <unistd.h>

#include "cli/live/flight_recorder.h"
#include "cli/live/live.h"
#include "cli/message.h"

enum {
    MIN_MAPPED_BYTES = 128 << 10,
};

static int record(const struct options *options)
{
    bool is_piped = options->output && !strcmp(options->output, "-");
    struct live_config config = {.writes_file = true,
                                 .is_stats_only = true,
                                 .duration_ns = options->duration_ns,
                                 .command_fds = {-1, is_piped ? STDERR_FILENO : -1, -1}};
    struct live live;
    int status = live_start(&live, options, &config);

    if (status)
        return status;
    /* From here on only the sink holds the pipe, so its reader sees the end when the file ends. */
    if (is_piped)
        dup2(STDERR_FILENO, STDOUT_FILENO);
    /* The pipe's reader, or the command, may be using this very terminal. */
    live_wait(&live, !is_piped && !options->launched);
    message_print_notices(&live.profile.session, &live.printed_notices);
    live_finish_file(&live);
    status = live_wait_for_command(&live);
    if (!status && live.has_failed)
        status = STATUS_FAILURE;
    live_free(&live);
    return status;
}

static bool check_options(const struct options *options, struct error *error)
{
    bool has_window = options->keep_ns || options->rotate_ns;

    if (options->keep_ns && options->rotate_ns)
        return error_set(error, "give either --keep or --rotate, not both");
    if (options->triggers.count && !options->keep_ns)
        return error_set(error, "--when needs --keep, which says how much to write");
    if (options->max_files && !has_window)
        return error_set(error, "--max-files needs --keep or --rotate");
    if (has_window && options->output && !strcmp(options->output, "-"))
        return error_set(
            error, "that writes several files; give -o a folder, or the start of their names");
    for (size_t i = 0; i < options->triggers.count; i++)
        if (!options_check_collected(options, options->triggers.items[i].metric, error))
            return error_set(error, "--when: %s", error->message);
    return true;
}

static int run(const struct options *options)
{

    /* Catalogs come and go all the time. glibc would move them to its heap, and keep the gaps. */
    mallopt(M_MMAP_THRESHOLD, MIN_MAPPED_BYTES);
    return options->keep_ns || options->rotate_ns ? flight_recorder_run(options) : record(options);
}

const struct command command_record = {
    .name = "record",
    .usage = "[-o FILE|-] [OPTION...] (-p PID[,PID...] | -- COMMAND [ARG...])",
    .summary = "Write a snapshot, by default to NAME-PID-DATE.dprof",
    .takes = TAKES_TARGET | TAKES_OUTPUT | TAKES_SYMBOLS | TAKES_MEMORY | TAKES_WINDOW,
    .check = check_options,
    .run = run,
};
