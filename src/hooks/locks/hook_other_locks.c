/* The hooks for read-write locks, spin locks and semaphores. */
#include <pthread.h>
#include <semaphore.h>

#include "hooks/locks/locks.h"

/* A limit that is refused, or a write lock that the thread has, gets an answer without a wait. */
#define LOCKING_HOOK(name, try_name, kind, mode, has_limit, is_valid, parameters, arguments)       \
    HOOK int name parameters                                                                       \
    {                                                                                              \
        struct lock_entry *entry = locks_enter(ARCH_OWN_FRAME(), lock, (kind));                    \
                                                                                                   \
        if (!entry)                                                                                \
            return NEXT(name) arguments;                                                           \
        return LOCKS_ACQUIRE(entry, lock, kind, mode, has_limit,                                   \
                             (is_valid) && ((kind) == LOCK_SPIN || !locks_is_mine(entry))          \
                                 ? NEXT(try_name)(lock)                                            \
                                 : NEXT(name) arguments,                                           \
                             EBUSY, NEXT(name) arguments);                                         \
    }

#define RWLOCK_HOOKS(side, mode)                                                                   \
    LOCKS_TRY_HOOK(pthread_rwlock_try##side, pthread_rwlock_t, LOCK_RWLOCK, mode)                  \
    LOCKING_HOOK(pthread_rwlock_##side, pthread_rwlock_try##side, LOCK_RWLOCK, mode, false, true,  \
                 (pthread_rwlock_t * lock), (lock))                                                \
    LOCKING_HOOK(pthread_rwlock_timed##side, pthread_rwlock_try##side, LOCK_RWLOCK, mode, true,    \
                 locks_is_valid_limit(CLOCK_REALTIME, limit),                                      \
                 (pthread_rwlock_t * lock, const struct timespec *limit), (lock, limit))           \
    LOCKING_HOOK(pthread_rwlock_clock##side, pthread_rwlock_try##side, LOCK_RWLOCK, mode, true,    \
                 locks_is_valid_limit(clock, limit),                                               \
                 (pthread_rwlock_t * lock, clockid_t clock, const struct timespec *limit),         \
                 (lock, clock, limit))

RWLOCK_HOOKS(rdlock, MODE_SHARED)
RWLOCK_HOOKS(wrlock, MODE_ALONE)
LOCKS_RELEASE_HOOK(pthread_rwlock_unlock, pthread_rwlock_t,
                   SHARED_LOAD(entry->depth) ? locks_release(entry)
                                             : locks_release_shared(entry, MODE_SHARED))
LOCKS_INIT_HOOK(pthread_rwlock_init, LOCK_RWLOCK,
                (pthread_rwlock_t * lock, const pthread_rwlockattr_t *attributes),
                (lock, attributes))
LOCKS_DESTROY_HOOK(pthread_rwlock_destroy, pthread_rwlock_t)

LOCKING_HOOK(pthread_spin_lock, pthread_spin_trylock, LOCK_SPIN, MODE_ALONE, false, true,
             (pthread_spinlock_t * lock), (lock))
LOCKS_TRY_HOOK(pthread_spin_trylock, pthread_spinlock_t, LOCK_SPIN, MODE_ALONE)
LOCKS_RELEASE_HOOK(pthread_spin_unlock, pthread_spinlock_t, locks_release(entry))
LOCKS_INIT_HOOK(pthread_spin_init, LOCK_SPIN, (pthread_spinlock_t * lock, int sharing),
                (lock, sharing))
LOCKS_DESTROY_HOOK(pthread_spin_destroy, pthread_spinlock_t)

/* Like a wait, it is a cancellation point even when the semaphore is free. */
static int try_semaphore(sem_t *lock, bool can_cancel)
{
    int old_errno = errno;

    if (can_cancel)
        pthread_testcancel();

    int result = NEXT(sem_trywait)(lock) == 0 ? 0 : EBUSY;

    errno = old_errno;
    return result;
}

#define SEMAPHORE_HOOK(name, has_limit, is_valid, can_cancel, parameters, arguments)               \
    HOOK int name parameters                                                                       \
    {                                                                                              \
        struct lock_entry *entry = locks_enter(ARCH_OWN_FRAME(), lock, LOCK_SEMAPHORE);            \
                                                                                                   \
        HOOK_ON_UNWIND(locks_on_unwind);                                                           \
        if (!entry || !(is_valid))                                                                 \
            return NEXT(name) arguments;                                                           \
        return LOCKS_ACQUIRE(entry, lock, LOCK_SEMAPHORE, MODE_COUNTED, has_limit,                 \
                             try_semaphore(lock, (can_cancel)), EBUSY, NEXT(name) arguments);      \
    }

SEMAPHORE_HOOK(sem_wait, false, true, true, (sem_t * lock), (lock))
SEMAPHORE_HOOK(sem_timedwait, true, locks_is_valid_limit(CLOCK_REALTIME, limit), true,
               (sem_t * lock, const struct timespec *limit), (lock, limit))
SEMAPHORE_HOOK(sem_clockwait, true, locks_is_valid_limit(clock, limit), false,
               (sem_t * lock, clockid_t clock, const struct timespec *limit), (lock, clock, limit))
LOCKS_TRY_HOOK(sem_trywait, sem_t, LOCK_SEMAPHORE, MODE_COUNTED)
LOCKS_INIT_HOOK(sem_init, LOCK_SEMAPHORE, (sem_t * lock, int is_shared, unsigned value),
                (lock, is_shared, value))
LOCKS_DESTROY_HOOK(sem_destroy, sem_t)
LOCKS_DESTROY_HOOK(sem_close, sem_t)

/* It may come before any wait, and from a signal handler. */
HOOK int sem_post(sem_t *lock)
{
    struct lock_entry *entry = thread_is_interrupted()
                                   ? locks_find(lock)
                                   : locks_enter(ARCH_OWN_FRAME(), lock, LOCK_SEMAPHORE);
    uint32_t serial = entry ? locks_release_shared(entry, MODE_COUNTED) : 0;
    int result = NEXT(sem_post)(lock);

    if (serial)
        locks_note_holder(ARCH_OWN_FRAME(), NULL, serial);
    return result;
}
