/* Adds up the resident memory that glibc's allocator keeps free, by following its lists while the
 * process runs. A list that changes meanwhile is left where it broke, so the sum can only be low.
 * The few chunks in the threads' own caches don't count. A zeroed structure is idle. */
#ifndef DPROF_HEAP_FREE_LISTS_H
#define DPROF_HEAP_FREE_LISTS_H

#include "heap/glibc.h"

struct free_list {
    uint64_t chunk;      /* the next to read */
    uint64_t previous;   /* in a doubly linked list; else 0 */
    uint64_t end;        /* the bin of such a list */
    uint64_t size_bytes; /* of every chunk in a singly linked list; else 0 */
};

struct free_lists {
    VEC(struct free_list) lists; /* what is left to follow */
    uint64_t sum_bytes;
};

/* `start` and `end` are those of the data that has the first arena. Fails if there is none. */
bool free_lists_start(struct free_lists *free_lists, pid_t tid, uint64_t start, uint64_t end);
/* Goes on until the deadline. The sum never passes `most_bytes`. */
void free_lists_follow(struct free_lists *free_lists, pid_t tid, uint64_t most_bytes,
                       uint64_t deadline_ns);

#endif
