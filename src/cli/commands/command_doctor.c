#include <sys/resource.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/text.h"
#include "cli/message.h"
#include "cli/options.h"
#include "doctor/doctor.h"

static void report(void *context, enum verdict verdict, const char *subject, const char *text)
{
    static const char *const words[] = {
        [VERDICT_WORKS] = "works", [VERDICT_LIMITED] = "limited", [VERDICT_FAILS] = "fails"};
    AUTO_FREE char *escaped = text_escape(text, TEXT_TERMINAL);

    (void)context;
    printf("  %-8s %-14s %s\n", words[verdict], subject, escaped);
}

static bool check_process(const struct doctor_sink *sink, pid_t pid)
{
    struct task_stat stat = {0};

    procfs_read_stat(pid, pid, &stat);
    printf("\nProcess %d%s", pid, *stat.name ? ", " : "");
    text_write(stdout, stat.name);
    putchar('\n');
    return doctor_process(sink, pid);
}

static void check_kernel(const struct doctor_sink *sink, const char *release)
{
    static const char *const lacks[][2] = {
        {"5.6", "a container's debug files and JIT maps aren't found behind symbolic links"},
        {"5.9", "sleeping hooks don't wake under a seccomp filter"},
        {"5.13", "an attach can't see restartable sequences; use `dprof run` for code with those"},
        {"5.19", "io_uring is seen only through liburing"},
        {"6.0", "samples that are lost just before the end go uncounted"},
        {"6.12", "brief states are seen less evenly on a core that dprof shares with the target"},
    };

    for (size_t i = 0; i < ARRAY_COUNT(lacks); i++)
        if (strverscmp(release, lacks[i][0]) < 0)
            doctor_report(sink, VERDICT_LIMITED, "kernel", "before Linux %s, %s", lacks[i][0],
                          lacks[i][1]);
}

static int run(const struct options *options)
{
    struct doctor_sink sink = {.report = report};
    struct utsname system = {0};
    struct rlimit limit = {0};

    getrlimit(RLIMIT_NOFILE, &limit);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
    uname(&system);
    printf("This machine, Linux %s, as %s\n", system.release,
           geteuid() ? "an ordinary user" : "root");

    bool works = doctor_machine(&sink);

    check_kernel(&sink, system.release);
    for (size_t i = 0; i < options->pids.count; i++)
        works &= check_process(&sink, options->pids.items[i]);
    printf("\ndprof %s profile %s.\n", works ? "can" : "can't",
           options->pids.count > 1 ? "all of these"
           : options->pids.count   ? "this process"
                                   : "programs here");

    int status = message_finish_output();

    return works ? status : STATUS_FAILURE;
}

const struct command command_doctor = {
    .name = "doctor",
    .usage = "[-p PID[,PID...]]",
    .summary = "Say what works here and for a process, what doesn't, and the fix",
    .takes = TAKES_PID,
    .run = run,
};
