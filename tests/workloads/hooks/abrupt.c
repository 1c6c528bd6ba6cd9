/* abrupt MODE: leaves hooks by the back door, or goes where they can't follow. */
#include "../sites.h"

#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <setjmp.h>
#include <signal.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#define ALLOW(number)                                                                              \
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, (number), 0, 1),                                           \
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)

static volatile int done_count;
static volatile int is_child;
static sigjmp_buf way_out;

SITE void site_survivor(void)
{
    LEAK(4242);
}

static void *unmap_own_id(void *page)
{
    CHECK(pthread_detach(pthread_self()) == 0);
    CHECK(munmap(page, PAGE) == 0);
    __atomic_fetch_add(&done_count, 1, __ATOMIC_RELEASE);
    return NULL;
}

static void run_vanishing_ids(char **unused)
{
    (void)unused;
    for (int i = 0; i < 2000; i++) {
        void *page = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

        CHECK(page != MAP_FAILED);
        CHECK(pthread_create(page, NULL, unmap_own_id, page) == 0);
        while (i - done_count > 20)
            sched_yield();
    }
    while (done_count < 2000)
        sched_yield();
    site_survivor();
}

static void run_confined_children(char **unused)
{
    struct sock_filter rules[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0), ALLOW(SYS_close),
                                  ALLOW(SYS_exit),
                                  BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS)};

    (void)unused;
    for (int is_strict = 0; is_strict <= 1; is_strict++) {
        pid_t child = fork();

        if (child == 0) {
            CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
            CHECK(is_strict ? prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT, 0, 0, 0) == 0
                            : syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0,
                                      &(struct sock_fprog){COUNT_OF(rules), rules}) == 0);
            syscall(SYS_exit, is_strict ? write(STDOUT_FILENO, "", 0) : close(STDIN_FILENO));
        }
        expect_success(child);
    }
    site_survivor();
}

static void fork_in_handler(int signal_number)
{
    pid_t child = fork();

    (void)signal_number;
    is_child = child == 0;
    if (child)
        expect_success(child); /* NOLINT(bugprone-signal-handler,cert-sig30-c): it only waits */
    if (child && ++done_count < 100)
        ualarm(200, 0); /* NOLINT(bugprone-signal-handler,cert-sig30-c): it is one system call */
}

static void run_forking_handler(char **unused)
{
    (void)unused;
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = fork_in_handler}, NULL);
    ualarm(200, 0);
    while (done_count < 100) {
        close(dup(STDIN_FILENO));
        if (is_child)
            _exit(0);
    }
    site_survivor();
}

static void jump_out(int signal_number)
{
    siglongjmp(way_out, signal_number);
}

static void run_jumping_handler(char **unused)
{
    void *freed_later = used(malloc(100000));

    (void)unused;
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = jump_out}, NULL);
    for (; done_count < 40; done_count++)
        if (!sigsetjmp(way_out, 1))
            for (ualarm(100, 0);;)
                close(dup2(STDIN_FILENO, 50));
    close(50);
    free(freed_later);
    site_survivor();
}

/* The signals come from outside. */
static void run_jumping_churn(char **unused)
{
    (void)unused;
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = jump_out}, NULL);
    if (sigsetjmp(way_out, 1))
        say("jumped");
    for (; done_count < 20000; done_count++)
        churn(1);
    site_survivor();
}

static void run_raw_close(char **unused)
{
    (void)unused;
    CHECK(syscall(SYS_close, open("/dev/null", O_RDONLY)) == 0);
    site_survivor();
}

/* A file that is open for writing can't be run. */
static void run_failed_exec(char **arguments)
{
    int fd = open(arguments[0], O_WRONLY);

    site_survivor();
    CHECK(fd >= 0);
    CHECK(execv(arguments[0], arguments) < 0);
    CHECK(errno == ETXTBSY);
    close(fd);
    usleep(400000);
}

static void run_spawn_elsewhere(char **arguments)
{
    posix_spawn_file_actions_t actions;
    pid_t child;

    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addchdir_np(&actions, arguments[0]);
    CHECK(posix_spawn(&child, arguments[1], &actions, NULL, arguments + 1, environ) == 0);
    expect_success(child);
}

static void run_bare_shell(char **arguments)
{
    CHECK(clearenv() == 0);
    CHECK(system(arguments[0]) == 0); /* NOLINT(cert-env33-c): that is the test */
}

SITE void site_calm(long count, int is_kept)
{
    for (long i = 0; i < count; i++) {
        void *block = used(malloc(100));

        if (is_kept)
            usleep(5000);
        else
            free(block);
    }
}

static void run_calm(char **unused)
{
    (void)unused;
    for (int is_kept = 0; is_kept <= 1; is_kept++)
        site_calm(is_kept ? 200 : 3000000, is_kept);
}

int main(int count, char **arguments)
{
    static const struct mode modes[] = {
        {"vanishing-ids", run_vanishing_ids},     {"confined-children", run_confined_children},
        {"forking-handler", run_forking_handler}, {"jumping-handler", run_jumping_handler},
        {"jumping-churn", run_jumping_churn},     {"raw-close", run_raw_close},
        {"failed-exec", run_failed_exec},         {"spawn-elsewhere", run_spawn_elsewhere},
        {"bare-shell", run_bare_shell},           {"calm", run_calm}};

    (void)count;
    return run_mode(arguments, modes, COUNT_OF(modes));
}
