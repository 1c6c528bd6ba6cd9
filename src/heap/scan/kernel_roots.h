/* The pointers that a program has left with the kernel, to get them back with an event: those in
 * its epoll sets and its timers. A server may have no other pointer to a connection. */
#ifndef DPROF_HEAP_SCAN_KERNEL_ROOTS_H
#define DPROF_HEAP_SCAN_KERNEL_ROOTS_H

#include <sys/types.h>

#include "base/vec.h"

/* Replaces the list with the process's epoll descriptors. With many descriptors that is slow, so it
 * is done before the process is stopped. */
void kernel_roots_list(pid_t tid, u32_vec *descriptors);
/* Adds to the words. */
void kernel_roots_read(pid_t tid, const u32_vec *descriptors, u64_vec *words);

#endif
