#include "hooks/pool/buffer.h"

#include "arch/timestamp.h"
#include "hooks/pool/pool_mapping.h"
#include "hooks/sys/kernel.h"

enum {
    NAP_NS = 200 * 1000,
    PATIENCE_MS = 800,
    READER_TIMEOUT_MS = 2000,
};

bool buffer_open(struct buffer *buffer, const struct pool *pool, const struct pool_owner *owner,
                 bool waits)
{
    uint32_t number = pool_take(pool->taken_slots, pool->slot_count);

    if (!number)
        return false;
    *buffer = (struct buffer){
        .slot = &pool->slots[number - 1],
        .pool = pool,
        .ticket = __atomic_add_fetch(&pool->header->serial, 1, __ATOMIC_RELAXED) | 1U << 31,
        .waits = waits};
    buffer->slot->owner = *owner;
    SHARED_RELEASE(buffer->slot->ticket, buffer->ticket);
    return true;
}

void buffer_settle_claim(struct buffer *buffer)
{
    if (__atomic_exchange_n(&buffer->slot->claim, CLAIM_HELD, __ATOMIC_ACQ_REL) == CLAIM_TAKEN) {
        buffer->chunk = NULL;
        buffer->has_tables = false;
    }
}

static uint32_t count_ordinary_chunks(const struct pool *pool)
{
    return pool->chunk_count / POOL_WORD_BITS * 3 / 4 * POOL_WORD_BITS;
}

static int64_t now_ms(void)
{
    return (int64_t)(timestamp_read(false, false) / 1000000);
}

void buffer_expect_reader(struct pool_header *header)
{
    SHARED_STORE(header->give_up_ms, (uint64_t)now_ms() + READER_TIMEOUT_MS);
}

/* dprof may have died before it took the pool, and then the kernel can't tell of that. */
static void check_reader(struct pool_header *header)
{
    uint64_t give_up_ms = SHARED_LOAD(header->give_up_ms);
    uint32_t none = 0;

    if (!SHARED_LOAD(header->reader_tid) && give_up_ms && (uint64_t)now_ms() > give_up_ms)
        __atomic_compare_exchange_n(&header->reader_tid, &none, POOL_STOPPED, false,
                                    __ATOMIC_RELAXED, __ATOMIC_RELAXED);
}

/* Returns 1 + the index of one of the first `count` chunks, or 0. */
static uint32_t take(const struct pool *pool, uint32_t count)
{
    uint32_t number = pool_take(pool->taken_chunks, count);

    if (!number || pool_mapping_reach(pool, number))
        return number;
    pool_give_back(pool->taken_chunks, number - 1);
    SHARED_STORE(pool->header->lacks_memory, 1);
    return 0;
}

/* Once one thread has given up, none waits again until dprof shows life. */
static bool is_worth_waiting(const struct pool_header *header, uint32_t heartbeat)
{
    return SHARED_LOAD(header->stalled_heartbeat) != heartbeat + 1 && !pool_is_stopped(header) &&
           !SHARED_LOAD(header->lacks_memory);
}

static uint32_t wait_for_chunk(const struct pool *pool)
{
    struct pool_header *header = pool->header;
    uint32_t heartbeat = SHARED_LOAD(header->heartbeat);
    uint32_t number = take(pool, count_ordinary_chunks(pool));
    int64_t give_up_ms = number ? 0 : now_ms() + PATIENCE_MS;

    while (!number && is_worth_waiting(header, heartbeat)) {
        kernel_nap(NAP_NS);
        if (heartbeat != SHARED_LOAD(header->heartbeat)) {
            heartbeat = SHARED_LOAD(header->heartbeat);
            give_up_ms = now_ms() + PATIENCE_MS;
        } else if (now_ms() > give_up_ms) {
            SHARED_STORE(header->stalled_heartbeat, heartbeat + 1);
        }
        number = take(pool, count_ordinary_chunks(pool));
    }
    return number;
}

uint32_t buffer_take_chunk(const struct buffer *buffer)
{
    const struct pool *pool = buffer->pool;

    return buffer->waits ? wait_for_chunk(pool) : take(pool, count_ordinary_chunks(pool));
}

uint32_t buffer_take_spare_chunk(const struct buffer *buffer)
{
    return take(buffer->pool, count_ordinary_chunks(buffer->pool) / 2);
}

/* Such chunks may fill their half for good, so a thread waits in vain only once. */
uint32_t buffer_take_persistent_chunk(struct buffer *buffer, const struct pool *pool)
{
    uint32_t number = take(pool, pool->chunk_count / 2);

    if (number || !buffer->waits || buffer->has_waited_in_vain)
        return number;
    for (int64_t give_up_ms = now_ms() + PATIENCE_MS;
         !number && now_ms() < give_up_ms &&
         is_worth_waiting(pool->header, SHARED_LOAD(pool->header->heartbeat));) {
        kernel_nap(NAP_NS);
        number = take(pool, pool->chunk_count / 2);
    }
    buffer->has_waited_in_vain = !number;
    return number;
}

bool buffer_change_chunk(struct buffer *buffer, uint32_t size_bytes, bool is_release)
{
    const struct pool *pool = buffer->pool;
    uint32_t number = buffer_take_chunk(buffer);

    check_reader(pool->header);
    if (!number && is_release)
        number = take(pool, pool->chunk_count);
    if (!number)
        return false;

    struct pool_chunk *chunk = &pool->chunks[number - 1];

    SHARED_STORE(chunk->used_bytes, 0);
    SHARED_STORE(chunk->next, 0);
    SHARED_STORE(buffer->is_linking, true);
    if (buffer->chunk)
        SHARED_RELEASE(buffer->chunk->next, number);
    else
        SHARED_RELEASE(buffer->slot->first_chunk, number);
    buffer->chunk = chunk;
    buffer->used_bytes = 0;
    buffer->is_in_reserve = number > count_ordinary_chunks(pool);
    SHARED_RELEASE(buffer->is_linking, false);
    return size_bytes <= POOL_CHUNK_DATA_BYTES;
}
