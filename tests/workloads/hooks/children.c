/* children MODE [ARGUMENT...]: every way to start a process or a program. */
#include "../sites.h"

#include <fcntl.h>
#include <spawn.h>
#include <stdatomic.h>
#include <sys/resource.h>
#include <sys/syscall.h>

static atomic_int is_done;

SITE void *site_parent(void)
{
    STATE(1, 800);
    return used(malloc(800));
}

SITE void site_child(void *inherited)
{
    free(inherited);
    used(malloc(40));
    _exit(0);
}

/* Its low priority lets the forks go ahead, and leaves it preempted at any point of a hook. */
static void *allocate_until_done(void *unused)
{
    CHECK(setpriority(PRIO_PROCESS, gettid(), 19) == 0);
    while (!is_done) {
        churn(1000);
        usleep(200);
    }
    return unused;
}

static void fork_with(pid_t (*make_child)(void), void *inherited)
{
    pid_t child = make_child();

    if (child == 0)
        site_child(inherited);
    expect_success(child);
}

static pid_t fork_directly(void)
{
    return (pid_t)syscall(SYS_fork);
}

/* forks COUNT: two of them run no fork handlers, so they come before the threads. */
static void run_forks(char **arguments)
{
    long count = number(arguments[0]);
    void *inherited = site_parent();
    pthread_t threads[8];

    fork_with(_Fork, inherited);
    fork_with(fork_directly, inherited);
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        threads[i] = start_thread_or_die(allocate_until_done, NULL);
    for (long i = 2; i < count; i++)
        fork_with(fork, inherited);
    is_done = 1;
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        join(threads[i]);
    state("site_child", count, count * 40);
}

SITE int site_descriptor(void)
{
    STATE(1, 0);
    return open("/dev/null", O_RDONLY);
}

/* The child runs in the parent's memory, but with a descriptor table of its own. */
SITE void vfork_and_rearrange(int descriptor, char **command)
{
    /* NOLINTBEGIN(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork) */
    pid_t child = vfork();

    if (child == 0) {
        if (dup2(descriptor, 50) == 50 && close(descriptor) == 0 && command)
            execv(command[0], command);
        _exit(command ? 127 : 0);
    }
    /* NOLINTEND(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork) */
    expect_success(child);
}

static void spawn_and_rearrange(int descriptor, char **command)
{
    posix_spawn_file_actions_t actions;
    pid_t child;

    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, descriptor, 51);
    posix_spawn_file_actions_addclose(&actions, descriptor);
    CHECK(posix_spawn(&child, command[0], &actions, NULL, command, environ) == 0);
    posix_spawn_file_actions_destroy(&actions);
    expect_success(child);
}

/* spawning COMMAND...: what the parent acquires last shows that its hooks still work. */
static void run_spawning(char **command)
{
    int descriptor = site_descriptor();

    for (int i = 0; i < 5; i++) {
        vfork_and_rearrange(descriptor, NULL);
        vfork_and_rearrange(descriptor, command);
        spawn_and_rearrange(descriptor, command);
    }
    site_descriptor();
    site_parent();
}

/* Each gives the program an empty environment. */
static void replace_with(int way, char *path)
{
    char *command[] = {path, NULL}, *empty[] = {NULL};

    clearenv();
    switch (way) {
    case 0:
        execl(path, path, NULL);
        break;
    case 1:
        execlp(path, path, NULL);
        break;
    case 2:
        execle(path, path, NULL, empty);
        break;
    case 3:
        execv(path, command);
        break;
    case 4:
        execvp(path, command);
        break;
    case 5:
        execvpe(path, command, empty);
        break;
    case 6:
        execve(path, command, empty);
        break;
    case 7:
        fexecve(open(path, O_RDONLY | O_CLOEXEC), command, empty);
        break;
    default:
        execveat(AT_FDCWD, path, command, empty, 0);
    }
    _exit(127);
}

/* execs PROGRAM: runs it thirteen times, by as many functions. */
static void run_execs(char **command)
{
    char *empty[] = {NULL};
    pid_t child;

    for (int way = 0; way < 9; way++) {
        child = fork();
        if (child == 0)
            replace_with(way, command[0]);
        expect_success(child);
    }
    CHECK(posix_spawn(&child, command[0], NULL, NULL, command, empty) == 0);
    expect_success(child);
    CHECK(posix_spawnp(&child, command[0], NULL, NULL, command, empty) == 0);
    expect_success(child);
    CHECK(system(command[0]) == 0);                   /* NOLINT(cert-env33-c) */
    CHECK(pclose(used(popen(command[0], "w"))) == 0); /* NOLINT(cert-env33-c) */
}

int main(int count, char **arguments)
{
    static const struct mode modes[] = {
        {"forks", run_forks}, {"spawning", run_spawning}, {"execs", run_execs}};

    (void)count;
    return run_mode(arguments, modes, COUNT_OF(modes));
}
