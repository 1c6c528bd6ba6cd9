/* sandbox WAY MODE [COMMAND...]: confines itself, in that way, with a filter that kills it for any
 * call that it doesn't need itself. It then works in that mode, and says "done". */
#include "../sites.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "arch/raw_call.h"

enum {
    MAX_STEPS = 128,
    THREADS = 12,
};

#ifdef __x86_64__
#define OWN_CALLS SYS_mmap, SYS_newfstatat, SYS_arch_prctl, SYS_clock_nanosleep, SYS_wait4
#else
#define OWN_CALLS                                                                                  \
    SYS_mmap2, SYS_statx, SYS_set_thread_area, SYS_clock_nanosleep, SYS_clock_nanosleep_time64,    \
        SYS_wait4, SYS_futex_time64, SYS_ugetrlimit
#endif

static const int needed[] = {OWN_CALLS,           SYS_read,           SYS_write,        SYS_brk,
                             SYS_munmap,          SYS_mprotect,       SYS_madvise,      SYS_exit,
                             SYS_exit_group,      SYS_futex,          SYS_clone,        SYS_clone3,
                             SYS_vfork,           SYS_rt_sigprocmask, SYS_rt_sigaction, SYS_rseq,
                             SYS_set_robust_list, SYS_getrandom,      SYS_openat,       SYS_close,
                             SYS_pipe2,           SYS_execve,         SYS_access,       SYS_pread64,
                             SYS_prlimit64,       SYS_set_tid_address};

static volatile int is_over;

static void install(const char *way)
{
    struct sock_filter steps[MAX_STEPS] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr))};
    struct sock_fprog program = {1, steps};
    /* The harmless one forbids only what nobody here needs. */
    int is_harmless = !strcmp(way, "harmless");

    for (size_t i = 0; i < (is_harmless ? 1 : COUNT_OF(needed)); i++) {
        steps[program.len++] = (struct sock_filter)BPF_JUMP(
            BPF_JMP | BPF_JEQ | BPF_K, is_harmless ? SYS_reboot : needed[i], 0, 1);
        steps[program.len++] = (struct sock_filter)BPF_STMT(
            BPF_RET | BPF_K, is_harmless ? SECCOMP_RET_KILL_PROCESS : SECCOMP_RET_ALLOW);
    }
    steps[program.len++] = (struct sock_filter)BPF_STMT(
        BPF_RET | BPF_K, is_harmless ? SECCOMP_RET_ALLOW : SECCOMP_RET_KILL_PROCESS);
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    if (!strcmp(way, "raw"))
        CHECK(RAW_CALL(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, (long)&program) == 0);
    else if (!strcmp(way, "all-threads"))
        CHECK(!syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &program));
    else
        CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0);
}

SITE void *site_confined(void *unused)
{
    LEAK(99);
    return unused;
}

static void open_pipe(void)
{
    int ends[2];
    char byte;

    CHECK(pipe2(ends, 0) == 0);
    CHECK(write(ends[1], "x", 1) == 1);
    CHECK(read(ends[0], &byte, 1) == 1);
    CHECK(close(ends[0]) == 0);
    CHECK(close(ends[1]) == 0);
}

static void run_malloc(char **unused)
{
    void **list = NULL;

    for (int i = 0; i < 200000; i++) {
        void **block = used(malloc(1000));

        *block = list;
        list = block;
    }
    for (void **next; list; list = next) {
        next = *list;
        free(list);
    }
    site_confined(unused);
}

static void run_io(char **unused)
{
    for (int i = 0; i < 20000; i++) {
        open_pipe();
        CHECK(close(open("/dev/null", O_RDONLY)) == 0);
    }
    site_confined(unused);
}

/* It outlasts the recording. */
static void run_long(char **unused)
{
    site_confined(unused);
    for (int i = 0; i < 80; i++) {
        churn(1);
        usleep(10000);
    }
}

static void refuse_call(int number)
{
    _exit(number);
}

/* It traps every call that doesn't come from near libc's code, as Wine does. */
static void trap_foreign_calls(void)
{
    Dl_info libc;

    signal(SIGSYS, refuse_call);
    CHECK(dladdr(stdout, &libc));
    CHECK(prctl(PR_SET_SYSCALL_USER_DISPATCH, PR_SYS_DISPATCH_ON, libc.dli_fbase,
                (char *)stdout - (char *)libc.dli_fbase, NULL) == 0);
}

static void run_thread(char **unused)
{
    (void)unused;
    run_threads(THREADS, site_confined);
}

static void run_fork(char **unused)
{
    pid_t child = fork();

    if (!child)
        _exit(site_confined(NULL) != NULL);
    (void)unused;
    expect_success(child);
}

static void run_exec(char **command)
{
    say("done");
    execv(command[0], command);
    CHECK(0);
}

static void run_vfork(char **command)
{
    pid_t child = vfork(); /* NOLINT(clang-analyzer-security.insecureAPI.vfork): that is the test */

    if (!child) {
        execv(command[0], command);
        _exit(1);
    }
    expect_success(child);
}

/* Naming each pipe takes the hooks a call, so one is often under way as the filter comes. */
static void *keep_opening(void *unused)
{
    while (!is_over)
        open_pipe();
    return unused;
}

int main(int count, char **arguments)
{
    static const struct mode modes[] = {
        {"malloc", run_malloc}, {"io", run_io},     {"long", run_long},  {"thread", run_thread},
        {"fork", run_fork},     {"exec", run_exec}, {"vfork", run_vfork}};
    int has_other = count > 2 && !strcmp(arguments[1], "all-threads");
    pthread_t other = has_other ? start_thread_or_die(keep_opening, NULL) : 0;

    if (count < 3)
        return 2;
    wait_for_hooks();
    unsetenv("WAIT_FOR_HOOKS");
    if (!strcmp(arguments[1], "dispatch"))
        trap_foreign_calls();
    else
        install(arguments[1]);

    int status = run_mode(arguments + 1, modes, COUNT_OF(modes));

    is_over = 1;
    if (has_other)
        join(other);
    say("done");
    return status;
}
