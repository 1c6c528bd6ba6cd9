/* Counts and times what the lock hooks see.
 *
 * A hook tries the lock first, and only if that fails records a wait, before it blocks. Nothing
 * that takes long is done while a lock is held, and an entry isn't touched once its lock is
 * released.
 */
#ifndef DPROF_HOOKS_LOCKS_LOCKS_H
#define DPROF_HOOKS_LOCKS_LOCKS_H

#include <pthread.h>
#include <unwind.h>

#include "hooks/bind/next.h"
#include "hooks/core/budget.h"
#include "hooks/core/thread.h"
#include "hooks/locks/lock_table.h"

enum {
    LOCK_MAX_READ_HOLDS = 8,
    LOCK_KNOWN_SERIALS = 64,
    LOCK_ACQUISITIONS = 8,
    LOCK_SEMAPHORE_HOLDS = 4,
};

struct read_hold {
    const struct lock_entry *entry;
    uint64_t since;
};

/* The function that took a lock, as it was then. */
struct acquisition {
    const struct lock_entry *entry;
    uintptr_t sp;
    uintptr_t fp;
    uintptr_t pc;
};

/* What a thread keeps about locks for itself. */
struct lock_state {
    struct acquisition acquisitions[LOCK_ACQUISITIONS]; /* by their entries' addresses */
    struct budget budget;
    uint32_t read_owed; /* as in an entry, for holds that it shares */
    uint32_t read_count;
    struct read_hold read_holds[LOCK_MAX_READ_HOLDS];
    struct read_hold semaphore_holds[LOCK_SEMAPHORE_HOLDS]; /* by their entries' addresses */
    uint32_t serials[LOCK_KNOWN_SERIALS]; /* of locks that dprof knows it to use */
};

#define LOCK_STATE(thread) THREAD_ROOM((thread)->states.locks, struct lock_state)

enum lock_mode {
    MODE_ALONE,
    MODE_SHARED,  /* a read lock */
    MODE_COUNTED, /* a semaphore, which is held only if the same thread then posts it */
};

void locks_note_user(const struct lock_entry *entry);
/* Returns the entry to go on with, since a lock that is waited for gets its own if it can. */
struct lock_entry *locks_begin_wait(const struct arch_frame *frame, struct lock_entry *entry,
                                    const volatile void *lock, enum lock_kind kind, bool has_limit);
/* Returns false if that entry is of an earlier waking of the hooks, and must be left alone. */
bool locks_end_wait(void);
/* A signal handler may leave a wait by jumping to that stack pointer. */
void locks_note_jump(uintptr_t sp);
/* For a condition wait: a cancellation takes the mutex again on its way out. */
void locks_expect_reacquiring(struct lock_entry *entry);
_Unwind_Reason_Code locks_on_unwind(int version, _Unwind_Action actions);
void locks_note_shared(struct lock_entry *entry, enum lock_mode mode);
/* For a lock that the thread has just taken, and holds `count` times; that is 0 unless it is
 * recursive. */
void locks_correct_depth(struct lock_entry *entry, unsigned count);
/* Both come before the real release, and return a serial if locks_note_holder is to follow it. */
uint32_t locks_time_hold(struct lock_entry *entry);
uint32_t locks_release_shared(struct lock_entry *entry, enum lock_mode mode);
uint32_t locks_release_unknown(void);
void locks_note_holder(const struct arch_frame *frame, const struct lock_entry *entry,
                       uint32_t serial);

static inline struct acquisition *locks_acquisition_of(const struct lock_entry *entry)
{
    return &LOCK_STATE(locals.thread)
                ->acquisitions[(uintptr_t)entry / sizeof *entry % LOCK_ACQUISITIONS];
}

/* For taking a lock. Returns NULL if locks aren't recorded. */
static inline __attribute__((always_inline)) struct lock_entry *
locks_enter(const struct arch_frame *frame, const volatile void *lock, enum lock_kind kind)
{
    if (!process_wants(COLLECTED_LOCKS))
        return NULL;

    struct lock_entry *entry = lock_table_find(lock);

    if (entry && __builtin_expect(entry->is_on_stack, 0))
        entry = lock_table_check_frame(lock);
    if (__builtin_expect(!entry, 0))
        entry = lock_table_add(frame, lock, kind, OCCASION_USE);
    if (entry && __builtin_expect(SHARED_LOAD(entry->owner) != locals.ticket, 0))
        locks_note_user(entry);
    *locks_acquisition_of(entry) =
        (struct acquisition){entry, ARCH_CALLER_SP(frame), frame->fp, frame->pc};
    return entry;
}

/* For releasing one. */
static inline __attribute__((always_inline)) struct lock_entry *
locks_find(const volatile void *lock)
{
    struct lock_entry *entry = NULL;

    if (SHARED_ACQUIRE(process.wanted) & COLLECTED_LOCKS) {
        entry = lock_table_find(lock);
        entry = entry ? entry : SHARED_ACQUIRE(lock_table->other);
    }
    return entry;
}

/* For a lock that is destroyed or initialised again. Returns whether locks are recorded. */
static inline bool locks_note_end(const volatile void *lock)
{
    if (!process_wants(COLLECTED_LOCKS))
        return false;
    lock_table_remove(lock);
    return true;
}

static inline bool locks_is_mine(const struct lock_entry *entry)
{
    return SHARED_LOAD(entry->depth) && SHARED_LOAD(entry->owner) == locals.ticket;
}

/* A release may have passed the hooks by, so the lock itself says how deep its holder is. */
static inline __attribute__((always_inline)) void
locks_check_depth(struct lock_entry *entry, const volatile void *lock, enum lock_kind kind)
{
    if (__builtin_expect(entry->depth != 0, 0) && entry->owner == locals.ticket)
        locks_correct_depth(entry, kind == LOCK_MUTEX
                                       ? ((const volatile pthread_mutex_t *)lock)->__data.__count
                                       : 0);
}

/* Any hold may come to make someone wait, and is then timed, unless there is nobody who could. */
static inline __attribute__((always_inline)) void locks_note_acquired(struct lock_entry *entry,
                                                                      enum lock_mode mode)
{
    if (mode != MODE_ALONE || __builtin_expect(entry->is_shared, 0)) {
        locks_note_shared(entry, mode);
        return;
    }

    uint16_t depth = entry->owner == locals.ticket ? entry->depth : 0;

    arch_add_to_counter(&entry->acquired, 1);
    SHARED_STORE(entry->owner, locals.ticket);
    SHARED_STORE(entry->depth, (uint16_t)(depth + 1));
    if (!depth)
        SHARED_STORE(entry->since,
                     entry->skip && __libc_single_threaded ? 0 : process_loose_timestamp());
}

static inline void locks_note_failed(struct lock_entry *entry)
{
    __atomic_fetch_add(&entry->failed, 1, __ATOMIC_RELAXED);
}

/* It stands in for a clock: the first release after each beat is timed, and so is every long hold.
 */
static inline uint8_t locks_read_beat(void)
{
    return (uint8_t)SHARED_LOAD(process.header->heartbeat);
}

/* For a lock that is held alone; as locks_time_hold. One that isn't known to be held was taken
 * while it had no entry. */
static inline __attribute__((always_inline)) uint32_t locks_release(struct lock_entry *entry)
{
    uint16_t depth = entry->depth;

    if (__builtin_expect(!depth, 0))
        return locks_release_unknown();
    arch_add_to_counter(&entry->released, 1);
    SHARED_STORE(entry->depth, --depth);
    if (depth)
        return 0;
    if (!entry->skip || SHARED_LOAD(entry->waiters) || entry->beat != locks_read_beat())
        return locks_time_hold(entry);
    entry->skip--;
    return 0;
}

/* Both calls give 0 for success. `attempt` gives `busy` where `block` would have to wait. */
#define LOCKS_ACQUIRE(entry, lock, kind, mode, has_limit, attempt, busy, block)                    \
    __extension__({                                                                                \
        int result_ = (attempt);                                                                   \
                                                                                                   \
        if (__builtin_expect(result_ == (busy), 0)) {                                              \
            (entry) = locks_begin_wait(ARCH_OWN_FRAME(), (entry), (lock), (kind), (has_limit));    \
            result_ = (block);                                                                     \
            (entry) = locks_end_wait() ? (entry) : NULL;                                           \
            if ((entry) && result_ && result_ != EOWNERDEAD && (has_limit))                        \
                locks_note_failed(entry);                                                          \
        }                                                                                          \
        if ((entry) && (result_ == 0 || result_ == EOWNERDEAD)) {                                  \
            locks_check_depth((entry), (lock), (kind));                                            \
            locks_note_acquired((entry), (mode));                                                  \
        }                                                                                          \
        result_;                                                                                   \
    })

#define LOCKS_TRY_HOOK(name, type, kind, mode)                                                     \
    HOOK int name(__typeof__(type) *lock)                                                          \
    {                                                                                              \
        struct lock_entry *entry = locks_enter(ARCH_OWN_FRAME(), lock, (kind));                    \
        int result = NEXT(name)(lock);                                                             \
                                                                                                   \
        if (entry && (result == 0 || result == EOWNERDEAD)) {                                      \
            locks_check_depth(entry, lock, (kind));                                                \
            locks_note_acquired(entry, (mode));                                                    \
        } else if (entry) {                                                                        \
            locks_note_failed(entry);                                                              \
        }                                                                                          \
        return result;                                                                             \
    }

/* `release` may use `entry`. */
#define LOCKS_RELEASE_HOOK(name, type, release)                                                    \
    HOOK int name(__typeof__(type) *lock)                                                          \
    {                                                                                              \
        struct lock_entry *entry = locks_find(lock);                                               \
        uint32_t serial = entry ? (release) : 0;                                                   \
                                                                                                   \
        if (__builtin_expect(!serial, 1))                                                          \
            return NEXT(name)(lock);                                                               \
                                                                                                   \
        int result = NEXT(name)(lock);                                                             \
                                                                                                   \
        locks_note_holder(ARCH_OWN_FRAME(), entry, serial);                                        \
        return result;                                                                             \
    }

#define LOCKS_INIT_HOOK(name, kind, parameters, arguments)                                         \
    HOOK_ON_SUCCESS(name, parameters, arguments,                                                   \
                    locks_note_end(lock)                                                           \
                        ? lock_table_add(ARCH_OWN_FRAME(), lock, (kind), OCCASION_INIT)            \
                        : NULL)

#define LOCKS_DESTROY_HOOK(name, type)                                                             \
    HOOK_ON_SUCCESS(name, (__typeof__(type) *lock), (lock), locks_note_end(lock))

/* Some timed forms refuse a bad limit even when the lock is free, so they mustn't be tried first.
 */
static inline bool locks_is_valid_limit(clockid_t clock, const struct timespec *volatile limit)
{
    return (clock == CLOCK_REALTIME || clock == CLOCK_MONOTONIC) && limit && limit->tv_nsec >= 0 &&
           limit->tv_nsec < 1000000000;
}

#endif
