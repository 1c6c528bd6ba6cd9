#include "hooks/core/thread.h"

#include <pthread.h>
#include <signal.h>
#include <string.h>

#include "hooks/sys/kernel.h"

enum {
    ARENA_THREADS = 8,
    MIN_SIGNAL_FRAME_BYTES = 512,
    EARLY_THREADS = 8, /* a stream of new threads gets smaller allowances than these first ones */
    /* glibc's descriptor is larger, and has the stack's place and size within this much. */
    DESCRIPTOR_WORDS = 256,
    MAX_DESCRIPTOR_ROOM_BYTES = 2 * ARCH_MIN_PAGE_BYTES,
    MIN_STACK_BYTES = 16384,
};

struct registry_entry {
    uintptr_t descriptor; /* of the thread that has it; 0 while it is changing hands */
    struct pool_slot *slot;
    uint32_t ticket;
    uint32_t tid;
};

/* A fork wipes it. */
struct registry {
    uint32_t count;
    uint32_t arrivals;
    struct registry_entry entries[THREAD_MAX_COUNT];
};

static struct registry *registry;
static void **arenas;

struct thread thread_unregistered;
__thread struct thread_locals locals = {.thread = &thread_unregistered};

/* A thread's descriptor lies at the top of its stack, which no other pair of its words describes.
 * The first thread's lies elsewhere, and has no such pair. */
struct address_range thread_find_stack(void)
{
    const uintptr_t *words = (const uintptr_t *)pthread_self();
    uintptr_t descriptor = (uintptr_t)words;

    for (unsigned i = 0; i < DESCRIPTOR_WORDS; i++)
        if (words[i] >= MIN_STACK_BYTES && words[i] < descriptor &&
            words[i + 1] >= MIN_STACK_BYTES &&
            words[i + 1] - (descriptor - words[i]) - 1 < MAX_DESCRIPTOR_ROOM_BYTES)
            return (struct address_range){words[i], descriptor};
    return (struct address_range){process.stack_low, process.stack_high};
}

static struct thread *state_at(uint32_t index)
{
    struct thread *arena =
        process_map_once(&arenas[index / ARENA_THREADS], ARENA_THREADS * sizeof *arena, true);

    return arena ? &arena[index % ARENA_THREADS] : NULL;
}

bool thread_start(void)
{
    return process_map_once((void **)&registry, sizeof *registry, true) &&
           process_map_once((void **)&arenas, THREAD_MAX_COUNT / ARENA_THREADS * sizeof *arenas,
                            false) &&
           state_at(0);
}

static uint32_t count_entries(void)
{
    uint32_t count = SHARED_LOAD(registry->count);

    return count < THREAD_MAX_COUNT ? count : THREAD_MAX_COUNT;
}

void thread_reset_all(void)
{
    for (uint32_t i = 0, count = count_entries(); i < count; i++) {
        struct thread *thread =
            SHARED_ACQUIRE(registry->entries[i].descriptor) ? state_at(i) : NULL;

        if (!thread)
            continue;
        SHARED_STORE(thread->locals, NULL);
        RESOURCES_CALL(reset_thread, thread);
    }
    SHARED_STORE(registry->arrivals, 0);
}

/* That dprof has freed the slot is only a hint, since anyone may write to the pool. */
static bool has_ended(const struct registry_entry *entry)
{
    return SHARED_LOAD(SHARED_LOAD(entry->slot)->ticket) != SHARED_LOAD(entry->ticket) &&
           KERNEL_CALL(SYS_tgkill, (long)process.wiped->owner.pid, (long)SHARED_LOAD(entry->tid),
                       0) == -ESRCH;
}

/* libc gives the descriptor of a thread that has ended to a new one. */
static bool take_over(struct registry_entry *entry, bool is_own_only)
{
    uintptr_t descriptor = SHARED_ACQUIRE(entry->descriptor);

    return descriptor &&
           (descriptor == (uintptr_t)pthread_self() || (!is_own_only && has_ended(entry))) &&
           __atomic_compare_exchange_n(&entry->descriptor, &descriptor, 0, false, __ATOMIC_ACQUIRE,
                                       __ATOMIC_RELAXED);
}

/* After a new waking every entry looks abandoned, and checking one takes a system call. */
static uint32_t find_entry(void)
{
    uint32_t count = count_entries();

    for (int pass = 0; pass < 2; pass++)
        for (uint32_t i = count; i--;)
            if (take_over(&registry->entries[i], !pass))
                return i;
    return count < THREAD_MAX_COUNT ? __atomic_fetch_add(&registry->count, 1, __ATOMIC_RELAXED)
                                    : count;
}

static void prepare(struct thread *thread, struct buffer buffer)
{
    bool is_early = __atomic_fetch_add(&registry->arrivals, 1, __ATOMIC_RELAXED) < EARLY_THREADS;
    struct address_range bounds = thread_find_stack();

    RESOURCES_CALL(start_thread, thread, thread->buffer.slot != NULL, is_early);
    thread->buffer = buffer;
    thread->stack.count = 0;
    thread->stack.low = bounds.start;
    thread->stack.high = bounds.end;
}

static struct thread *try_register(void)
{
    struct buffer buffer;

    if (!process_is_awake() || locals.failed_waking == process.waking + 1)
        return NULL;

    struct pool_owner owner = process_describe_thread(locals.is_new);
    bool has_slot = owner.pid && buffer_open(&buffer, SHARED_ACQUIRE(process.pool), &owner,
                                             process.setting.flags & HOOK_IS_EXACT);
    uint32_t index = has_slot ? find_entry() : THREAD_MAX_COUNT;
    struct thread *thread = index < THREAD_MAX_COUNT ? state_at(index) : NULL;

    if (!thread) {
        if (has_slot) {
            SHARED_RELEASE(buffer.slot->has_ended, 1);
            locals.failed_waking = process.waking + 1;
        }
        return NULL;
    }
    prepare(thread, buffer);
    thread->index = index;
    SHARED_STORE(registry->entries[index].slot, buffer.slot);
    SHARED_STORE(registry->entries[index].ticket, buffer.ticket);
    SHARED_STORE(registry->entries[index].tid, owner.tid);
    SHARED_RELEASE(registry->entries[index].descriptor, (uintptr_t)pthread_self());
    return thread;
}

void thread_count_drop(struct pool_slot *slot, bool is_release)
{
    if (slot) {
        SHARED_ADD(slot->dropped, 1);
        SHARED_ADD(slot->dropped_releases, is_release);
    } else if (SHARED_LOAD(control.state) == HOOKS_AWAKE) {
        __atomic_fetch_add(&process.header->slotless_events, 1, __ATOMIC_RELAXED);
        if (is_release)
            __atomic_fetch_add(&process.header->slotless_releases, 1, __ATOMIC_RELAXED);
    }
}

void thread_stop(void)
{
    locals.thread = &thread_unregistered;
    RESOURCES_CALL(leave_thread);
}

/* In a forked child, the wiped state may be given to another thread before this one is back. */
struct thread *thread_register(bool is_release)
{
    thread_stop();

    struct thread *thread = try_register();

    if (!thread) {
        thread_count_drop(NULL, is_release);
        thread_set_busy(false);
        return NULL;
    }
    thread->locals = &locals;
    locals.ticket = thread->buffer.ticket;
    return locals.thread = thread;
}

void thread_leave_pool(struct thread *thread)
{
    thread_end(thread);
    SHARED_STORE(thread->locals, NULL);
    process_is_awake();
}

void thread_announce(void)
{
    struct thread *thread = thread_begin(false);

    if (thread)
        thread_end(thread);
}

void thread_announce_new(void)
{
    locals.is_new = true;
    locals.failed_waking = locals.vforked_pid = 0;
    thread_announce();
    locals.is_new = false;
}

/* Only the kernel can tell a parent from such a child. */
void thread_expect_vfork(void)
{
    thread_announce();

    long pid = KERNEL_CALL(SYS_getpid);

    if (pid < 0)
        thread_give_up(PROGRAM_CONFINED);
    locals.vforked_pid = pid < 0 ? 0 : (uint32_t)pid;
}

bool thread_is_vfork_child(void)
{
    long pid = locals.vforked_pid ? KERNEL_CALL(SYS_getpid) : 0;

    if (pid == (long)locals.vforked_pid) {
        locals.vforked_pid = 0;
    } else if (pid < 0 && !kernel_allows(SYS_getpid)) {
        locals.vforked_pid = 0;
        thread_give_up(PROGRAM_CONFINED);
    }
    return locals.vforked_pid != 0;
}

/* Nothing tells which chunk dprof will read next, so the thread registers afresh. */
static void give_up_slot(struct thread *thread)
{
    thread->locals = NULL;
    thread_leave(thread);
    SHARED_RELEASE(thread->buffer.slot->has_ended, 1);
}

/* A handler runs well below what it has interrupted, unless it has a stack of its own. */
bool thread_recover(void)
{
    stack_t signal_stack = {.ss_flags = SS_ONSTACK};

    if (arch_stack_pointer() + MIN_SIGNAL_FRAME_BYTES < locals.busy_sp ||
        SHARED_LOAD(control.state) != HOOKS_AWAKE)
        return false;
    KERNEL_CALL(SYS_sigaltstack, 0, (long)&signal_stack);
    if ((signal_stack.ss_flags & SS_ONSTACK) || !thread_own() ||
        arch_stack_pointer() - locals.thread->stack.low >=
            locals.thread->stack.high - locals.thread->stack.low)
        return false;
    locals.thread->stack.count = 0;
    locals.thread->buffer.has_tables = false;
    if (locals.thread->buffer.is_linking)
        give_up_slot(locals.thread);
    else
        thread_end(locals.thread);
    return true;
}

void thread_defer(struct hook_record record)
{
    struct thread *thread = locals.thread;
    uint32_t index = thread->locals == &locals
                         ? __atomic_fetch_add(&thread->deferred_count, 1, __ATOMIC_RELAXED)
                         : THREAD_MAX_DEFERRED;

    if (index < THREAD_MAX_DEFERRED)
        thread->deferred[index] = record;
    else
        thread_count_drop(thread->buffer.slot, record.type == HOOK_RELEASE);
}

/* More may arrive meanwhile, so the count is cleared only if it hasn't moved. */
void thread_write_deferred(struct thread *thread)
{
    uint32_t done = 0;
    uint32_t count = SHARED_LOAD(thread->deferred_count);

    thread_set_busy(true);
    buffer_begin(&thread->buffer);
    do {
        for (; done < count && done < THREAD_MAX_DEFERRED; done++)
            thread_write(thread, thread->deferred[done]);
    } while (!__atomic_compare_exchange_n(&thread->deferred_count, &count, 0, false,
                                          __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST));
    thread_end(thread);
}

bool thread_write_payload(struct thread *thread, struct hook_record record, const void *payload,
                          size_t payload_bytes, bool is_release)
{
    record.size_bytes = (uint16_t)((sizeof record + payload_bytes + 7) & ~(size_t)7);

    struct hook_record *place = buffer_reserve(&thread->buffer, record.size_bytes, is_release);

    if (!place) {
        thread_count_drop(thread->buffer.slot, false);
        return false;
    }
    record.timestamp = process_timestamp();
    *place = record;
    if (payload_bytes)
        memcpy(place + 1, payload, payload_bytes);
    buffer_commit(&thread->buffer, record.size_bytes);
    return true;
}

void thread_note(struct hook_record record)
{
    struct thread *thread = thread_begin(false);

    if (thread) {
        thread_write(thread, record);
        thread_end(thread);
    }
}

void thread_note_release(uint64_t timestamp, enum acquired_kind kind, uint64_t address,
                         uint64_t amount)
{
    struct hook_record record = {.type = HOOK_RELEASE,
                                 .kind = (uint8_t)kind,
                                 .timestamp = timestamp,
                                 .address = address,
                                 .amount = amount};

    if (thread_is_interrupted() && process_wants(COLLECTED_BY_HOOKS)) {
        record.timestamp = timestamp ? timestamp : process_timestamp();
        thread_defer(record);
        return;
    }

    struct thread *thread = thread_begin(true);

    if (thread) {
        thread_write(thread, record);
        thread_end(thread);
    }
}

void thread_note_program(const char *path, enum program_kind kind, bool is_this_process)
{
    const char *slash = strrchr(path, '/');
    struct hook_record fields = {
        .type = HOOK_PROGRAM, .kind = (uint8_t)kind, .detail = is_this_process};
    struct thread *thread = thread_begin(false);
    char name[HOOK_MAX_NAME_BYTES];

    if (!thread)
        return;
    *stpncpy(name, slash ? slash + 1 : path, sizeof name - 1) = '\0';
    thread_write_payload(thread, fields, name, sizeof name, false);
    thread_end(thread);
}

void thread_give_up(enum program_kind reason)
{
    thread_note_program(process.program_path, reason, true);
    process_fall_asleep();
    SHARED_STORE(control.state, HOOKS_DISABLED);
}

uint64_t thread_timestamp_before(void)
{
    return SHARED_LOAD(control.state) == HOOKS_AWAKE ? process_timestamp() : 0;
}
