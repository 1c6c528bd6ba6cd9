/* The hooks for mappings. Those that the allocator makes are its heap, and aren't recorded. */
#include <stdarg.h>
#include <sys/mman.h>

#include "hooks/bind/allocator.h"
#include "hooks/bind/next.h"
#include "hooks/heap/heap.h"
#include "hooks/sys/kernel.h"
#include "hooks/sys/own_memory.h"
#include "hooks/unwind/stack.h"

static void note_mapping(const struct arch_frame *frame, const void *address, size_t size_bytes)
{
    if (address != MAP_FAILED && !HEAP_IS_IN_ALLOCATOR && process_is_awake() &&
        !allocator_has_code_at(frame->pc))
        stack_note_acquire(frame, ACQUIRED_MAPPING, (uintptr_t)address,
                           kernel_whole_pages(size_bytes));
}

#define MAPPING_HOOK(name, offset_type)                                                            \
    HOOK void *name(void *wanted, size_t size_bytes, int protection, int flags, int fd,            \
                    offset_type offset)                                                            \
    {                                                                                              \
        void *address = NEXT(name)(wanted, size_bytes, protection, flags, fd, offset);             \
                                                                                                   \
        note_mapping(ARCH_OWN_FRAME(), address, size_bytes);                                       \
        return address;                                                                            \
    }

MAPPING_HOOK(mmap, off_t)
MAPPING_HOOK(mmap64, off64_t)

static int unmap(void *address, size_t size_bytes)
{
    uint64_t timestamp = thread_timestamp_before();
    int result = NEXT(munmap)(address, size_bytes);

    if (result == 0)
        thread_note_release(timestamp, ACQUIRED_MAPPING, (uintptr_t)address,
                            kernel_whole_pages(size_bytes));
    return result;
}

/* A program may unmap what it finds in /proc, or a range that it takes to be its own or empty. The
 * hooks' memory stays. Where there is nothing else, the call fails as it does for sealed memory. */
HOOK int munmap(void *address, size_t size_bytes)
{
    struct address_range range = {(uintptr_t)address,
                                  (uintptr_t)address + (uintptr_t)kernel_whole_pages(size_bytes)};
    struct address_range own = own_memory_find(range);
    bool has_unmapped = false;

    if (own.start == own.end || range.start % arch_page_bytes())
        return unmap(address, size_bytes);
    for (; range.start < range.end; range.start = own.end) {
        own = own_memory_find(range);
        if (own.start == range.start)
            continue;
        if (unmap((void *)range.start, own.start - range.start) != 0)
            return -1;
        has_unmapped = true;
    }
    if (!has_unmapped)
        errno = EPERM;
    return has_unmapped ? 0 : -1;
}

HOOK void *mremap(void *old, size_t old_bytes, size_t size_bytes, int flags, ...)
{
    va_list rest;

    va_start(rest, flags);

    void *wanted = flags & (MREMAP_FIXED | MREMAP_DONTUNMAP) ? va_arg(rest, void *) : NULL;

    va_end(rest);

    uint64_t timestamp = thread_timestamp_before();
    void *address = NEXT(mremap)(old, old_bytes, size_bytes, flags, wanted);

    if (address != MAP_FAILED && !(flags & MREMAP_DONTUNMAP))
        thread_note_release(timestamp, ACQUIRED_MAPPING, (uintptr_t)old,
                            kernel_whole_pages(old_bytes));
    note_mapping(ARCH_OWN_FRAME(), address, size_bytes);
    return address;
}
