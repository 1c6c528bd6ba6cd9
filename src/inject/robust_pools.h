/* Maps pools so that the kernel stops them when dprof dies, however it dies.
 *
 * Each pool's `reader_tid` word is a robust futex of the thread that started the list, which must
 * outlive every pool and use no robust mutex. The list that the kernel walks lies in private pages,
 * where no target can change it. One thread at a time maps and unmaps. */
#ifndef DPROF_INJECT_ROBUST_POOLS_H
#define DPROF_INJECT_ROBUST_POOLS_H

#include <linux/futex.h>
#include <stddef.h>
#include <sys/types.h>

struct robust_pools {
    struct robust_list_head head;
    struct robust_list_head *old_head;
    pid_t tid; /* 0 until it is started */
};

/* The list must stay at its address, and be ended on the same thread. */
void robust_pools_start(struct robust_pools *pools);
void robust_pools_end(struct robust_pools *pools);

/* Returns NULL on failure, with errno set. */
void *robust_pools_map(struct robust_pools *pools, int fd, size_t size_bytes);
void robust_pools_unmap(struct robust_pools *pools, void *memory, size_t size_bytes);

#endif
