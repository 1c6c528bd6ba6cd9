#include "hooks/core/block_bitmap.h"

#include <string.h>
#include <sys/single_threaded.h>

#include "hooks/core/process.h"
#include "hooks/sys/own_memory.h"

enum {
    COUNT_BYTES = 1 << 20,
    REGION_BITS = 24,
    REGION_BYTES = 1 << (REGION_BITS - BLOCK_BITMAP_BYTE_BITS),
    GROUP_BITS = 12,
    GROUP_REGIONS = 1 << GROUP_BITS,
    GROUP_COUNT = 1 << (ARCH_ADDRESS_BITS - REGION_BITS - GROUP_BITS),
};

/* Each is a list of regions, and each of those has the bits for one part of the addresses. */
static void *groups[GROUP_COUNT];
static uint8_t no_count;

struct block_bitmap block_bitmap = {.counts = &no_count};

bool block_bitmap_start(void)
{
    uint8_t *counts = block_bitmap.mask ? block_bitmap.counts : own_memory_map(COUNT_BYTES, false);

    if (!counts)
        return false;
    SHARED_STORE(block_bitmap.counts, counts);
    SHARED_RELEASE(block_bitmap.mask, COUNT_BYTES - 1);
    return true;
}

/* In this order, a thread that is still marking can leave a count without its bit, which only costs
 * time, but no bit without its count. */
void block_bitmap_reset(void)
{
    own_memory_wipe(block_bitmap.counts, COUNT_BYTES);
    for (size_t i = 0; i < GROUP_COUNT; i++) {
        void **group = SHARED_ACQUIRE(groups[i]);

        for (size_t j = 0; group && j < GROUP_REGIONS; j++)
            if (SHARED_LOAD(group[j]))
                own_memory_wipe(SHARED_LOAD(group[j]), REGION_BYTES);
    }
}

void block_bitmap_stop(void)
{
    block_bitmap = (struct block_bitmap){.counts = &no_count};
    memset(groups, 0, sizeof groups);
}

static size_t byte_of(const void *block)
{
    return (uintptr_t)block >> BLOCK_BITMAP_BYTE_BITS & (REGION_BYTES - 1);
}

static unsigned bit_of(const void *block)
{
    return (uintptr_t)block >> BLOCK_BITMAP_GRAIN_BITS & 7;
}

static void **group_place(const void *block)
{
    return &groups[((uintptr_t)block >> REGION_BITS >> GROUP_BITS) % GROUP_COUNT];
}

static void **region_place(void **group, const void *block)
{
    return &group[((uintptr_t)block >> REGION_BITS) % GROUP_REGIONS];
}

static uint8_t *find_region(const void *block)
{
    void **group = SHARED_LOAD(*group_place(block));

    return group ? SHARED_LOAD(*region_place(group, block)) : NULL;
}

static __attribute__((noinline)) uint8_t *add_region(const void *block)
{
    void **group = process_map_once(group_place(block), GROUP_REGIONS * sizeof *group, false);

    return group ? process_map_once(region_place(group, block), REGION_BYTES, false) : NULL;
}

bool block_bitmap_has(const void *block)
{
    const uint8_t *region = find_region(block);

    return region && (SHARED_LOAD(region[byte_of(block)]) >> bit_of(block) & 1);
}

static void change_count(const void *block, int change)
{
    uint8_t *place =
        &block_bitmap.counts[((uintptr_t)block >> BLOCK_BITMAP_BYTE_BITS) % COUNT_BYTES];
    uint8_t count = SHARED_LOAD(*place);

    if (count == UINT8_MAX)
        return;
    /* Where every block is marked, a count that has been used might as well stay at its limit. */
    if (process.setting.flags & HOOK_IS_EXACT)
        SHARED_STORE(*place, UINT8_MAX);
    else if (__libc_single_threaded)
        *place = (uint8_t)(count + change);
    else
        while (count != UINT8_MAX &&
               !__atomic_compare_exchange_n(place, &count, (uint8_t)(count + change), false,
                                            __ATOMIC_RELAXED, __ATOMIC_RELAXED))
            continue;
}

/* Neighbouring blocks share their bytes, and may belong to different threads. */
static void flip(uint8_t *region, const void *block, int change)
{
    uint8_t *bits = &region[byte_of(block)];
    uint8_t bit = (uint8_t)(1U << bit_of(block));

    if (__libc_single_threaded)
        *bits ^= bit;
    else
        __atomic_fetch_xor(bits, bit, __ATOMIC_RELAXED);
    change_count(block, change);
}

void block_bitmap_watch(uintptr_t first, uintptr_t last, int change, void (*on_free)(void *block))
{
    if (!SHARED_LOAD(block_bitmap.on_free))
        SHARED_STORE(block_bitmap.on_free, on_free);
    for (uintptr_t line = first >> BLOCK_BITMAP_BYTE_BITS; line <= last >> BLOCK_BITMAP_BYTE_BITS;
         line++)
        change_count((const void *)(line << BLOCK_BITMAP_BYTE_BITS), change);
}

bool block_bitmap_set(const void *block)
{
    uint8_t *region = find_region(block);

    if (!region)
        region = add_region(block);
    if (region && !block_bitmap_has(block))
        flip(region, block, 1);
    return region != NULL;
}

void block_bitmap_clear(const void *block)
{
    flip(find_region(block), block, -1);
}
