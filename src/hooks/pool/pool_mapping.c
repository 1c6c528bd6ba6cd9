#include "hooks/pool/pool_mapping.h"

#include <sys/param.h>

#include "hooks/sys/own_memory.h"

enum {
    FIRST_CHUNKS = 64,
};

struct place {
    struct pool pool;
    size_t file_bytes;
    size_t mapped_bytes; /* at least; it never shrinks */
};

static struct place places[2];
static struct place *latest = places;

static size_t bytes_up_to(const struct pool *pool, uint32_t chunk_count)
{
    return (size_t)((uintptr_t)pool->chunks - (uintptr_t)pool->header) +
           (size_t)chunk_count * POOL_CHUNK_BYTES;
}

/* It takes no lock: a thread may be preempted, forked or jumped away from just as it has grown the
 * mapping. The next one then finds out from the kernel. */
static bool grow(struct place *place, size_t size_bytes)
{
    size_t known_bytes = SHARED_ACQUIRE(place->mapped_bytes);

    while (known_bytes < size_bytes) {
        size_t found_bytes = own_memory_grow(place->pool.header, known_bytes, size_bytes);

        if (found_bytes == known_bytes)
            return false;
        if (__atomic_compare_exchange_n(&place->mapped_bytes, &known_bytes, found_bytes, false,
                                        __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE))
            known_bytes = found_bytes;
    }
    return true;
}

bool pool_mapping_reach(const struct pool *pool, uint32_t chunk_count)
{
    struct place *place = &places[pool != &places[0].pool];

    return bytes_up_to(pool, chunk_count) <= SHARED_ACQUIRE(place->mapped_bytes) ||
           grow(place, bytes_up_to(pool, MIN(2 * chunk_count, pool->chunk_count))) ||
           grow(place, bytes_up_to(pool, chunk_count));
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
    void *memory = map(place, fd, size_bytes);

    if (memory) {
        place->pool = pool_view(memory, size_bytes);
        latest = place;
    }
    return memory ? &place->pool : NULL;
}

void pool_mapping_close(void)
{
    if (!latest->pool.header)
        return;
    SHARED_RELEASE(latest->mapped_bytes,
                   own_memory_measure(latest->pool.header, latest->mapped_bytes));
    if (own_memory_replace(latest->pool.header, latest->mapped_bytes, -1))
        SHARED_STORE(latest->pool.header->reader_tid, POOL_STOPPED);
}
