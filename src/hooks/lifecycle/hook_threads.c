#include "hooks/lifecycle/hook_threads.h"

#include <pthread.h>
#include <threads.h>

#include "hooks/bind/next.h"
#include "hooks/sys/kernel.h"
#include "hooks/unwind/stack.h"

enum {
    NAP_NS = 1000,
    MAX_STARTS = 8192, /* of threads that haven't run yet */
};

/* A new thread may free the variable that has its id, so its creator may read that only before the
 * thread has started. Whichever comes first supplies the id. */
enum start_state {
    START_OPEN,
    START_BEING_READ,
    START_HAS_ID,
};

struct start {
    void *run;
    void *argument;
    pthread_t id; /* as the thread itself has it */
    uint32_t state;
    uint32_t user_count;
};

static struct start *starts;
static uint32_t taken_starts[MAX_STARTS / POOL_WORD_BITS];

bool hook_threads_start(void)
{
    return process_map_once((void **)&starts, MAX_STARTS * sizeof *starts, false) != NULL;
}

static struct start *open_start(void *run, void *argument)
{
    uint32_t number = process_wants(COLLECTED_BY_HOOKS) ? pool_take(taken_starts, MAX_STARTS) : 0;

    if (!number)
        return NULL;
    starts[number - 1] = (struct start){.run = run, .argument = argument, .user_count = 2};
    return &starts[number - 1];
}

static void leave_start(struct start *start, uint32_t user_count)
{
    if (!__atomic_sub_fetch(&start->user_count, user_count, __ATOMIC_ACQ_REL))
        pool_give_back(taken_starts, (uint32_t)(start - starts));
}

static bool claim(struct start *start, enum start_state state)
{
    uint32_t open = START_OPEN;

    return __atomic_compare_exchange_n(&start->state, &open, state, false, __ATOMIC_ACQ_REL,
                                       __ATOMIC_ACQUIRE);
}

/* The thread registers now, before it can confine itself. */
static struct start begin_thread(struct start *start)
{
    struct start copy = {.run = start->run, .argument = start->argument};

    start->id = pthread_self();
    claim(start, START_HAS_ID);
    while (SHARED_ACQUIRE(start->state) == START_BEING_READ)
        kernel_nap(NAP_NS);
    leave_start(start, 1);
    thread_announce_new();
    return copy;
}

static void *run_posix(void *start)
{
    struct start own = begin_thread(start);

    return ((void *(*)(void *))own.run)(own.argument);
}

static int run_c11(void *start)
{
    struct start own = begin_thread(start);

    return ((thrd_start_t)own.run)(own.argument);
}

/* `id` is NULL for a thread that is detached from the start. */
static int note_created(const struct arch_frame *frame, struct start *start, const pthread_t *id,
                        uint64_t timestamp, int result)
{
    pthread_t known = 0;

    if (result == 0 && id) {
        known = claim(start, START_BEING_READ) ? *id : start->id;
        SHARED_RELEASE(start->state, START_HAS_ID);
    }
    leave_start(start, result == 0 ? 1 : 2);
    if (known)
        stack_note_acquire(frame, ACQUIRED_THREAD, known, timestamp);
    return result;
}

HOOK int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *),
                        void *argument)
{
    struct start *start = open_start((void *)run, argument);
    uint64_t timestamp = thread_timestamp_before();
    int state = PTHREAD_CREATE_JOINABLE;

    if (!start)
        return NEXT(pthread_create)(thread, attributes, run, argument);
    if (attributes)
        pthread_attr_getdetachstate(attributes, &state);
    return note_created(ARCH_OWN_FRAME(), start, state == PTHREAD_CREATE_JOINABLE ? thread : NULL,
                        timestamp, NEXT(pthread_create)(thread, attributes, run_posix, start));
}

HOOK int thrd_create(thrd_t *thread, thrd_start_t run, void *argument)
{
    struct start *start = open_start((void *)run, argument);
    uint64_t timestamp = thread_timestamp_before();

    if (!start)
        return NEXT(thrd_create)(thread, run, argument);
    return note_created(ARCH_OWN_FRAME(), start, thread, timestamp,
                        NEXT(thrd_create)(thread, run_c11, start));
}

#define RELEASING_HOOK(name, parameters, arguments)                                                \
    HOOK int name parameters                                                                       \
    {                                                                                              \
        uint64_t timestamp = thread_timestamp_before();                                            \
        int result = NEXT(name) arguments;                                                         \
                                                                                                   \
        if (result == 0)                                                                           \
            thread_note_release(timestamp, ACQUIRED_THREAD, thread, 0);                            \
        return result;                                                                             \
    }

_Static_assert(thrd_success == 0, "both kinds of thread report success alike");

RELEASING_HOOK(pthread_join, (pthread_t thread, void **value), (thread, value))
RELEASING_HOOK(pthread_tryjoin_np, (pthread_t thread, void **value), (thread, value))
RELEASING_HOOK(pthread_timedjoin_np, (pthread_t thread, void **value, const struct timespec *until),
               (thread, value, until))
RELEASING_HOOK(pthread_clockjoin_np,
               (pthread_t thread, void **value, clockid_t clock, const struct timespec *until),
               (thread, value, clock, until))
RELEASING_HOOK(pthread_detach, (pthread_t thread), (thread))
RELEASING_HOOK(thrd_join, (thrd_t thread, int *value), (thread, value))
RELEASING_HOOK(thrd_detach, (thrd_t thread), (thread))
