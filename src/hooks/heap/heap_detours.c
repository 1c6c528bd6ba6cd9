#include "hooks/heap/heap_detours.h"

#include <stdlib.h>
#include <string.h>

#include "arch/native.h"
#include "hooks/bind/allocator.h"
#include "hooks/bind/detour.h"
#include "hooks/bind/next.h"
#include "hooks/heap/heap.h"

enum {
    MAX_NAMESPACES = 16,
};

enum function {
    MALLOC,
    CALLOC,
    REALLOC,
    FREE,
};

struct heap {
    struct detours detours;
    uintptr_t functions[DETOURS_PER_PAGE];
    uint32_t is_changing;
    bool was_changed;
};

static struct heap main_heap;
static struct heap libc_heaps[MAX_NAMESPACES];

#define ORIGINAL(name, function) ((__typeof__(name) *)heap->detours.plans[function].original)

ARCH_DETOUR_HOOK void *on_malloc ARCH_DETOUR_PARAMETERS(const struct heap *heap, size_t size_bytes,
                                                        size_t unused)
{
    (void)unused;
    return HEAP_ALLOCATE(ORIGINAL(malloc, MALLOC)(size_bytes), HEAP_STRATUM(), size_bytes);
}

ARCH_DETOUR_HOOK void *on_calloc ARCH_DETOUR_PARAMETERS(const struct heap *heap, size_t count,
                                                        size_t size_bytes)
{
    return HEAP_ALLOCATE(ORIGINAL(calloc, CALLOC)(count, size_bytes), HEAP_STRATUM(),
                         count * size_bytes);
}

ARCH_DETOUR_HOOK void *on_realloc ARCH_DETOUR_PARAMETERS(const struct heap *heap, void *old,
                                                         size_t size_bytes)
{
    return HEAP_REALLOCATE(ORIGINAL(realloc, REALLOC)(old, size_bytes), old, size_bytes,
                           HEAP_STRATUM(), size_bytes);
}

ARCH_DETOUR_HOOK void on_free ARCH_DETOUR_PARAMETERS(const struct heap *heap, void *block,
                                                     size_t unused)
{
    (void)unused;
    if (block_bitmap_may_have(block))
        heap_note_free(block, __builtin_return_address(0));
    ORIGINAL(free, FREE)(block);
}

static void prepare(struct heap *heap, const struct link_map *module)
{
    static const char *const names[] = {"malloc", "calloc", "realloc", "free"};
    struct detour_request requests[DETOURS_PER_PAGE] = {
        [MALLOC] = {.hook = (const void *)on_malloc},
        [CALLOC] = {.has_second_argument = true, .hook = (const void *)on_calloc},
        [REALLOC] = {.has_second_argument = true, .hook = (const void *)on_realloc},
        [FREE] = {.may_miss_null = true, .hook = (const void *)on_free}};

    for (enum function function = MALLOC; function <= FREE; function++) {
        struct definition found = next_find_in(module, names[function]);

        requests[function].position = heap->functions[function] = (uintptr_t)found.address;
        requests[function].size_bytes = found.size_bytes;
        requests[function].context = heap;
    }
    detours_prepare(&heap->detours, module, requests);
}

static bool has_detour(const struct heap *heap, enum function function)
{
    return detour_is_on(&heap->detours.plans[function]);
}

/* The usual hooks then go round the detour, if the function is the one that they call. */
#define BYPASS_DETOUR(name, function)                                                              \
    if (heap->detours.plans[function].site &&                                                      \
        (uintptr_t)allocator.name == heap->functions[function])                                    \
    SHARED_RELEASE(allocator.name, ORIGINAL(name, function))

void heap_detours_switch(bool is_on)
{
    struct heap *heap = &main_heap;

    if (is_on && !heap->functions[MALLOC] && !allocator.is_hidden) {
        prepare(heap, allocator.module);
        BYPASS_DETOUR(malloc, MALLOC);
        BYPASS_DETOUR(calloc, CALLOC);
        BYPASS_DETOUR(realloc, REALLOC);
        BYPASS_DETOUR(free, FREE);
    }
    detours_switch(&heap->detours, is_on);
}

bool heap_detours_keep_address(uintptr_t function)
{
    for (enum function each = MALLOC; each <= FREE; each++)
        if (main_heap.functions[each] == function)
            return each == FREE || has_detour(&main_heap, each);
    return false;
}

/* A namespace has one libc at a time. A new one at the same address has its code unchanged. */
static bool is_new(const struct heap *heap, const struct link_map *libc)
{
    if (heap->functions[FREE] != (uintptr_t)next_find_in(libc, "free").address)
        return true;
    for (const struct detour_plan *plan = heap->detours.plans; plan <= &heap->detours.plans[FREE];
         plan++)
        if (plan->site && memcmp(plan->site, plan->old, sizeof plan->old) != 0)
            return false;
    return heap->was_changed;
}

/* Blocks are recorded only if their releases will be. */
void heap_detours_add_libc(const struct link_map *libc, size_t namespace_id)
{
    struct heap *heap = &libc_heaps[namespace_id % MAX_NAMESPACES];

    if (namespace_id >= MAX_NAMESPACES ||
        __atomic_exchange_n(&heap->is_changing, 1, __ATOMIC_ACQUIRE))
        return;
    if (is_new(heap, libc)) {
        prepare(heap, libc);
        if (heap->detours.plans[FREE].site && heap->detours.plans[REALLOC].site)
            detours_switch(&heap->detours, true);
        heap->was_changed = has_detour(heap, FREE);
    }
    SHARED_RELEASE(heap->is_changing, 0);
}

bool heap_detours_see_releases(void)
{
    return has_detour(&main_heap, FREE) && has_detour(&main_heap, REALLOC);
}
