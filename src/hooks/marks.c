#include "hooks/marks.h"

#include <sys/single_threaded.h>

#include "hooks/kernel.h"
#include "hooks/process.h"

#define ADDRESS_BITS (sizeof(void *) == 8 ? 47 : 32)
#define REGION_COUNT ((size_t)1 << (ADDRESS_BITS - MARKS_REGION_BITS))

static uint8_t *no_region;

struct marks marks = {.regions = &no_region};
uint8_t marks_counts[MARKS_REGION_BYTES];

bool marks_start(void)
{
    uint8_t **regions = kernel_map_sparse(REGION_COUNT * sizeof *regions);

    if (!regions)
        return false;
    SHARED_STORE(marks.regions, regions);
    SHARED_RELEASE(marks.region_mask, REGION_COUNT - 1);
    return true;
}

static __attribute__((noinline)) uint8_t *add_region(uint8_t **place)
{
    uint8_t *region = kernel_map(MARKS_REGION_BYTES, -1);
    uint8_t *other = NULL;

    if (!region || __atomic_compare_exchange_n(place, &other, region, false, __ATOMIC_RELAXED,
                                               __ATOMIC_RELAXED))
        return region;
    KERNEL_CALL(SYS_munmap, region, MARKS_REGION_BYTES);
    return other;
}

static void change_count(const void *block, int change)
{
    uint8_t *place = &marks_counts[marks_byte(block)];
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
    uint8_t *bits = &region[marks_byte(block)];
    uint8_t bit = (uint8_t)(1U << marks_bit(block));

    if (__libc_single_threaded)
        *bits ^= bit;
    else
        __atomic_fetch_xor(bits, bit, __ATOMIC_RELAXED);
    change_count(block, change);
}

void marks_watch(uintptr_t first, uintptr_t last, int change)
{
    for (uintptr_t line = first >> MARKS_BYTE_BITS; line <= last >> MARKS_BYTE_BITS; line++)
        change_count((const void *)(line << MARKS_BYTE_BITS), change);
}

bool marks_set(const void *block)
{
    uint8_t *region = SHARED_LOAD(*marks_region(block));

    if (!region)
        region = add_region(marks_region(block));
    if (region && !marks_has(block))
        flip(region, block, 1);
    return region != NULL;
}

void marks_clear(const void *block)
{
    flip(SHARED_LOAD(*marks_region(block)), block, -1);
}
