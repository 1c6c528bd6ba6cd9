/* The hooks for threads, which are held from their creation until they are joined or detached. */
#include <pthread.h>
#include <threads.h>

#include "hooks/next.h"
#include "hooks/thread.h"

HOOK int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *),
                        void *argument)
{
    int state = PTHREAD_CREATE_JOINABLE;

    if (attributes)
        pthread_attr_getdetachstate(attributes, &state);

    uint64_t stamp = thread_stamp_before();
    int result = NEXT(pthread_create)(thread, attributes, run, argument);

    if (result == 0 && stamp && state == PTHREAD_CREATE_JOINABLE)
        thread_note_acquire(ARCH_OWN_FRAME(), HOLDING_THREAD, *thread, stamp);
    return result;
}

HOOK int thrd_create(thrd_t *thread, thrd_start_t run, void *argument)
{
    uint64_t stamp = thread_stamp_before();
    int result = NEXT(thrd_create)(thread, run, argument);

    if (result == thrd_success && stamp)
        thread_note_acquire(ARCH_OWN_FRAME(), HOLDING_THREAD, *thread, stamp);
    return result;
}

#define RELEASING_HOOK(name, parameters, arguments)                                                \
    HOOK int name parameters                                                                       \
    {                                                                                              \
        uint64_t stamp = thread_stamp_before();                                                    \
        int result = NEXT(name) arguments;                                                         \
                                                                                                   \
        if (result == 0)                                                                           \
            thread_note_release(stamp, HOLDING_THREAD, thread, 0);                                 \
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
