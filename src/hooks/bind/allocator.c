#include "hooks/bind/allocator.h"

#include <dlfcn.h>
#include <stdlib.h>

#include "hooks/bind/next.h"

#define EXTRA_SYMBOL(id, symbol, count) symbol,

static const char *const symbols[EXTRA_COUNT] = {ALLOCATING_EXTRAS(EXTRA_SYMBOL)
                                                     RELEASING_EXTRAS(EXTRA_SYMBOL) "reallocarray",
                                                 "strdup", "strndup"};

static void *malloc_first(size_t size_bytes)
{
    return NEXT(malloc)(size_bytes);
}

static void *calloc_first(size_t count, size_t size_bytes)
{
    return NEXT(calloc)(count, size_bytes);
}

static void *realloc_first(void *block, size_t size_bytes)
{
    return NEXT(realloc)(block, size_bytes);
}

static void free_first(void *block)
{
    NEXT(free)(block);
}

struct allocator allocator = {
    .malloc = malloc_first, .calloc = calloc_first, .realloc = realloc_first, .free = free_first};

/* Without a C++ runtime, the operators are withdrawn. One that a library brings along later then
 * serves that library as usual, and is seen when it calls malloc. */
static void find_extras(const struct link_map *module)
{
    struct definition found[EXTRA_COUNT];

    next_find_or_withdraw(symbols, EXTRA_COUNT, found);
    for (enum allocator_extra extra = 0; extra < EXTRA_COUNT; extra++) {
        allocator.extras[extra].size_bytes = found[extra].size_bytes;
        allocator.extras[extra].is_own = found[extra].module == module &&
                                         (!allocator.is_plain || extra == EXTRA_free_with_size ||
                                          extra == EXTRA_free_aligned_with_size);
        SHARED_RELEASE(allocator.extras[extra].address, found[extra].address);
    }
}

void allocator_start(void)
{
    const struct link_map *module = next_find("malloc").module;
    struct definition usable_size = next_find("malloc_usable_size");
    struct dl_find_object found;

    allocator.module = module;
    allocator.malloc = NEXT(malloc);
    allocator.calloc = NEXT(calloc);
    allocator.realloc = NEXT(realloc);
    allocator.free = NEXT(free);
    allocator.usable_size = usable_size.module == module ? usable_size.address : NULL;
    allocator.is_plain = module == next_find(NEXT_LIBC_SYMBOL).module;
    allocator.is_hidden = next_find_earlier("malloc").address != NULL;
    if (!allocator.is_plain && _dl_find_object((void *)allocator.malloc, &found) == 0) {
        allocator.code_start = found.dlfo_map_start;
        allocator.code_end = found.dlfo_map_end;
    }
    find_extras(module);
    control.sees_heap = !allocator.is_hidden;
}

void *allocator_search_extra(enum allocator_extra extra)
{
    return next_find(symbols[extra]).address;
}

bool allocator_needs_no_hook(uintptr_t function)
{
    for (enum allocator_extra extra = 0; extra < EXTRA_COUNT; extra++)
        if (function == (uintptr_t)allocator.extras[extra].address)
            return !allocator.extras[extra].is_own;
    return false;
}

bool allocator_releases_at(uintptr_t function)
{
    for (enum allocator_extra extra = EXTRA_delete_plain; extra < EXTRA_reallocarray; extra++)
        if (function == (uintptr_t)allocator.extras[extra].address)
            return true;
    return function == (uintptr_t)NEXT(free) || function == (uintptr_t)NEXT(realloc);
}

bool allocator_has_operator_at(uintptr_t address)
{
    for (enum allocator_extra extra = 0; extra < EXTRA_delete_plain; extra++)
        if (address - (uintptr_t)allocator.extras[extra].address <
            allocator.extras[extra].size_bytes)
            return true;
    return false;
}
