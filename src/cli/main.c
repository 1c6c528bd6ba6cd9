#include <fcntl.h>
#include <locale.h>
#include <malloc.h>
#include <sys/resource.h>
#include <unistd.h>

#include "cli/message.h"
#include "cli/options.h"

static const struct command *const commands[] = {
    &command_top,       &command_record, &command_replay, &command_report,
    &command_export,    &command_diff,   &command_merge,  &command_info,
    &command_symbolize, &command_run,    &command_doctor};

static void write_usage(FILE *out)
{
    fputs("Usage: dprof COMMAND [OPTION...]\n\nA live profiler for Linux. Start with `dprof top -p "
          "PID`.\n\n",
          out);
    for (size_t i = 0; i < ARRAY_COUNT(commands); i++)
        fprintf(out, "  %-10s %s\n", commands[i]->name, commands[i]->summary);
    fputs("\n`dprof COMMAND --help` lists a command's options, and `man dprof` explains them.\n",
          out);
}

static const struct command *find_command(const char *name)
{
    for (size_t i = 0; i < ARRAY_COUNT(commands); i++)
        if (!strcmp(commands[i]->name, name))
            return commands[i];
    return NULL;
}

static int run_command(const struct command *command, int count, char **arguments)
{
    struct options options;
    struct error error;
    int status = STATUS_USAGE;

    if (!options_parse(&options, command, count, arguments, &error)) {
        message_print("%s (see `dprof %s --help`)", error.message, command->name);
    } else if (options.wants_help) {
        options_write_help(stdout, command);
        status = message_finish_output();
    } else if (command->check && !command->check(&options, &error)) {
        message_fail(&error);
    } else {
        status = command->run(&options);
    }
    options_free(&options);
    return status;
}

static int complete(int count, char **words)
{
    for (size_t i = 0; i < ARRAY_COUNT(commands); i++) {
        if (!count)
            puts(commands[i]->name);
        else if (count > 1 && !strcmp(words[0], commands[i]->name))
            options_write_completions(stdout, commands[i], words[1]);
    }
    return message_finish_output();
}

/* If one of the first three descriptors is closed, a snapshot could get its number, and with it
 * dprof's messages. A launched command finds it closed again. */
static void reserve_standard_fds(void)
{
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDONLY | O_CLOEXEC) < 0)
            return;
}

/* glibc reserves 64 MiB of addresses for each thread's own heap. */
static void fit_address_limit(void)
{
    struct rlimit limit;

    if (getrlimit(RLIMIT_AS, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY)
        mallopt(M_ARENA_MAX, 1);
}

int main(int count, char **arguments)
{
    const char *first = count > 1 ? arguments[1] : "";
    const struct command *command = find_command(first);

    reserve_standard_fds();
    fit_address_limit();
    setlocale(LC_CTYPE, "");
    if (command)
        return run_command(command, count - 1, arguments + 1);
    if (count == 1 && isatty(STDIN_FILENO) && isatty(STDOUT_FILENO))
        return run_command(&command_top, count, arguments);
    if (!strcmp(first, "--complete"))
        return complete(count - 2, arguments + 2);
    if (!strcmp(first, "--version") || !strcmp(first, "-V")) {
        puts(PACKAGE_STRING);
        return message_finish_output();
    }
    if (!strcmp(first, "--help") || !strcmp(first, "-h") || !strcmp(first, "help")) {
        command = count > 2 ? find_command(arguments[2]) : NULL;
        if (command)
            options_write_help(stdout, command);
        else
            write_usage(stdout);
        return message_finish_output();
    }
    if (count > 1)
        message_print("there is no command '%s'; %s", first,
                      first[0] == '-' ? "did you mean `dprof top ...`?"
                                      : "`dprof --help` lists them");
    else
        write_usage(stderr);
    return STATUS_USAGE;
}
