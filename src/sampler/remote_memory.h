/* Reads a target's memory, without stopping it. It takes the same permission as ptrace. */
#ifndef DPROF_SAMPLER_REMOTE_MEMORY_H
#define DPROF_SAMPLER_REMOTE_MEMORY_H

#include <stdint.h>
#include <sys/uio.h>

/* Returns how many bytes it read before the first page that isn't readable. */
static inline size_t remote_memory_read(pid_t tid, uint64_t address, void *bytes, size_t size_bytes)
{
    struct iovec local = {bytes, size_bytes};
    struct iovec remote = {(void *)(uintptr_t)address, size_bytes};
    ssize_t got = process_vm_readv(tid, &local, 1, &remote, 1, 0);

    return got < 0 ? 0 : (size_t)got;
}

#endif
