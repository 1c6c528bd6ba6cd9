/* The shared memory through which hooks send records to dprof: a header, a slot for each thread,
 * and chunks. It is laid out alike for 32 and 64 bits, and zeroed memory is an empty pool.
 *
 * A thread fills one chunk at a time, and links the next to it. dprof follows the links, and frees
 * each chunk that it has read. Any process may write anything here, so each side works out the
 * geometry for itself, and checks every index and length that it reads. */
#ifndef DPROF_ABI_POOL_H
#define DPROF_ABI_POOL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define POOL_NAME "dprof-pool"

enum {
    POOL_VERSION = 8,
    POOL_MIN_BYTES = 1 << 20,
    POOL_DEFAULT_BYTES = 64 << 20,
    POOL_MAX_BYTES = 1 << 30,
    POOL_CHUNK_BYTES = 4096,
    POOL_CHUNK_DATA_BYTES = POOL_CHUNK_BYTES - 8,
    POOL_WORD_BITS = 32,
    POOL_NAME_BYTES = 16,
    POOL_STOPPED = 1 << 30, /* the kernel's FUTEX_OWNER_DIED */
};

/* A 32-bit compiler would align it to four bytes, and then not store it in one piece. */
typedef uint64_t pool_u64 __attribute__((aligned(8)));

#define SHARED_LOAD(place) __atomic_load_n(&(place), __ATOMIC_RELAXED)
#define SHARED_ACQUIRE(place) __atomic_load_n(&(place), __ATOMIC_ACQUIRE)
#define SHARED_STORE(place, value) __atomic_store_n(&(place), (value), __ATOMIC_RELAXED)
#define SHARED_RELEASE(place, value) __atomic_store_n(&(place), (value), __ATOMIC_RELEASE)
/* For a counter that has one writer. */
#define SHARED_ADD(place, amount) SHARED_STORE(place, SHARED_LOAD(place) + (amount))

struct pool_header {
    pool_u64 token; /* as in struct hook_setting */
    /* 0 until dprof reads the pool, then the id of its thread, and at last POOL_STOPPED. It is a
     * robust futex, so the kernel stops the pool if that thread dies. */
    uint32_t reader_tid;
    uint32_t heartbeat;         /* dprof adds to it whenever it reads */
    uint32_t stalled_heartbeat; /* 1 + a value at which a thread has given up waiting */
    uint32_t serial;            /* gives processes their numbers, and threads their tickets */
    uint32_t slotless_events;   /* that were lost because no slot was free */
    uint32_t slotless_releases;
    pool_u64 own_read_bytes; /* what the hooks have read themselves, to judge programs */
    pool_u64 give_up_ms;     /* unless 0: when the hooks stop a pool that still has no reader */
    uint32_t lacks_memory;   /* events were lost because hooks could map no more */
    uint32_t offer_count;    /* of libraries that were sent since dprof last read the pool */
};

/* A thread may still have its ticket of an earlier pool, so each pool's start at random. */
static inline void pool_begin(struct pool_header *header, uint64_t token)
{
    header->token = token;
    header->serial = (uint32_t)token;
}

static inline bool pool_is_stopped(const struct pool_header *header)
{
    return SHARED_LOAD(header->reader_tid) & POOL_STOPPED;
}

/* Who has a thread's present chunk. dprof asks for that of an idle thread, and takes it in a later
 * round unless the thread has said otherwise. */
enum pool_claim {
    CLAIM_HELD,
    CLAIM_ASKED,
    CLAIM_TAKEN,
};

enum {
    SLOT_SEES_HEAP = 1 << 0,
    SLOT_HAS_FOREIGN_IDS = 1 << 1, /* they may belong to another PID namespace */
    SLOT_MISSES_RELEASES = 1 << 2, /* through pointers to `free` from before the attach */
};

/* Filled in once, before `ticket` is set. */
struct pool_owner {
    pool_u64 timestamp; /* when the process first had an event */
    uint32_t process;   /* its number in this pool; a fork or an exec makes a new one */
    uint32_t pid;
    uint32_t tid;
    uint32_t flags;
    char name[POOL_NAME_BYTES];
};

enum rings_answer {
    RINGS_ARE_UNKNOWN,
    RINGS_ARE_TRACED,
    RINGS_ARE_UNTRACED,
};

/* dprof sets it in `skipped_count`, to ask for new rates. A thread's own store may undo that. */
#define SLOT_WANTS_PLAN (UINT64_C(1) << 63)

struct pool_slot {
    /* Allocations that have no record. */
    pool_u64 skipped_count;
    pool_u64 skipped_bytes;
    uint32_t is_writing;
    uint32_t claim;
    uint32_t first_chunk; /* 1 + its index, until dprof has seen it */
    uint32_t dropped;     /* events that found no room */
    uint32_t dropped_releases;
    uint32_t ticket; /* not 0 from when the thread has the slot until dprof frees it */
    uint32_t has_ended;
    uint32_t rings_answer; /* from dprof: an enum rings_answer */
    struct pool_owner owner;
    uint32_t awaits_scan; /* the thread is at its process's exit, until dprof clears this */
} __attribute__((aligned(128)));

struct pool_chunk {
    uint32_t used_bytes; /* stored with release order after each record */
    uint32_t next;       /* 1 + its index; stored with release order after the last record */
    uint8_t data[POOL_CHUNK_DATA_BYTES];
};

_Static_assert(sizeof(struct pool_header) == 56 && sizeof(struct pool_slot) == 128 &&
                   offsetof(struct pool_slot, owner) == 48,
               "the layout is the same for every word size");

/* One side's private view of a pool. Both counts are whole words of their bitmaps. */
struct pool {
    struct pool_header *header;
    uint32_t *taken_slots;
    uint32_t *taken_chunks;
    struct pool_slot *slots;
    struct pool_chunk *chunks;
    uint32_t slot_count;
    uint32_t chunk_count;
};

/* How many pages come before the chunks. */
static inline size_t pool_first_chunk_page(size_t size_bytes)
{
    size_t word_count = size_bytes / POOL_CHUNK_BYTES / POOL_WORD_BITS;

    return (2 + word_count / 16 + word_count / 2 * POOL_WORD_BITS) * sizeof(struct pool_slot) /
               POOL_CHUNK_BYTES +
           1;
}

/* The memory is the caller's: zeroed, aligned to a page, and of a size within the limits. */
static inline struct pool pool_view(void *memory, size_t size_bytes)
{
    size_t page_count = size_bytes / POOL_CHUNK_BYTES;
    size_t word_count = page_count / POOL_WORD_BITS;
    size_t slots_at = sizeof(struct pool_slot) * (2 + word_count / 16);
    size_t slot_count = word_count / 2 * POOL_WORD_BITS;
    size_t first_page = pool_first_chunk_page(size_bytes);
    uint32_t *bitmaps = (uint32_t *)((struct pool_slot *)memory + 1);

    return (struct pool){
        .header = memory,
        .taken_slots = bitmaps,
        .taken_chunks = bitmaps + slot_count / POOL_WORD_BITS,
        .slots = (struct pool_slot *)memory + slots_at / sizeof(struct pool_slot),
        .chunks = (struct pool_chunk *)memory + first_page,
        .slot_count = (uint32_t)slot_count,
        .chunk_count = (uint32_t)((page_count - first_page) / POOL_WORD_BITS * POOL_WORD_BITS),
    };
}

/* Sets the lowest clear bit of `count`, so that few pages are in use. Returns 1 + its index, or 0.
 */
static inline uint32_t pool_take(uint32_t *bitmap, uint32_t count)
{
    for (uint32_t i = 0; i < count / POOL_WORD_BITS; i++) {
        uint32_t word = SHARED_LOAD(bitmap[i]);

        while (word != UINT32_MAX)
            if (__atomic_compare_exchange_n(&bitmap[i], &word, word | (word + 1), false,
                                            __ATOMIC_ACQUIRE, __ATOMIC_RELAXED))
                return i * POOL_WORD_BITS + (uint32_t)__builtin_ctz(~word) + 1;
    }
    return 0;
}

static inline void pool_give_back(uint32_t *bitmap, uint32_t index)
{
    __atomic_fetch_and(&bitmap[index / POOL_WORD_BITS], ~(UINT32_C(1) << index % POOL_WORD_BITS),
                       __ATOMIC_RELEASE);
}

#endif
