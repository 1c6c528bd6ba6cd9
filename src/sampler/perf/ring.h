/* The ring buffer that the kernel fills for one CPU. Records are read in place. */
#ifndef DPROF_SAMPLER_PERF_RING_H
#define DPROF_SAMPLER_PERF_RING_H

#include <linux/perf_event.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "unwind/unwinder.h"

enum {
    PERF_RING_MAX_RECORD_BYTES = 64 * 1024,
};

struct perf_ring {
    int cpu;
    int fd; /* of an idle event on dprof itself, so that the ring outlives any target's events */
    struct perf_event_mmap_page *control;
    size_t size_bytes;
    uint64_t head; /* as of the last refresh */
    uint64_t tail;
    uint64_t scanned; /* the unread records before this have been looked at */
    uint64_t full_at; /* the head when it was found full, until that is read; else 0 */
};

/* `size_bytes` is a power of two. On failure, errno holds the cause. */
bool perf_ring_map(struct perf_ring *ring, size_t size_bytes);
void perf_ring_unmap(struct perf_ring *ring);

/* Takes note of what the kernel has written, and returns how many bytes are unread. */
size_t perf_ring_refresh(struct perf_ring *ring);
/* Whether any unread record is a side-band one: other than a sample. It refreshes the ring. */
bool perf_ring_has_side_band(struct perf_ring *ring);
/* The next unread record that no such call has returned yet, or NULL. Only its header is sure not
 * to wrap, so `position` is for perf_ring_word_at. */
const struct perf_event_header *perf_ring_scan(struct perf_ring *ring, uint64_t *position);
uint64_t perf_ring_word_at(const struct perf_ring *ring, uint64_t position);
/* The header of the next record, or NULL. */
const struct perf_event_header *perf_ring_peek(const struct perf_ring *ring);
/* The word at that offset in the next record. */
uint64_t perf_ring_word(const struct perf_ring *ring, size_t offset);
/* The whole next record; one that wraps around is copied to `spare`. */
const void *perf_ring_record(const struct perf_ring *ring, void *spare);
/* Copies the record after the next, if there is one of that size. */
bool perf_ring_copy_second(const struct perf_ring *ring, void *record, size_t size_bytes);
/* Gives the next record's room back to the kernel. */
void perf_ring_consume(struct perf_ring *ring);

/* A record's time by dprof's monotonic clock. The kernel's takes no heed of time namespaces. */
uint64_t perf_ring_local_time(uint64_t time_ns);

struct perf_user_state {
    struct registers registers;
    struct stack_copy stack; /* within the record */
    uint64_t requested_bytes;
};

/* `words` starts at a sample's register ABI, which must not be PERF_SAMPLE_REGS_ABI_NONE. */
struct perf_user_state perf_ring_decode_user(const uint64_t *words);

#endif
