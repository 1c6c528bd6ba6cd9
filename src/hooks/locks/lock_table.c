#include "hooks/locks/lock_table.h"

#include <dlfcn.h>
#include <string.h>

#include "hooks/bind/allocator.h"
#include "hooks/core/block_bitmap.h"
#include "hooks/sys/own_memory.h"
#include "hooks/unwind/modules.h"
#include "hooks/unwind/stack.h"

enum {
    WATCHED_BYTES = 1024,
    /* A watched lock is marked this far in, where no block can start. */
    MARK_OFFSET_BYTES = 8,
    POOL_SHARE_DIVISOR = 8,
};

struct lock_table *lock_table;

/* It stands in for the chunks of an earlier pool, which a thread may be about to look at. */
static struct lock_entry retired_chunk[LOCK_ENTRIES_PER_CHUNK];

bool lock_table_start(void)
{
    return process_map_once((void **)&lock_table, sizeof *lock_table, true) != NULL;
}

void lock_table_reset(void)
{
    own_memory_wipe(lock_table->places, sizeof lock_table->places);
    SHARED_STORE(lock_table->other, NULL);
    for (size_t i = 0; i < LOCK_MAX_ENTRIES / LOCK_ENTRIES_PER_CHUNK; i++)
        if (SHARED_LOAD(lock_table->chunks[i]))
            SHARED_STORE(lock_table->chunks[i], retired_chunk);
    if (lock_table->watched_count)
        memset(lock_table->is_watched, 0, sizeof lock_table->is_watched);
    memset(lock_table->taken, 0, sizeof lock_table->taken);
    SHARED_STORE(lock_table->taken_count, 0);
    SHARED_STORE(lock_table->watched_count, 0);
}

static pool_u64 *find_place(const volatile void *lock, uint64_t *word)
{
    pool_u64 *place = lock_table_home(lock);

    for (unsigned i = 0; i < LOCK_PROBES; i++) {
        *word = SHARED_ACQUIRE(place[i]);
        if (*word && *word >> LOCK_INDEX_BITS == (uintptr_t)lock)
            return &place[i];
    }
    return NULL;
}

struct lock_entry *lock_table_search(const volatile void *lock)
{
    uint64_t word;

    return find_place(lock, &word) ? lock_table_entry(word) : NULL;
}

static bool ensure_chunk(struct buffer *buffer, uint32_t index)
{
    const struct pool *pool = SHARED_ACQUIRE(process.pool);
    struct lock_entry **place = &lock_table->chunks[index / LOCK_ENTRIES_PER_CHUNK];
    struct lock_entry *old = SHARED_ACQUIRE(*place);

    if (old && old != retired_chunk)
        return true;

    uint32_t number = buffer_take_persistent_chunk(buffer, pool);

    if (!number)
        return false;
    memset(&pool->chunks[number - 1], 0, POOL_CHUNK_BYTES);
    if (!__atomic_compare_exchange_n(place, &old,
                                     (struct lock_entry *)(void *)&pool->chunks[number - 1], false,
                                     __ATOMIC_RELEASE, __ATOMIC_RELAXED))
        pool_give_back(pool->taken_chunks, number - 1);
    return true;
}

static void give_back(uint32_t index)
{
    pool_give_back(lock_table->taken, index);
    __atomic_fetch_sub(&lock_table->taken_count, 1, __ATOMIC_RELAXED);
}

/* Returns 1 + its index, or 0. */
static uint32_t take_entry(struct thread *thread, bool is_urgent)
{
    uint32_t limit = process.pool->chunk_count / POOL_SHARE_DIVISOR * LOCK_ENTRIES_PER_CHUNK;

    limit = limit < LOCK_MAX_ENTRIES ? limit : LOCK_MAX_ENTRIES;
    if (SHARED_LOAD(lock_table->taken_count) >= (is_urgent ? limit : limit / 9 * 8))
        return 0;

    uint32_t number = pool_take(lock_table->taken, LOCK_MAX_ENTRIES);

    if (!number)
        return 0;
    __atomic_fetch_add(&lock_table->taken_count, 1, __ATOMIC_RELAXED);
    if (ensure_chunk(&thread->buffer, number - 1))
        return number;
    give_back(number - 1);
    return 0;
}

static bool announce(struct thread *thread, const struct arch_frame *frame,
                     struct lock_entry *entry, struct hook_record record)
{
    enum lock_origin origin = record.kind >> 4;
    struct unwind_rule ignored;

    record.type = HOOK_LOCK_BEGIN;
    record.detail = __atomic_add_fetch(&lock_table->serial, 1, __ATOMIC_RELAXED);
    record.amount = (uint64_t)(entry - (struct lock_entry *)(void *)process.pool->chunks);
    *entry = (struct lock_entry){.owner = 1, .is_shared = origin == ORIGIN_OTHER};
    SHARED_RELEASE(entry->serial, record.detail);
    /* Asking for a rule there tells dprof of the module. */
    if (stack_write(thread, frame) &&
        (origin != ORIGIN_STATIC ||
         modules_find_rule(&thread->buffer, (uintptr_t)record.address, &ignored)))
        return thread_write(thread, record);
    thread_count_drop(thread->buffer.slot, false);
    return false;
}

static void retire(struct thread *thread, uint32_t index)
{
    struct lock_entry *entry = lock_table_entry(index);
    struct hook_record fields = {.type = HOOK_LOCK_END, .detail = SHARED_LOAD(entry->serial)};

    if (thread)
        thread_write_payload(thread, fields, entry, sizeof *entry, true);
    __atomic_store_n(&entry->serial, 0, __ATOMIC_SEQ_CST);
    give_back(index);
}

/* Of two threads that add one lock, both try the same place first. */
static bool publish(const volatile void *lock, uint32_t index)
{
    pool_u64 *place = lock_table_home(lock);

    for (unsigned i = 0; i < LOCK_PROBES && !lock_table_search(lock); i++) {
        uint64_t none = 0;

        if (__atomic_compare_exchange_n(&place[i], &none,
                                        (uint64_t)(uintptr_t)lock << LOCK_INDEX_BITS | index, false,
                                        __ATOMIC_RELEASE, __ATOMIC_RELAXED))
            return true;
    }
    return false;
}

/* Removes the locks near the block's start that nothing has initialised, and so won't destroy. */
static void note_free(void *block)
{
    if (!block || !SHARED_LOAD(lock_table->watched_count))
        return;

    size_t size_bytes = allocator.usable_size(block);
    const char *end = (char *)block +
                      (size_bytes < WATCHED_BYTES ? size_bytes : WATCHED_BYTES + MARK_OFFSET_BYTES);

    for (const char *mark = (char *)block + MARK_OFFSET_BYTES; mark < end;
         mark += MARK_OFFSET_BYTES) {
        if (!block_bitmap_has(mark))
            continue;
        lock_table_remove(mark - MARK_OFFSET_BYTES);
        /* A 32-bit lock may lie between two marks. */
        if (sizeof mark < MARK_OFFSET_BYTES)
            lock_table_remove(mark - sizeof mark);
    }
}

static void watch(uintptr_t address, uint32_t index, int change)
{
    const void *mark = (const void *)(address + MARK_OFFSET_BYTES);

    lock_table->is_watched[index] = change > 0;
    __atomic_fetch_add(&lock_table->watched_count, (uint32_t)change, __ATOMIC_RELAXED);
    block_bitmap_watch(address - WATCHED_BYTES, address, change, note_free);
    if (change > 0)
        block_bitmap_set(mark);
    else if (block_bitmap_has(mark))
        block_bitmap_clear(mark);
}

/* The thread's latest stack is that of the lock's first use. */
static void note_frame(const struct stack *stack, uintptr_t address, uint32_t index)
{
    for (uint32_t i = stack->count; i--;) {
        if (stack->frames[i].sp > address) {
            lock_table->frames[index].slot = (const uintptr_t *)stack->frames[i].sp - 1;
            lock_table->frames[index].pc = *lock_table->frames[index].slot;
            __atomic_store_n(&lock_table_entry(index)->is_on_stack, true, __ATOMIC_RELEASE);
            return;
        }
    }
}

/* Only the lock's own page and the thread's own stack are sure to be there. */
struct lock_entry *lock_table_check_frame(const volatile void *lock)
{
    const struct stack *stack = &locals.thread->stack;
    uint64_t word;

    if (!find_place(lock, &word))
        return NULL;

    const uintptr_t *slot = lock_table->frames[(uint16_t)word].slot;
    bool is_readable = ((uintptr_t)slot ^ (uintptr_t)lock) < ARCH_MIN_PAGE_BYTES ||
                       ((uintptr_t)lock > stack->low && (uintptr_t)slot > (uintptr_t)lock &&
                        (uintptr_t)slot < stack->high);

    if (!is_readable || *slot == lock_table->frames[(uint16_t)word].pc)
        return lock_table_entry(word);
    lock_table_remove(lock);
    return NULL;
}

static void add(struct thread *thread, const struct arch_frame *frame, const volatile void *lock,
                enum lock_kind kind, enum lock_occasion occasion)
{
    uintptr_t address = (uintptr_t)lock;
    struct dl_find_object found;
    bool is_static = _dl_find_object((void *)address, &found) == 0;
    uint32_t number = take_entry(
        thread, occasion == OCCASION_WAIT ||
                    (is_static && SHARED_LOAD(lock_table->taken_count) < LOCK_STATIC_ENTRIES));

    if (!number)
        return;

    enum lock_origin origin = is_static                   ? ORIGIN_STATIC
                              : occasion == OCCASION_INIT ? ORIGIN_INIT
                                                          : ORIGIN_USE;
    bool is_on_stack = address > thread->stack.low && address < thread->stack.high;

    if (!announce(
            thread, frame, lock_table_entry(number - 1),
            (struct hook_record){.kind = (uint8_t)(kind | origin << 4), .address = address}) ||
        !publish(lock, number - 1)) {
        retire(thread, number - 1);
        return;
    }
    if (is_on_stack && !is_static)
        note_frame(&thread->stack, address, number - 1);
    if (origin == ORIGIN_USE && kind != LOCK_SPIN && !is_on_stack && allocator.usable_size &&
        !allocator.is_hidden)
        watch(address, number - 1, 1);
}

static void add_other(struct thread *thread, const struct arch_frame *frame)
{
    uint32_t number = take_entry(thread, true);
    struct lock_entry *none = NULL;

    if (!number)
        return;

    struct lock_entry *entry = lock_table_entry(number - 1);

    if (!announce(thread, frame, entry, (struct hook_record){.kind = ORIGIN_OTHER << 4}) ||
        !__atomic_compare_exchange_n(&lock_table->other, &none, entry, false, __ATOMIC_RELEASE,
                                     __ATOMIC_RELAXED))
        retire(thread, number - 1);
}

struct lock_entry *lock_table_add(const struct arch_frame *frame, const volatile void *lock,
                                  enum lock_kind kind, enum lock_occasion occasion)
{
    struct thread *thread = (uintptr_t)lock > WATCHED_BYTES ? thread_begin(false) : NULL;

    if (!thread)
        return NULL;
    add(thread, frame, lock, kind, occasion);

    struct lock_entry *entry = lock_table_search(lock);

    if (!entry && !SHARED_ACQUIRE(lock_table->other))
        add_other(thread, frame);
    if (!entry && !SHARED_ACQUIRE(lock_table->other))
        thread_count_drop(thread->buffer.slot, false);
    thread_end(thread);
    return entry ? entry : SHARED_ACQUIRE(lock_table->other);
}

void lock_table_remove(const volatile void *lock)
{
    uint64_t word;
    pool_u64 *place = find_place(lock, &word);

    if (!place ||
        !__atomic_compare_exchange_n(place, &word, 0, false, __ATOMIC_ACQUIRE, __ATOMIC_RELAXED))
        return;

    struct thread *thread = thread_begin(false);
    uint16_t index = (uint16_t)word;

    if (lock_table->is_watched[index])
        watch((uintptr_t)lock, index, -1);
    retire(thread, index);
    if (thread)
        thread_end(thread);
}
