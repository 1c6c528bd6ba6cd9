/* Each thread's own state, and the critical section from thread_begin to thread_end, within which
 * it writes records.
 *
 * The state lies in pages that a fork wipes, so a child finds it empty and registers afresh. It
 * outlives its thread, whose last frees come after every destructor, and then serves another. */
#ifndef DPROF_HOOKS_CORE_THREAD_H
#define DPROF_HOOKS_CORE_THREAD_H

#include "abi/unwind_rule.h"
#include "arch/native.h"
#include "hooks/core/process.h"
#include "hooks/core/resource.h"
#include "hooks/pool/buffer.h"
#include "hooks/sys/own_memory.h"
#include "preflight/program_kind.h"

enum {
    THREAD_MAX_COUNT = 32768,
    THREAD_MAX_DEFERRED = 16,
};

struct stack_frame {
    uintptr_t sp; /* 0 unless the walk stayed on the thread's own stack */
    uintptr_t pc; /* where it resumes; one more than that, if a signal interrupted it */
    struct unwind_rule rule;
};

struct stack {
    uintptr_t low;
    uintptr_t high;
    uint32_t generation; /* of the modules, for the rules below */
    uint32_t count;
    /* This many outermost frames have fixed sizes, so their return addresses identify them. */
    uint32_t rigid_count;
    struct stack_frame frames[HOOK_MAX_FRAMES]; /* as dprof has them, the outermost first */
};

#define THREAD_LOCAL_ROOM(name, bit, local_bytes, ...) _Alignas(local_bytes) char name[local_bytes];
#define THREAD_STATE_ROOM(name, bit, local_bytes, state_bytes, ...)                                \
    _Alignas(8) char name[state_bytes];
#define THREAD_TABLE_ROOM(name, bit, local_bytes, state_bytes, table_bytes)                        \
    _Alignas(8) char name[table_bytes];

/* All that a quiet thread touches is in one page: the ends of the two lists of frames, and what
 * lies between them. */
struct thread {
    __extension__ struct {
        EACH_HOOKED_RESOURCE(THREAD_TABLE_ROOM)
    } tables;
    struct hook_record deferred[THREAD_MAX_DEFERRED]; /* from signal handlers that found it busy */
    struct stack_frame fresh_frames[HOOK_MAX_FRAMES]; /* used from the end */
    const struct thread_locals *locals;               /* of the thread that has it */
    struct buffer buffer;
    uint32_t index; /* in the registry: below THREAD_MAX_COUNT, and no other living thread's */
    uint32_t deferred_count;
    __extension__ struct {
        EACH_HOOKED_RESOURCE(THREAD_STATE_ROOM)
    } states;
    struct stack stack;
} __attribute__((aligned(ARCH_MAX_PAGE_BYTES)));

/* A resource's member of `tables`, `states` or `rooms`, as a pointer to a type that has to fit
 * there. */
#define THREAD_ROOM(room, type)                                                                    \
    __extension__({                                                                                \
        _Static_assert(sizeof(type) <= sizeof(room), "resources.h has to give it more room");      \
        (type *)(void *)(room);                                                                    \
    })

struct thread_locals {
    struct thread *thread; /* never NULL */
    uintptr_t busy_sp; /* not 0 in the critical section, which a signal handler must not reenter */
    uint32_t ticket;   /* of its slot, or 0 */
    /* Unless 0, this may be that process's child, which shares everything but descriptors. */
    uint32_t vforked_pid;
    uint32_t failed_waking; /* 1 + the one in which there was no memory for the thread */
    bool is_new;            /* as for process_describe_thread */
    __extension__ struct {
        EACH_HOOKED_RESOURCE(THREAD_LOCAL_ROOM)
    } rooms;
};

extern __thread struct thread_locals locals __attribute__((visibility("hidden")));
/* What `locals` leads to while the thread isn't registered. All such threads share it. */
extern struct thread thread_unregistered __attribute__((visibility("hidden")));

/* Returns NULL unless the calling thread is registered. */
static inline struct thread *thread_own(void)
{
    return locals.thread->locals == &locals ? locals.thread : NULL;
}

/* The bounds of the calling thread's own stack. */
struct address_range thread_find_stack(void);
bool thread_start(void);
/* Has every thread register afresh at its next event. */
void thread_reset_all(void);
/* Registers the calling thread, if the hooks are awake. */
void thread_announce(void);
/* The same for one that libc has just made, or that has just forked. */
void thread_announce_new(void);
/* Has the calling thread let go of its state. */
void thread_stop(void);
void thread_expect_vfork(void);
/* Whether this is a child of vfork that hasn't called exec yet. */
bool thread_is_vfork_child(void);

/* Registers the calling thread, or else leaves the critical section and returns NULL. */
struct thread *thread_register(bool is_release);
/* Leaves the critical section, and a pool that has stopped. */
void thread_leave_pool(struct thread *thread);
/* The slot may be NULL. */
void thread_count_drop(struct pool_slot *slot, bool is_release);

/* Keeps a timestamped record from a signal handler, until the critical section that it interrupted
 * ends. */
void thread_defer(struct hook_record record);
void thread_write_deferred(struct thread *thread);

static inline void thread_set_busy(bool is_busy)
{
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    locals.busy_sp = is_busy ? arch_stack_pointer() : 0;
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
}

/* Leaves a critical section that a signal handler has jumped out of, or else returns false. */
bool thread_recover(void);

/* Whether this is a signal handler that has interrupted the critical section. */
static inline bool thread_is_interrupted(void)
{
    return __builtin_expect(locals.busy_sp != 0, 0) && !thread_recover();
}

/* Leaves the critical section, for a caller that is about to enter it again. */
static inline void thread_leave(struct thread *thread)
{
    buffer_end(&thread->buffer);
    thread_set_busy(false);
}

static inline void thread_end(struct thread *thread)
{
    thread_leave(thread);
    if (__builtin_expect(thread->deferred_count, 0))
        thread_write_deferred(thread);
}

/* Returns NULL if nothing can be recorded now; otherwise thread_end must follow. */
static inline __attribute__((always_inline)) struct thread *thread_begin(bool is_release)
{
    struct thread *thread = locals.thread;

    if (!process_wants(COLLECTED_BY_HOOKS))
        return NULL;
    if (thread_is_interrupted()) {
        thread_count_drop(thread->buffer.slot, false);
        return NULL;
    }
    thread_set_busy(true);
    thread = locals.thread;
    if (__builtin_expect(thread->locals != &locals, 0))
        thread = thread_register(is_release);
    if (!thread || buffer_begin(&thread->buffer))
        return thread;
    thread_leave_pool(thread);
    return NULL;
}

/* Timestamps the record, unless it has a timestamp. Returns false if the pool is full. */
static inline __attribute__((always_inline)) bool thread_write(struct thread *thread,
                                                               struct hook_record record)
{
    struct hook_record *place =
        buffer_reserve(&thread->buffer, sizeof record,
                       record.type == HOOK_RELEASE || record.type == HOOK_WAIT_END);

    if (!place) {
        thread_count_drop(thread->buffer.slot, record.type == HOOK_RELEASE);
        return false;
    }
    record.size_bytes = sizeof record;
    record.timestamp = record.timestamp ? record.timestamp : process_timestamp();
    *place = record;
    buffer_commit(&thread->buffer, sizeof record);
    return true;
}

/* The same with a payload. */
bool thread_write_payload(struct thread *thread, struct hook_record record, const void *payload,
                          size_t payload_bytes, bool is_release);
/* A whole event of one record, without a stack. */
void thread_note(struct hook_record record);
/* The same for a release, which a signal handler defers if it has to. */
void thread_note_release(uint64_t timestamp, enum acquired_kind kind, uint64_t address,
                         uint64_t amount);
/* Tells of a program that is about to run; with PROGRAM_MISSING, that it has failed to. */
void thread_note_program(const char *path, enum program_kind kind, bool is_this_process);
/* Tells dprof why, and stops recording for good, in all threads. */
void thread_give_up(enum program_kind reason);
/* For a release that is noted after the real call. It is 0 while the hooks are asleep. */
uint64_t thread_timestamp_before(void);

#endif
