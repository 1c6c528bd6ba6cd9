/* The hooks for mappings. Those that the allocator makes are its heap, and aren't recorded. */
#include <stdarg.h>
#include <sys/mman.h>

#include "hooks/allocator.h"
#include "hooks/kernel.h"
#include "hooks/next.h"
#include "hooks/thread.h"

static uint64_t whole_pages(size_t size_bytes)
{
    return ((uint64_t)size_bytes + KERNEL_PAGE_BYTES - 1) & -(uint64_t)KERNEL_PAGE_BYTES;
}

static void note_mapping(const struct arch_frame *frame, const void *address, size_t size_bytes)
{
    if (address != MAP_FAILED && !locals.is_in_allocator && process_is_awake() &&
        !allocator_has_code_at(frame->pc))
        thread_note_acquire(frame, HOLDING_MAPPING, (uintptr_t)address, whole_pages(size_bytes));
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

HOOK int munmap(void *address, size_t size_bytes)
{
    uint64_t stamp = thread_stamp_before();
    int result = NEXT(munmap)(address, size_bytes);

    if (result == 0)
        thread_note_release(stamp, HOLDING_MAPPING, (uintptr_t)address, whole_pages(size_bytes));
    return result;
}

HOOK void *mremap(void *old, size_t old_bytes, size_t size_bytes, int flags, ...)
{
    va_list rest;

    va_start(rest, flags);

    void *wanted = flags & (MREMAP_FIXED | MREMAP_DONTUNMAP) ? va_arg(rest, void *) : NULL;

    va_end(rest);

    uint64_t stamp = thread_stamp_before();
    void *address = NEXT(mremap)(old, old_bytes, size_bytes, flags, wanted);

    if (address != MAP_FAILED && !(flags & MREMAP_DONTUNMAP))
        thread_note_release(stamp, HOLDING_MAPPING, (uintptr_t)old, whole_pages(old_bytes));
    note_mapping(ARCH_OWN_FRAME(), address, size_bytes);
    return address;
}
