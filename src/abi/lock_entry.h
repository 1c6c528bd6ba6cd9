/* A lock's counters, in a chunk of the pool that its process keeps, and that dprof reads each tick.
 *
 * A thread that holds the lock alone writes with plain stores, since the lock itself keeps others
 * out. All other writes are atomic. */
#ifndef DPROF_ABI_LOCK_ENTRY_H
#define DPROF_ABI_LOCK_ENTRY_H

#include "abi/pool.h"

enum lock_kind {
    LOCK_MUTEX,
    LOCK_RWLOCK,
    LOCK_SPIN,
    LOCK_SEMAPHORE,
    LOCK_KIND_COUNT,
};

enum lock_origin {
    ORIGIN_STATIC, /* it lies in a module */
    ORIGIN_INIT,
    ORIGIN_USE,
    ORIGIN_OTHER, /* the entry is shared by all the locks that found none */
    ORIGIN_COUNT,
};

/* Times are in cycles. */
struct lock_entry {
    pool_u64 acquired;
    pool_u64 released;
    pool_u64 held;
    pool_u64 since;  /* when the present hold began; 0 if it isn't timed */
    uint32_t serial; /* 0 while the entry is free */
    uint32_t owner;  /* the ticket of the thread that held it alone last */
    uint32_t failed;
    uint32_t owed;            /* time held that no record stands for yet */
    uint32_t timed_timestamp; /* the low bits, of the last timed hold */
    uint16_t waiters;
    uint16_t depth;     /* how often the owner holds it */
    uint16_t estimates; /* changes whenever holds go untimed or unrecorded */
    uint8_t skip;       /* holds to leave untimed, unless someone waits */
    uint8_t skipped;    /* what that was last set to */
    uint8_t is_shared;  /* it has ORIGIN_OTHER */
    uint8_t is_on_stack;
    uint8_t beat;          /* the low bits of dprof's heartbeat, at the last timed hold */
    uint8_t careful_beats; /* for which every hold is still to be timed */
};

enum {
    LOCK_ENTRIES_PER_CHUNK = POOL_CHUNK_BYTES / sizeof(struct lock_entry),
};

_Static_assert(sizeof(struct lock_entry) == 64, "an entry has a cache line to itself");

#endif
