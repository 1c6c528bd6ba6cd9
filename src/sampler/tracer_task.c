#include "sampler/tracer_task.h"

#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"

enum {
    STACK_BYTES = 8 << 20,
    DEATH_SIGNAL = SIGALRM,
};

struct task {
    void (*run)(void *context);
    void *context;
    pid_t parent;
};

void tracer_task_shield(bool is_shielded)
{
    sigset_t signals;

    sigemptyset(&signals);
    sigaddset(&signals, DEATH_SIGNAL);
    pthread_sigmask(is_shielded ? SIG_BLOCK : SIG_UNBLOCK, &signals, NULL);
}

/* It stands in for the calling thread, which is suspended, and uses that one's local storage. */
static int run_process(void *argument)
{
    const struct task *task = argument;

    setpgid(0, 0);
    signal(DEATH_SIGNAL, SIG_DFL);
    tracer_task_shield(false);
    prctl(PR_SET_PDEATHSIG, DEATH_SIGNAL);
    if (getppid() == task->parent)
        task->run(task->context);
    return 0;
}

static void *run_thread(void *argument)
{
    const struct task *task = argument;

    task->run(task->context);
    return NULL;
}

/* The thread may have taken a SIGCHLD that was meant for another. */
static int run_as_thread(struct task *task)
{
    pthread_t thread;
    int cause = pthread_create(&thread, NULL, run_thread, task);

    if (!cause)
        pthread_join(thread, NULL);
    kill(task->parent, SIGCHLD);
    return cause;
}

int tracer_task_run(void (*run)(void *context), void *context, bool is_thread)
{
    struct task task = {run, context, getpid()};

    if (is_thread)
        return run_as_thread(&task);

    char *stack = mmap(NULL, STACK_BYTES, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK | MAP_NORESERVE, -1, 0);

    if (stack == MAP_FAILED)
        return errno;

    pid_t child = clone(run_process, stack + STACK_BYTES,
                        CLONE_VM | CLONE_FILES | CLONE_FS | CLONE_VFORK, &task);
    int cause = child < 0 ? errno : 0;

    while (child > 0 && waitpid(child, NULL, __WALL) < 0 && errno == EINTR)
        continue;
    munmap(stack, STACK_BYTES);
    return cause;
}

/* Collecting a stop would clear its signal, which would then be lost if the task died. */
int tracer_task_await(pid_t tid, uint64_t deadline_ns)
{
    const int options = WEXITED | WSTOPPED | WNOHANG | WNOWAIT | __WALL | __WNOTHREAD;
    siginfo_t report = {0};
    sigset_t signals;

    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    while (waitid(P_PID, (id_t)tid, &report, options) == 0) {
        uint64_t now_ns = clock_now_ns();

        if (report.si_pid)
            return report.si_code == CLD_TRAPPED ? report.si_status : -1;
        if (now_ns >= deadline_ns)
            return 0;

        struct timespec length = clock_to_timespec(MIN(deadline_ns - now_ns, NS_PER_MS));

        sigtimedwait(&signals, NULL, &length);
    }
    return -1;
}
