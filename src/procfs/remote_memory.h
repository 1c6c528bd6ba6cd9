/* A target's memory. Reading it doesn't stop it, and takes the same permission as ptrace. */
#ifndef DPROF_PROCFS_REMOTE_MEMORY_H
#define DPROF_PROCFS_REMOTE_MEMORY_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* Returns how many bytes it read before the first page that isn't readable. */
size_t remote_memory_read(pid_t tid, uint64_t address, void *bytes, size_t size_bytes);
/* Returns a descriptor to read at addresses, or -1. That is slower than remote_memory_read, which
 * makes the kernel copy each page that the process shares with another since a fork. */
int remote_memory_open(pid_t tid);
/* Reads words of the target's size, and widens them. */
bool remote_memory_read_words(pid_t tid, uint64_t address, size_t word_bytes, uint64_t *words,
                              size_t count);
/* For the tracer of a stopped thread. It can write to code, and below what a stack has used. */
bool remote_memory_patch(pid_t tid, uint64_t address, const void *bytes, size_t size_bytes);

#endif
