#include "hooks/pool_mapping.h"

#include <sys/param.h>

#include "hooks/kernel.h"
#include "hooks/own_memory.h"
#include "hooks/process.h"

enum {
    FIRST_CHUNKS = 64,
    MAX_NAPS = 100,
    NAP_NS = 100000,
};

struct place {
    struct pool pool;
    size_t file_bytes;
    size_t mapped_bytes; /* it never shrinks */
};

static struct place places[2];
static struct place *latest = places;

static size_t bytes_up_to(const struct pool *pool, uint32_t chunk_count)
{
    return (size_t)((uintptr_t)pool->chunks - (uintptr_t)pool->header) +
           (size_t)chunk_count * POOL_CHUNK_BYTES;
}

/* No thread waits long for another, which may have been preempted or jumped away from. */
static bool take_turn(void)
{
    for (int i = 0; i < MAX_NAPS; i++) {
        if (!__atomic_exchange_n(&process.wiped->is_mapping_pool, 1, __ATOMIC_ACQUIRE))
            return true;
        kernel_nap(NAP_NS);
    }
    return false;
}

static void end_turn(void)
{
    SHARED_RELEASE(process.wiped->is_mapping_pool, 0);
}

static bool grow(struct place *place, size_t size_bytes)
{
    if (size_bytes > place->mapped_bytes &&
        own_memory_grow(place->pool.header, place->mapped_bytes, size_bytes))
        SHARED_RELEASE(place->mapped_bytes, size_bytes);
    return size_bytes <= place->mapped_bytes;
}

bool pool_mapping_reach(const struct pool *pool, uint32_t chunk_count)
{
    struct place *place = &places[pool != &places[0].pool];

    if (bytes_up_to(pool, chunk_count) <= SHARED_ACQUIRE(place->mapped_bytes))
        return true;
    if (!take_turn())
        return false;

    bool has_grown = bytes_up_to(pool, chunk_count) <= place->mapped_bytes ||
                     grow(place, bytes_up_to(pool, MIN(2 * chunk_count, pool->chunk_count))) ||
                     grow(place, bytes_up_to(pool, chunk_count));

    end_turn();
    return has_grown;
}

/* A pool that is larger than the last in its place may find no room to grow there. */
static void *map(struct place *place, int fd, size_t file_bytes)
{
    size_t size_bytes = (pool_first_chunk_page(file_bytes) + FIRST_CHUNKS) * POOL_CHUNK_BYTES;
    void *memory = place->pool.header;

    if (memory && file_bytes <= place->file_bytes)
        return own_memory_replace(memory, MIN(place->mapped_bytes, file_bytes), fd) ? memory : NULL;
    memory = own_memory_map_file(fd, &size_bytes, file_bytes);
    if (memory) {
        place->file_bytes = file_bytes;
        SHARED_RELEASE(place->mapped_bytes, size_bytes);
    }
    return memory;
}

const struct pool *pool_mapping_open(int fd, size_t size_bytes)
{
    struct place *place = &places[latest == places];
    void *memory = take_turn() ? map(place, fd, size_bytes) : NULL;

    if (memory) {
        place->pool = pool_view(memory, size_bytes);
        latest = place;
    }
    end_turn();
    return memory ? &place->pool : NULL;
}

void pool_mapping_close(void)
{
    if (!latest->pool.header)
        return;
    take_turn();
    if (own_memory_replace(latest->pool.header, latest->mapped_bytes, -1))
        SHARED_STORE(latest->pool.header->keeper, POOL_STOPPED);
    end_turn();
}
