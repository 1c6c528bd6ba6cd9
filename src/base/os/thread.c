#include "base/os/thread.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/memory.h"

enum {
    SIGNAL_STACK_BYTES = 64 * 1024,
};

struct signal_stack {
    char room[SIGNAL_STACK_BYTES];
    stack_t old;
};

struct start {
    struct signal_stack stack;
    void *(*run)(void *);
    void *argument;
};

static void use_stack(struct signal_stack *stack)
{
    sigaltstack(&(stack_t){.ss_sp = stack->room, .ss_size = sizeof stack->room}, &stack->old);
}

struct signal_stack *thread_add_signal_stack(void)
{
    struct signal_stack *stack = memory_resize(NULL, 1, sizeof *stack);

    use_stack(stack);
    return stack;
}

void thread_remove_signal_stack(struct signal_stack *stack)
{
    sigaltstack(&stack->old, NULL);
    free(stack);
}

static void *run_thread(void *argument)
{
    struct start *start = argument;

    use_stack(&start->stack);

    void *result = start->run(start->argument);

    sigaltstack(&start->stack.old, NULL);
    free(start);
    return result;
}

static size_t default_stack_bytes(void)
{
    pthread_attr_t defaults;
    size_t size_bytes = 0;

    if (pthread_getattr_default_np(&defaults) == 0) {
        pthread_attr_getstacksize(&defaults, &size_bytes);
        pthread_attr_destroy(&defaults);
    }
    return size_bytes;
}

static bool has_room_for_stack(void)
{
    size_t size_bytes = default_stack_bytes() + (size_t)getpagesize();
    void *room = mmap(NULL, size_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    return room != MAP_FAILED && munmap(room, size_bytes) == 0;
}

bool thread_start(pthread_t *thread, void *(*run)(void *), void *argument)
{
    struct start *start = memory_resize(NULL, 1, sizeof *start);

    start->run = run;
    start->argument = argument;

    int cause = pthread_create(thread, NULL, run_thread, start);

    if (!cause)
        return true;
    cause = cause == EAGAIN && !has_room_for_stack() ? ENOMEM : cause;
    free(start);
    errno = cause;
    return false;
}

/* The kernel doesn't say which limit on tasks was met, but root is free of `ulimit -u`. */
static const char *name_task_limits(void)
{
    struct rlimit limit;

    return getuid() && getrlimit(RLIMIT_NPROC, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY
               ? "`ulimit -u`, and the control group's pids.max"
               : "the control group's pids.max, and kernel.threads-max";
}

bool thread_explain_failure(const char *what, int cause, struct error *error)
{
    const char *limit = memory_name_limit();

    if (cause == ENOMEM && limit)
        return error_set(error, "can't start %s: %s leaves too little memory; raise it", what,
                         limit);
    if (cause == EAGAIN)
        return error_set(error, "can't start %s: there are too many tasks; check %s", what,
                         name_task_limits());
    return error_set(error, "can't start %s: %s%s", what, strerror(cause),
                     cause == EMFILE   ? "; raise `ulimit -n`"
                     : cause == ENOMEM ? "; free some, or lower `ulimit -s`"
                                       : "");
}
