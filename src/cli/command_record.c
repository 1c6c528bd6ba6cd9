#include <unistd.h>

#include "cli/live.h"
#include "cli/message.h"

static int run(const struct options *options)
{
    bool is_piped = options->output && !strcmp(options->output, "-");
    struct live_config config = {.writes_file = true,
                                 .is_tally = true,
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

const struct command command_record = {
    .name = "record",
    .usage = "[-o FILE|-] [OPTION...] (-p PID[,PID...] | -- COMMAND [ARG...])",
    .summary = "Write a snapshot, by default to NAME-PID-DATE.dprof",
    .takes = TAKES_TARGET | TAKES_OUTPUT | TAKES_SYMBOLS | TAKES_MEMORY,
    .run = run,
};
