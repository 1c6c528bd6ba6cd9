/* Maps pools so that the kernel stops them when dprof dies, however it dies.
 *
 * Each pool's `keeper` word is a robust futex of the thread that started the keeper, which must
 * outlive every pool and use no robust mutex. The list that the kernel walks lies in private pages,
 * where no target can change it. One thread at a time maps and unmaps. */
#ifndef DPROF_INJECT_ROBUST_POOLS_H
#define DPROF_INJECT_ROBUST_POOLS_H

#include <linux/futex.h>
#include <stddef.h>
#include <sys/types.h>

struct pool_keeper {
    struct robust_list_head head;
    struct robust_list_head *old_head;
    pid_t tid; /* 0 until it is started */
};

/* The keeper must stay at its address, and be ended on the same thread. */
void pool_keeper_start(struct pool_keeper *keeper);
void pool_keeper_end(struct pool_keeper *keeper);

/* Returns NULL on failure, with errno set. */
void *pool_keeper_map(struct pool_keeper *keeper, int fd, size_t size_bytes);
void pool_keeper_unmap(struct pool_keeper *keeper, void *memory, size_t size_bytes);

#endif
