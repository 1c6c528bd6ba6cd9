/* The allocator that the program would use without the hooks. */
#ifndef DPROF_HOOKS_BIND_ALLOCATOR_H
#define DPROF_HOOKS_BIND_ALLOCATOR_H

#include <link.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "arch/native.h"
#include "hooks/core/process.h"

#define OPERATOR_NEW "_Znw" ARCH_SIZE_MANGLED
#define OPERATOR_NEW_ARRAY "_Zna" ARCH_SIZE_MANGLED
#define OPERATOR_DELETE "_ZdlPv"
#define OPERATOR_DELETE_ARRAY "_ZdaPv"
#define WITH_SIZE ARCH_SIZE_MANGLED
#define WITH_ALIGNMENT "St11align_val_t"
#define WITH_NOTHROW "RKSt9nothrow_t"

/* The functions that libc lacks, or builds on malloc: an identifier, the symbol, and how many
 * arguments follow the first. */
#define ALLOCATING_EXTRAS(EXTRA)                                                                   \
    EXTRA(new_plain, OPERATOR_NEW, 0)                                                              \
    EXTRA(new_nothrow, OPERATOR_NEW WITH_NOTHROW, 1)                                               \
    EXTRA(new_aligned, OPERATOR_NEW WITH_ALIGNMENT, 1)                                             \
    EXTRA(new_aligned_nothrow, OPERATOR_NEW WITH_ALIGNMENT WITH_NOTHROW, 2)                        \
    EXTRA(new_array, OPERATOR_NEW_ARRAY, 0)                                                        \
    EXTRA(new_array_nothrow, OPERATOR_NEW_ARRAY WITH_NOTHROW, 1)                                   \
    EXTRA(new_array_aligned, OPERATOR_NEW_ARRAY WITH_ALIGNMENT, 1)                                 \
    EXTRA(new_array_aligned_nothrow, OPERATOR_NEW_ARRAY WITH_ALIGNMENT WITH_NOTHROW, 2)

#define RELEASING_EXTRAS(EXTRA)                                                                    \
    EXTRA(delete_plain, OPERATOR_DELETE, 0)                                                        \
    EXTRA(delete_sized, OPERATOR_DELETE WITH_SIZE, 1)                                              \
    EXTRA(delete_nothrow, OPERATOR_DELETE WITH_NOTHROW, 1)                                         \
    EXTRA(delete_aligned, OPERATOR_DELETE WITH_ALIGNMENT, 1)                                       \
    EXTRA(delete_sized_aligned, OPERATOR_DELETE WITH_SIZE WITH_ALIGNMENT, 2)                       \
    EXTRA(delete_aligned_nothrow, OPERATOR_DELETE WITH_ALIGNMENT WITH_NOTHROW, 2)                  \
    EXTRA(delete_array, OPERATOR_DELETE_ARRAY, 0)                                                  \
    EXTRA(delete_array_sized, OPERATOR_DELETE_ARRAY WITH_SIZE, 1)                                  \
    EXTRA(delete_array_nothrow, OPERATOR_DELETE_ARRAY WITH_NOTHROW, 1)                             \
    EXTRA(delete_array_aligned, OPERATOR_DELETE_ARRAY WITH_ALIGNMENT, 1)                           \
    EXTRA(delete_array_sized_aligned, OPERATOR_DELETE_ARRAY WITH_SIZE WITH_ALIGNMENT, 2)           \
    EXTRA(delete_array_aligned_nothrow, OPERATOR_DELETE_ARRAY WITH_ALIGNMENT WITH_NOTHROW, 2)      \
    EXTRA(free_with_size, "free_sized", 1)                                                         \
    EXTRA(free_aligned_with_size, "free_aligned_sized", 2)                                         \
    EXTRA(free_flagged, "dallocx", 1)                                                              \
    EXTRA(free_sized_flagged, "sdallocx", 2)

#define EXTRA_ID(id, symbol, count) EXTRA_##id,

enum allocator_extra {
    ALLOCATING_EXTRAS(EXTRA_ID) RELEASING_EXTRAS(EXTRA_ID) EXTRA_reallocarray,
    EXTRA_strdup,
    EXTRA_strndup,
    EXTRA_COUNT,
};

struct allocator_function {
    void *address;
    size_t size_bytes;
    bool is_own; /* it belongs to the allocator, and so doesn't go through malloc */
};

struct allocator {
    /* It is libc's, which calls no hook, so a call to it needs no watching. */
    bool is_plain;
    bool is_hidden; /* the program has its own, in front of the hooks */
    const struct link_map *module;
    const void *code_start; /* of that, unless it is plain */
    const void *code_end;
    void *(*malloc)(size_t size_bytes);
    void *(*calloc)(size_t count, size_t size_bytes);
    void *(*realloc)(void *block, size_t size_bytes);
    void (*free)(void *block);
    size_t (*usable_size)(void *block); /* NULL if it has none */
    struct allocator_function extras[EXTRA_COUNT];
};

extern struct allocator allocator __attribute__((visibility("hidden")));

void allocator_start(void);
/* Searches afresh. The address is NULL if no module defines the function. */
void *allocator_search_extra(enum allocator_extra extra);
/* Whether it is a function whose hook would only pass each call on. */
bool allocator_needs_no_hook(uintptr_t function);
/* Whether it is one that frees or moves a block. */
bool allocator_releases_at(uintptr_t function);
/* Whether the code is in an `operator new`, which a stack is clearer without. */
bool allocator_has_operator_at(uintptr_t address);

static inline bool allocator_has_code_at(uintptr_t address)
{
    return address >= (uintptr_t)allocator.code_start && address < (uintptr_t)allocator.code_end;
}

static inline struct allocator_function allocator_find_extra(enum allocator_extra extra)
{
    if (__builtin_expect(allocator.extras[extra].address != NULL, 1))
        return allocator.extras[extra];
    process_is_awake();
    if (allocator.extras[extra].address)
        return allocator.extras[extra];
    return (struct allocator_function){.address = allocator_search_extra(extra)};
}

#endif
