/* Finds a lock's entry by its address, without a lock of its own. A fork wipes the table. */
#ifndef DPROF_HOOKS_LOCKS_LOCK_TABLE_H
#define DPROF_HOOKS_LOCKS_LOCK_TABLE_H

#include "abi/lock_entry.h"
#include "arch/native.h"
#include "hooks/sys/kernel.h"

enum {
    LOCK_PLACE_BITS = 15,
    LOCK_PROBES = 16,
    LOCK_INDEX_BITS = 16,
    LOCK_ORDINARY_ENTRIES = 8192,
    LOCK_STATIC_ENTRIES = LOCK_ORDINARY_ENTRIES + 512, /* up to which a static lock gets one */
    LOCK_MAX_ENTRIES =
        LOCK_ORDINARY_ENTRIES + 1024, /* the rest are for locks that are waited for */
};

struct lock_table {
    struct lock_entry *other; /* for those that found none; NULL until there is one */
    struct lock_entry *chunks[LOCK_MAX_ENTRIES / LOCK_ENTRIES_PER_CHUNK];
    uint32_t taken[LOCK_MAX_ENTRIES / POOL_WORD_BITS];
    uint32_t taken_count;
    uint32_t serial;
    uint32_t watched_count;
    bool is_watched[LOCK_MAX_ENTRIES]; /* for the freeing of the block that holds it */
    struct {
        const uintptr_t *slot;
        uintptr_t pc;
    } frames[LOCK_MAX_ENTRIES]; /* for a lock on a stack: the return address of the frame that has
                                   it */
    /* An address, above an entry's index. The probes of the last may run into one more page. */
    pool_u64 places[(1 << LOCK_PLACE_BITS) + ARCH_MAX_PAGE_BYTES / 8] KERNEL_PAGE_ALIGNED;
};

extern struct lock_table *lock_table __attribute__((visibility("hidden")));

enum lock_occasion {
    OCCASION_INIT,
    OCCASION_USE,
    OCCASION_WAIT,
};

bool lock_table_start(void);
void lock_table_reset(void);
struct lock_entry *lock_table_search(const volatile void *lock);
/* Gives the lock an entry, or else the one for others. Returns NULL if nothing can be recorded. */
struct lock_entry *lock_table_add(const struct arch_frame *frame, const volatile void *lock,
                                  enum lock_kind kind, enum lock_occasion occasion);
/* For a lock on a stack. Removes it and returns NULL if another call's frame is there now. */
struct lock_entry *lock_table_check_frame(const volatile void *lock);
void lock_table_remove(const volatile void *lock);

static inline pool_u64 *lock_table_home(const volatile void *lock)
{
    return &lock_table->places[(uint32_t)((uintptr_t)lock >> 2) * UINT32_C(0x9e3779b1) >>
                               (32 - LOCK_PLACE_BITS)];
}

static inline struct lock_entry *lock_table_entry(uint64_t word)
{
    uint16_t index = (uint16_t)word;

    return lock_table->chunks[index / LOCK_ENTRIES_PER_CHUNK] + index % LOCK_ENTRIES_PER_CHUNK;
}

/* Returns NULL if it has no entry of its own. */
static inline struct lock_entry *lock_table_find(const volatile void *lock)
{
    uint64_t word = SHARED_ACQUIRE(*lock_table_home(lock));

    if (__builtin_expect(word && word >> LOCK_INDEX_BITS == (uintptr_t)lock, 1))
        return lock_table_entry(word);
    return lock_table_search(lock);
}

#endif
