/* One thread's end of the pool. A record costs plain stores; only a change of chunk touches what
 * threads share. Its position is kept privately, so that nothing in the pool can misdirect a write.
 */
#ifndef DPROF_HOOKS_POOL_BUFFER_H
#define DPROF_HOOKS_POOL_BUFFER_H

#include "abi/hook_record.h"

enum {
    BUFFER_PREFETCH_BYTES = 256,
};

struct buffer {
    struct pool_slot *slot;
    const struct pool *pool;
    struct pool_chunk *chunk;
    uint32_t used_bytes;
    uint32_t ticket;
    bool is_in_reserve;      /* the chunk is one of those that are kept for releases */
    bool waits;              /* for room, while dprof is alive */
    bool has_waited_in_vain; /* for a persistent chunk */
    bool is_linking;         /* a new chunk to the last */
    bool has_tables;         /* in other chunks, which dprof takes back along with this one */
};

/* Takes a slot. Returns false if none is free. */
bool buffer_open(struct buffer *buffer, const struct pool *pool, const struct pool_owner *owner,
                 bool waits);
/* Has writers stop a new pool unless dprof takes it soon. */
void buffer_expect_reader(struct pool_header *header);
void buffer_settle_claim(struct buffer *buffer);
/* Both return 1 + the index of a chunk, or 0. The second takes one only if many are free. */
uint32_t buffer_take_chunk(const struct buffer *buffer);
uint32_t buffer_take_spare_chunk(const struct buffer *buffer);
/* The same for a chunk that stays with the process. It comes from the lower half of the pool, so
 * that such chunks can't starve the records. */
uint32_t buffer_take_persistent_chunk(struct buffer *buffer, const struct pool *pool);
bool buffer_change_chunk(struct buffer *buffer, uint32_t size_bytes, bool is_release);

/* Records are written between this and buffer_end. Returns false once dprof has stopped.
 *
 * No fence orders the store before the loads. dprof makes up for that: it leaves a whole round
 * between asking for a chunk and looking at `is_writing`. */
static inline bool buffer_begin(struct buffer *buffer)
{
    SHARED_STORE(buffer->slot->is_writing, 1);
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    if (__builtin_expect(SHARED_LOAD(buffer->slot->claim) != CLAIM_HELD, 0))
        buffer_settle_claim(buffer);
    return !pool_is_stopped(buffer->pool->header);
}

/* The same, but it returns false wherever that would have more to do. */
static inline bool buffer_try_begin(struct buffer *buffer)
{
    struct pool_slot *slot = buffer->slot;

    SHARED_STORE(slot->is_writing, 1);
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    return SHARED_LOAD(slot->claim) == CLAIM_HELD && !pool_is_stopped(buffer->pool->header);
}

static inline void buffer_end(struct buffer *buffer)
{
    SHARED_RELEASE(buffer->slot->is_writing, 0);
}

/* Returns room for a record of that size, or NULL if the pool is full. A lost release would look
 * like a leak, so releases have a part of the pool to themselves. */
static inline struct hook_record *buffer_reserve(struct buffer *buffer, uint32_t size_bytes,
                                                 bool is_release)
{
    bool has_room = buffer->chunk && buffer->used_bytes + size_bytes <= POOL_CHUNK_DATA_BYTES &&
                    (is_release || !buffer->is_in_reserve);

    if (__builtin_expect(!has_room, 0) && !buffer_change_chunk(buffer, size_bytes, is_release))
        return NULL;
    return (struct hook_record *)(void *)(buffer->chunk->data + buffer->used_bytes);
}

static inline void buffer_commit(struct buffer *buffer, uint32_t size_bytes)
{
    buffer->used_bytes += size_bytes;
    SHARED_RELEASE(buffer->chunk->used_bytes, buffer->used_bytes);
    /* dprof's CPU has read these lines last. */
    __builtin_prefetch(buffer->chunk->data + buffer->used_bytes + BUFFER_PREFETCH_BYTES, 1);
}

#endif
