#include "sampler/perf/merge.h"

#include "base/clock.h"

enum {
    SAMPLE_TIME_OFFSET = sizeof(struct perf_event_header) + 2 * sizeof(uint32_t),
};

struct merged_ring {
    uint64_t time_ns; /* of its next record */
    struct perf_ring *ring;
    const struct perf_reader *reader;
};

static uint64_t next_time_ns(const struct perf_ring *ring, const struct perf_reader *reader)
{
    const struct perf_event_header *header = perf_ring_peek(ring);

    if (!header)
        return UINT64_MAX;
    return perf_ring_local_time(perf_ring_word(ring, header->type == PERF_RECORD_SAMPLE
                                                         ? SAMPLE_TIME_OFFSET
                                                         : header->size - reader->time_from_end));
}

bool perf_merge_add(struct perf_merge *merge, struct perf_ring *ring,
                    const struct perf_reader *reader)
{
    size_t unread_bytes = perf_ring_refresh(ring);
    bool is_full = unread_bytes + reader->largest_bytes > ring->size_bytes;

    if (is_full && !ring->full_at)
        ring->full_at = ring->head;
    if (unread_bytes)
        vec_push(&merge->heap, (struct merged_ring){next_time_ns(ring, reader), ring, reader});
    return is_full;
}

static void sift_down(struct merged_ring *heap, size_t count)
{
    struct merged_ring top = heap[0];
    size_t at = 0;

    for (size_t child = 1; child < count; at = child, child = 2 * at + 1) {
        child += child + 1 < count && heap[child + 1].time_ns < heap[child].time_ns;
        if (heap[child].time_ns >= top.time_ns)
            break;
        heap[at] = heap[child];
    }
    heap[at] = top;
}

/* A mapping is in its ring before any sample can depend on it. So it is enough to have read every
 * head after `until_ns` has passed. */
void perf_merge_run(struct perf_merge *merge, uint64_t until_ns)
{
    /* A record that seems to be far ahead must not hold up the rest. */
    uint64_t future_ns = clock_now_ns() + NS_PER_S;
    struct merged_ring *top = merge->heap.items;

    vec_sort(&merge->heap, vec_compare_leading_key);
    while (merge->heap.count && top->time_ns != UINT64_MAX &&
           (top->time_ns < until_ns || top->time_ns >= future_ns)) {
        struct perf_ring *ring = top->ring;
        const struct perf_reader *reader = top->reader;
        uint64_t time_ns = MIN(top->time_ns, until_ns);

        reader->handle(reader->context, perf_ring_record(ring, merge->spare), time_ns, ring->cpu);
        perf_ring_consume(ring);
        if (ring->full_at && ring->tail >= ring->full_at) {
            ring->full_at = 0;
            if (reader->note_overflow)
                reader->note_overflow(reader->context, time_ns);
        }
        top->time_ns = next_time_ns(ring, reader);
        sift_down(top, merge->heap.count);
    }
    merge->heap.count = 0;
}
