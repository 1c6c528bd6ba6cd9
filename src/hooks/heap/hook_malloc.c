/* The hooks for C's allocation functions. */
#include <malloc.h>
#include <stdlib.h>
#include <string.h>

#include "hooks/bind/allocator.h"
#include "hooks/bind/next.h"
#include "hooks/heap/heap.h"

#define OUT_OF_LINE static __attribute__((noinline))

/* Whether the call can jump straight to the allocator. */
static inline __attribute__((always_inline)) bool passes_over(size_t stratum, size_t size_bytes)
{
    return process_is_idle() || heap_skips(heap_direct, stratum, size_bytes);
}

OUT_OF_LINE void *malloc_slowly(size_t size_bytes, size_t stratum)
{
    return HEAP_ALLOCATE(allocator.malloc(size_bytes), stratum, size_bytes);
}

HOOK void *malloc(size_t size_bytes)
{
    size_t stratum = HEAP_STRATUM();

    if (passes_over(stratum, size_bytes))
        return allocator.malloc(size_bytes);
    return malloc_slowly(size_bytes, stratum);
}

OUT_OF_LINE void *calloc_slowly(size_t count, size_t size_bytes, size_t stratum)
{
    return HEAP_ALLOCATE(allocator.calloc(count, size_bytes), stratum, count * size_bytes);
}

HOOK void *calloc(size_t count, size_t size_bytes)
{
    size_t stratum = HEAP_STRATUM();
    size_t all_bytes;

    if (!__builtin_mul_overflow(count, size_bytes, &all_bytes) && passes_over(stratum, all_bytes))
        return allocator.calloc(count, size_bytes);
    return calloc_slowly(count, size_bytes, stratum);
}

OUT_OF_LINE void free_slowly(void *block, const void *caller)
{
    heap_note_free(block, caller);
    allocator.free(block);
}

HOOK void free(void *block)
{
    if (__builtin_expect(block_bitmap_may_have(block), 0))
        free_slowly(block, __builtin_return_address(0));
    else
        allocator.free(block);
}

OUT_OF_LINE void *realloc_slowly(void *old, size_t size_bytes, size_t stratum)
{
    return HEAP_REALLOCATE(allocator.realloc(old, size_bytes), old, size_bytes, stratum,
                           size_bytes);
}

/* libc's own jump from realloc to malloc may meet a detour, which would count the block again. */
HOOK void *realloc(void *old, size_t size_bytes)
{
    size_t stratum = HEAP_STRATUM();

    if (size_bytes && !block_bitmap_may_have(old) && passes_over(stratum, size_bytes))
        return old || !allocator.is_plain ? allocator.realloc(old, size_bytes)
                                          : allocator.malloc(size_bytes);
    return realloc_slowly(old, size_bytes, stratum);
}

HOOK void *reallocarray(void *old, size_t count, size_t size_bytes)
{
    struct allocator_function next = allocator_find_extra(EXTRA_reallocarray);
    __typeof__(reallocarray) *real = next.address;

    if (!next.is_own)
        return real(old, count, size_bytes);

    return HEAP_REALLOCATE(real(old, count, size_bytes), old, count && size_bytes, HEAP_STRATUM(),
                           count * size_bytes);
}

#define ALLOCATING_HOOK(name, parameters, arguments)                                               \
    HOOK void *name parameters                                                                     \
    {                                                                                              \
        return HEAP_ALLOCATE(NEXT(name) arguments, HEAP_STRATUM(), size_bytes);                    \
    }

ALLOCATING_HOOK(aligned_alloc, (size_t alignment, size_t size_bytes), (alignment, size_bytes))
ALLOCATING_HOOK(memalign, (size_t alignment, size_t size_bytes), (alignment, size_bytes))
ALLOCATING_HOOK(valloc, (size_t size_bytes), (size_bytes))
ALLOCATING_HOOK(pvalloc, (size_t size_bytes), (size_bytes))

HOOK int posix_memalign(void **block, size_t alignment, size_t size_bytes)
{
    bool is_nested = heap_enter();
    int result = NEXT(posix_memalign)(block, alignment, size_bytes);

    HEAP_LEAVE(is_nested, HEAP_STRATUM(), result ? NULL : *block, size_bytes);
    return result;
}

#define COPYING_HOOK(name, parameters, arguments)                                                  \
    HOOK char *name parameters                                                                     \
    {                                                                                              \
        struct allocator_function next = allocator_find_extra(EXTRA_##name);                       \
        __typeof__(name) *real = next.address;                                                     \
                                                                                                   \
        if (!next.is_own)                                                                          \
            return real arguments;                                                                 \
                                                                                                   \
        return HEAP_ALLOCATE(real arguments, HEAP_STRATUM(), strlen(block) + 1);                   \
    }

COPYING_HOOK(strdup, (const char *text), (text))
COPYING_HOOK(strndup, (const char *text, size_t length), (text, length))
