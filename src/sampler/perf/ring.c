#include "sampler/perf/ring.h"

#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "arch/sampled_registers.h"
#include "procfs/system.h"

static size_t mapped_bytes(const struct perf_ring *ring)
{
    return ring->size_bytes + (size_t)sysconf(_SC_PAGESIZE);
}

bool perf_ring_map(struct perf_ring *ring, size_t size_bytes)
{
    ring->size_bytes = size_bytes;

    void *pages = mmap(NULL, mapped_bytes(ring), PROT_READ | PROT_WRITE, MAP_SHARED, ring->fd, 0);

    ring->control = pages == MAP_FAILED ? NULL : pages;
    return ring->control != NULL;
}

void perf_ring_unmap(struct perf_ring *ring)
{
    if (ring->control)
        munmap(ring->control, mapped_bytes(ring));
    ring->control = NULL;
}

size_t perf_ring_refresh(struct perf_ring *ring)
{
    /* Pairs with the kernel's barrier: the records before the head are complete. */
    ring->head = __atomic_load_n(&ring->control->data_head, __ATOMIC_ACQUIRE);
    return ring->head - ring->tail;
}

static const void *place_of(const struct perf_ring *ring, uint64_t position)
{
    return (const char *)ring->control + ring->control->data_offset +
           (position & (ring->size_bytes - 1));
}

/* Records are made of whole words, so no header or word wraps. */
const struct perf_event_header *perf_ring_peek(const struct perf_ring *ring)
{
    return ring->tail < ring->head ? place_of(ring, ring->tail) : NULL;
}

bool perf_ring_has_side_band(struct perf_ring *ring)
{
    perf_ring_refresh(ring);
    if (ring->scanned < ring->tail)
        ring->scanned = ring->tail;
    while (ring->scanned < ring->head) {
        const struct perf_event_header *header = place_of(ring, ring->scanned);

        if (header->type != PERF_RECORD_SAMPLE || !header->size)
            return true;
        ring->scanned += header->size;
    }
    return false;
}

const struct perf_event_header *perf_ring_scan(struct perf_ring *ring, uint64_t *position)
{
    *position = ring->scanned < ring->tail ? ring->tail : ring->scanned;
    if (*position >= ring->head)
        return NULL;

    const struct perf_event_header *header = place_of(ring, *position);

    ring->scanned = header->size ? *position + header->size : ring->head;
    return header;
}

uint64_t perf_ring_word_at(const struct perf_ring *ring, uint64_t position)
{
    return *(const uint64_t *)place_of(ring, position);
}

uint64_t perf_ring_word(const struct perf_ring *ring, size_t offset)
{
    return perf_ring_word_at(ring, ring->tail + offset);
}

bool perf_ring_copy_second(const struct perf_ring *ring, void *record, size_t size_bytes)
{
    uint64_t position = ring->tail + perf_ring_peek(ring)->size;
    const struct perf_event_header *header = place_of(ring, position);

    if (position >= ring->head || header->size != size_bytes)
        return false;
    for (size_t offset = 0; offset < size_bytes; offset += sizeof(uint64_t))
        memcpy((char *)record + offset, place_of(ring, position + offset), sizeof(uint64_t));
    return true;
}

const void *perf_ring_record(const struct perf_ring *ring, void *spare)
{
    const struct perf_event_header *header = place_of(ring, ring->tail);
    size_t until_end = ring->size_bytes - (ring->tail & (ring->size_bytes - 1));

    if (header->size <= until_end)
        return header;
    memcpy(spare, header, until_end);
    memcpy((char *)spare + until_end, place_of(ring, 0), header->size - until_end);
    return spare;
}

void perf_ring_consume(struct perf_ring *ring)
{
    const struct perf_event_header *header = place_of(ring, ring->tail);

    ring->tail = header->size ? ring->tail + header->size : ring->head;
    /* The release keeps the reads of the record before the kernel's next writes over it. */
    __atomic_store_n(&ring->control->data_tail, ring->tail, __ATOMIC_RELEASE);
}

static int64_t clock_offset_ns;

static void read_clock_offset(void)
{
    clock_offset_ns = procfs_read_clock_offset();
}

uint64_t perf_ring_local_time(uint64_t time_ns)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, read_clock_offset);
    return time_ns + (uint64_t)clock_offset_ns;
}

struct perf_user_state perf_ring_decode_user(const uint64_t *words)
{
    struct perf_user_state user = {.registers = arch_registers_from_perf(words + 1),
                                   .requested_bytes = words[1 + ARCH_REGISTER_COUNT]};
    const uint64_t *bytes = words + 1 + ARCH_REGISTER_COUNT + 1;

    user.registers.is_compat = words[0] == PERF_SAMPLE_REGS_ABI_32;
    user.stack = (struct stack_copy){.address = user.registers.values[ARCH_REGISTER_SP],
                                     .bytes = (const uint8_t *)bytes};
    if (user.requested_bytes)
        user.stack.size_bytes =
            MIN(bytes[user.requested_bytes / sizeof *bytes], user.requested_bytes);
    return user;
}
