/* The hooks for mutexes, POSIX's and C11's, and for the condition waits that release them. */
#include <pthread.h>
#include <threads.h>

#include "hooks/locks/locks.h"

/* From glibc's layout, which its static initialisers fix. */
enum {
    KIND_TYPE = 3,
    KIND_HAS_PROTOCOL = 0x70, /* robust, or with priorities */
    KIND_IS_SHARED = 0x80,
};

/* Whether it refuses to be unlocked by a thread that doesn't hold it. */
static inline bool is_checked(const void *lock)
{
    int kind = ((const pthread_mutex_t *)lock)->__data.__kind;

    return (kind & KIND_HAS_PROTOCOL) || (kind & KIND_TYPE) == PTHREAD_MUTEX_RECURSIVE ||
           (kind & KIND_TYPE) == PTHREAD_MUTEX_ERRORCHECK;
}

enum approach {
    APPROACH_TRY,
    APPROACH_TAKE, /* it won't block */
    APPROACH_WAIT,
};

/* Trying a mutex that has a protocol is not quite taking it, so its owner is looked at instead.
 * With one thread, taking is also the cheaper. */
static inline enum approach approach(const pthread_mutex_t *lock, const struct lock_entry *entry)
{
    int kind = lock->__data.__kind;

    if (__builtin_expect(
            (kind & KIND_HAS_PROTOCOL) || (kind & KIND_TYPE) == PTHREAD_MUTEX_ERRORCHECK, 0)) {
        if (locks_is_mine(entry))
            return APPROACH_TAKE;
        if (kind & KIND_HAS_PROTOCOL)
            return SHARED_LOAD(lock->__data.__owner) ? APPROACH_WAIT : APPROACH_TAKE;
    }
    return __libc_single_threaded && !(kind & KIND_IS_SHARED) && !lock->__data.__lock
               ? APPROACH_TAKE
               : APPROACH_TRY;
}

#define LOCKING_HOOK(name, try_name, busy, has_limit, is_valid, parameters, arguments)             \
    HOOK int name parameters                                                                       \
    {                                                                                              \
        struct lock_entry *entry = locks_enter(ARCH_OWN_FRAME(), lock, LOCK_MUTEX);                \
                                                                                                   \
        if (!entry)                                                                                \
            return NEXT(name) arguments;                                                           \
                                                                                                   \
        enum approach how = (is_valid) ? approach((const void *)lock, entry) : APPROACH_TAKE;      \
                                                                                                   \
        return LOCKS_ACQUIRE(entry, lock, LOCK_MUTEX, MODE_ALONE, has_limit,                       \
                             how == APPROACH_TAKE  ? NEXT(name) arguments                          \
                             : how == APPROACH_TRY ? NEXT(try_name)(lock)                          \
                                                   : (busy),                                       \
                             busy, NEXT(name) arguments);                                          \
    }

LOCKING_HOOK(pthread_mutex_lock, pthread_mutex_trylock, EBUSY, false, true,
             (pthread_mutex_t * lock), (lock))
LOCKING_HOOK(pthread_mutex_timedlock, pthread_mutex_trylock, EBUSY, true,
             locks_is_valid_limit(CLOCK_REALTIME, limit),
             (pthread_mutex_t * lock, const struct timespec *limit), (lock, limit))
LOCKING_HOOK(pthread_mutex_clocklock, pthread_mutex_trylock, EBUSY, true,
             locks_is_valid_limit(clock, limit),
             (pthread_mutex_t * lock, clockid_t clock, const struct timespec *limit),
             (lock, clock, limit))
LOCKING_HOOK(mtx_lock, mtx_trylock, thrd_busy, false, true, (mtx_t * lock), (lock))
LOCKING_HOOK(mtx_timedlock, mtx_trylock, thrd_busy, true,
             locks_is_valid_limit(CLOCK_REALTIME, limit),
             (mtx_t * lock, const struct timespec *limit), (lock, limit))

LOCKS_TRY_HOOK(pthread_mutex_trylock, pthread_mutex_t, LOCK_MUTEX, MODE_ALONE)
LOCKS_TRY_HOOK(mtx_trylock, mtx_t, LOCK_MUTEX, MODE_ALONE)

static inline __attribute__((always_inline)) uint32_t release(struct lock_entry *entry,
                                                              const void *lock)
{
    if (__builtin_expect(entry->owner != locals.ticket, 0) && !entry->is_shared && is_checked(lock))
        return 0;
    return locks_release(entry);
}

LOCKS_RELEASE_HOOK(pthread_mutex_unlock, pthread_mutex_t, release(entry, lock))
LOCKS_RELEASE_HOOK(mtx_unlock, mtx_t, release(entry, lock))

LOCKS_INIT_HOOK(pthread_mutex_init, LOCK_MUTEX,
                (pthread_mutex_t * lock, const pthread_mutexattr_t *attributes), (lock, attributes))
LOCKS_INIT_HOOK(mtx_init, LOCK_MUTEX, (mtx_t * lock, int type), (lock, type))
LOCKS_DESTROY_HOOK(pthread_mutex_destroy, pthread_mutex_t)

HOOK void mtx_destroy(mtx_t *lock)
{
    NEXT(mtx_destroy)(lock);
    locks_note_end(lock);
}

/* Returns the entry if the thread holds the mutex. Here alone a stack is taken inside the lock. */
static struct lock_entry *leave_for_condition(const struct arch_frame *frame, const void *lock)
{
    struct lock_entry *entry = locks_find(lock);

    if (!entry || (!entry->is_shared && !locks_is_mine(entry)))
        return NULL;

    uint32_t serial = locks_release(entry);

    if (serial)
        locks_note_holder(frame, entry, serial);
    locks_expect_reacquiring(entry);
    return entry;
}

/* Another thread may have given the mutex an entry of its own meanwhile. */
static void return_from_condition(const void *lock, int result)
{
    struct lock_entry *entry = locks_find(lock);

    locks_expect_reacquiring(NULL);
    if (entry && result != ENOTRECOVERABLE)
        locks_note_acquired(entry, MODE_ALONE);
}

#define CONDITION_HOOK(name, next, parameters, arguments)                                          \
    HOOK int name parameters;                                                                      \
    int name parameters                                                                            \
    {                                                                                              \
        bool was_held = leave_for_condition(ARCH_OWN_FRAME(), lock) != NULL;                       \
        int result = next arguments;                                                               \
                                                                                                   \
        HOOK_ON_UNWIND(locks_on_unwind);                                                           \
        if (was_held)                                                                              \
            return_from_condition(lock, result);                                                   \
        return result;                                                                             \
    }

#define VERSIONED_HOOKS(prefix, next, version)                                                     \
    CONDITION_HOOK(prefix##_wait, next(pthread_cond_wait),                                         \
                   (pthread_cond_t * condition, pthread_mutex_t * lock), (condition, lock))        \
    CONDITION_HOOK(                                                                                \
        prefix##_timed_wait, next(pthread_cond_timedwait),                                         \
        (pthread_cond_t * condition, pthread_mutex_t * lock, const struct timespec *limit),        \
        (condition, lock, limit))                                                                  \
    HOOK_VERSION(prefix##_wait, "pthread_cond_wait" version);                                      \
    HOOK_VERSION(prefix##_timed_wait, "pthread_cond_timedwait" version)

VERSIONED_HOOKS(new, NEXT, "@@" ARCH_CONDITION_VERSION);
#ifdef ARCH_OLD_CONDITION_VERSION /* which has another layout */
VERSIONED_HOOKS(old, NEXT_OLD, "@" ARCH_OLD_CONDITION_VERSION);
#endif

/* NOLINTBEGIN(readability-redundant-declaration): the versioned hooks need theirs */
CONDITION_HOOK(pthread_cond_clockwait, NEXT(pthread_cond_clockwait),
               (pthread_cond_t * condition, pthread_mutex_t *lock, clockid_t clock,
                const struct timespec *limit),
               (condition, lock, clock, limit))
CONDITION_HOOK(cnd_wait, NEXT(cnd_wait), (cnd_t * condition, mtx_t *lock), (condition, lock))
CONDITION_HOOK(cnd_timedwait, NEXT(cnd_timedwait),
               (cnd_t * condition, mtx_t *lock, const struct timespec *limit),
               (condition, lock, limit))
/* NOLINTEND(readability-redundant-declaration) */
