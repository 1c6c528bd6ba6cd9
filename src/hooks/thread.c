#include "hooks/thread.h"

#include <pthread.h>
#include <string.h>

#include "hooks/kernel.h"
#include "hooks/process.h"

enum {
    MAX_THREADS = 32768,
    ARENA_THREADS = 16,
    /* Events that are recorded whatever they cost. A stream of new threads gets fewer. */
    EARLY_THREADS = 8,
    EARLY_ALLOWANCE = 50000,
    LATE_ALLOWANCE = 2000,
};

struct seat {
    uintptr_t descriptor; /* of the thread that has it; 0 while it is changing hands */
    struct pool_slot *slot;
    uint32_t ticket;
    uint32_t tid;
};

/* A fork wipes it. */
struct roster {
    uint32_t count;
    uint32_t arrivals;
    struct seat seats[MAX_THREADS];
};

static struct roster *roster;
static struct thread *arenas[MAX_THREADS / ARENA_THREADS];
static struct thread nobody;

__thread struct thread_locals locals = {.thread = &nobody, .direct.strata = &nobody.strata};

static struct thread *state_at(uint32_t index)
{
    struct thread **place = &arenas[index / ARENA_THREADS];
    struct thread *arena = SHARED_LOAD(*place);
    struct thread *other = NULL;

    if (!arena) {
        arena = kernel_map_wiped(ARENA_THREADS * sizeof *arena);
        if (arena && !__atomic_compare_exchange_n(place, &other, arena, false, __ATOMIC_RELAXED,
                                                  __ATOMIC_RELAXED)) {
            KERNEL_CALL(SYS_munmap, arena, ARENA_THREADS * sizeof *arena);
            arena = other;
        }
    }
    return arena ? &arena[index % ARENA_THREADS] : NULL;
}

bool thread_start(void)
{
    roster = kernel_map_wiped(sizeof *roster);
    return roster && state_at(0);
}

/* That dprof has freed the slot is only a hint, since anyone may write to the pool. */
static bool has_ended(const struct seat *seat)
{
    return SHARED_LOAD(SHARED_LOAD(seat->slot)->ticket) != SHARED_LOAD(seat->ticket) &&
           KERNEL_CALL(SYS_tgkill, process.owner->pid, SHARED_LOAD(seat->tid), 0) != 0;
}

/* libc gives the descriptor of a thread that has ended to a new one. */
static bool take_over(struct seat *seat, uintptr_t own_descriptor)
{
    uintptr_t descriptor = SHARED_ACQUIRE(seat->descriptor);

    return descriptor && (descriptor == own_descriptor || has_ended(seat)) &&
           __atomic_compare_exchange_n(&seat->descriptor, &descriptor, 0, false, __ATOMIC_ACQUIRE,
                                       __ATOMIC_RELAXED);
}

static uint32_t find_seat(void)
{
    uint32_t count = SHARED_LOAD(roster->count);

    for (uint32_t i = count < MAX_THREADS ? count : MAX_THREADS; i--;)
        if (take_over(&roster->seats[i], (uintptr_t)pthread_self()))
            return i;
    return count < MAX_THREADS ? __atomic_fetch_add(&roster->count, 1, __ATOMIC_RELAXED) : count;
}

static void prepare(struct thread *thread, struct buffer buffer)
{
    bool is_early = __atomic_fetch_add(&roster->arrivals, 1, __ATOMIC_RELAXED) < EARLY_THREADS;

    if (thread->buffer.slot && !thread->sampling.allowance)
        memset(&thread->strata, 0, sizeof thread->strata);
    thread->buffer = buffer;
    sampling_init(&thread->sampling, is_early ? EARLY_ALLOWANCE : LATE_ALLOWANCE,
                  (uint32_t)process.setting.stamps_per_us, process_stamp());
    stack_init(&thread->stack);
}

static struct thread *enrol(void)
{
    struct buffer buffer;

    if (!process_is_awake())
        return NULL;

    struct pool_owner owner = process_describe_thread();
    bool has_slot =
        buffer_open(&buffer, &process.pool, &owner, process.setting.flags & HOOK_IS_EXACT);
    uint32_t index = has_slot ? find_seat() : MAX_THREADS;
    struct thread *thread = index < MAX_THREADS ? state_at(index) : NULL;

    if (!thread) {
        if (has_slot)
            SHARED_RELEASE(buffer.slot->has_ended, 1);
        return NULL;
    }
    prepare(thread, buffer);
    SHARED_STORE(roster->seats[index].slot, buffer.slot);
    SHARED_STORE(roster->seats[index].ticket, buffer.ticket);
    SHARED_STORE(roster->seats[index].tid, owner.tid);
    SHARED_RELEASE(roster->seats[index].descriptor, (uintptr_t)pthread_self());
    return thread;
}

void thread_count_drop(struct pool_slot *slot, bool is_release)
{
    if (slot) {
        SHARED_ADD(slot->dropped, 1);
        SHARED_ADD(slot->dropped_releases, is_release);
    } else if (SHARED_LOAD(process.state) == PROCESS_AWAKE) {
        __atomic_fetch_add(&process.pool.header->slotless_events, 1, __ATOMIC_RELAXED);
        if (is_release)
            __atomic_fetch_add(&process.pool.header->slotless_releases, 1, __ATOMIC_RELAXED);
    }
}

/* In a forked child, the wiped state may be given to another thread before this one is back. */
struct thread *thread_enrol(bool is_release)
{
    locals.thread = &nobody;
    locals.direct.strata = &nobody.strata;

    struct thread *thread = enrol();

    if (!thread) {
        thread_count_drop(NULL, is_release);
        thread_set_busy(false);
        return NULL;
    }
    thread->locals = &locals;
    return locals.thread = thread;
}

void thread_announce(void)
{
    struct thread *thread = thread_begin(false);

    if (thread)
        thread_end(thread);
}

bool thread_is_vfork_child(void)
{
    const struct pool_owner *owner = process.owner;

    if (locals.has_vforked && (!owner || !owner->pid || owner->pid == (uint32_t)getpid()))
        locals.has_vforked = false;
    return locals.has_vforked;
}

void thread_note_acquire(const struct arch_frame *frame, enum holding_kind kind, uint64_t address,
                         uint64_t amount)
{
    struct thread *thread = thread_begin(false);

    if (!thread)
        return;
    if (stack_write(thread, frame))
        thread_write(thread, (struct hook_record){.type = HOOK_ACQUIRE,
                                                  .kind = (uint8_t)kind,
                                                  .address = address,
                                                  .amount = amount});
    else
        thread_count_drop(thread->buffer.slot, false);
    thread_end(thread);
}

void thread_note_release(uint64_t stamp, enum holding_kind kind, uint64_t address, uint64_t amount)
{
    struct thread *thread = thread_begin(true);

    if (!thread)
        return;
    thread_write(thread, (struct hook_record){.type = HOOK_RELEASE,
                                              .kind = (uint8_t)kind,
                                              .stamp = stamp,
                                              .address = address,
                                              .amount = amount});
    thread_end(thread);
}

void thread_note_unhooked(const char *path, enum program_kind kind, bool is_this_process)
{
    const char *slash = strrchr(path, '/');
    uint32_t size_bytes = sizeof(struct hook_record) + HOOK_MAX_NAME_BYTES;
    struct thread *thread = thread_begin(false);
    struct hook_record *record = thread ? buffer_reserve(&thread->buffer, size_bytes, false) : NULL;

    if (record) {
        *record = (struct hook_record){.size_bytes = (uint16_t)size_bytes,
                                       .type = HOOK_UNHOOKED,
                                       .kind = (uint8_t)kind,
                                       .detail = is_this_process,
                                       .stamp = process_stamp()};
        *stpncpy((char *)(record + 1), slash ? slash + 1 : path, HOOK_MAX_NAME_BYTES - 1) = '\0';
        buffer_commit(&thread->buffer, size_bytes);
    }
    if (thread)
        thread_end(thread);
}

uint64_t thread_stamp_before(void)
{
    return SHARED_LOAD(process.state) == PROCESS_AWAKE ? process_stamp() : 0;
}
