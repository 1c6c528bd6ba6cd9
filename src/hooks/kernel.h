/* System calls for the hooks' own needs. They reach no hook, are no cancellation points, and leave
 * errno as it was. */
#ifndef DPROF_HOOKS_KERNEL_H
#define DPROF_HOOKS_KERNEL_H

#include <errno.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#ifdef SYS_mmap2
#define KERNEL_MMAP SYS_mmap2
#else
#define KERNEL_MMAP SYS_mmap
#endif

enum {
    KERNEL_PAGE_BYTES = 4096,
};

#define KERNEL_PAGE_ALIGNED __attribute__((aligned(KERNEL_PAGE_BYTES)))

/* Yields -1 on failure. */
#define KERNEL_CALL(...)                                                                           \
    __extension__({                                                                                \
        int errno_ = errno;                                                                        \
        long result_ = syscall(__VA_ARGS__);                                                       \
                                                                                                   \
        errno = errno_;                                                                            \
        result_;                                                                                   \
    })

/* Maps a descriptor as shared memory, or for -1, private pages. Returns NULL on failure. */
static inline void *kernel_map(size_t size_bytes, int fd)
{
    long flags = fd < 0 ? MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE : MAP_SHARED;
    long address = KERNEL_CALL(KERNEL_MMAP, 0L, size_bytes, (long)(PROT_READ | PROT_WRITE), flags,
                               (long)fd, 0L);

    return address == -1 ? NULL : (void *)address;
}

/* Private pages of which few will be touched, so that huge ones would be a waste. */
static inline void *kernel_map_sparse(size_t size_bytes)
{
    void *memory = kernel_map(size_bytes, -1);

    if (memory)
        KERNEL_CALL(SYS_madvise, memory, size_bytes, MADV_NOHUGEPAGE);
    return memory;
}

/* Zeroes whole pages of private memory, and gives them back unless they are locked. */
static inline void kernel_wipe(void *memory, size_t size_bytes)
{
    if (KERNEL_CALL(SYS_madvise, memory, size_bytes, MADV_DONTNEED) != 0)
        __builtin_memset(memory, 0, size_bytes);
}

#endif
