#include "hooks/marks.h"

#include <sys/single_threaded.h>

#include "hooks/kernel.h"
#include "hooks/process.h"

#define ADDRESS_BITS (sizeof(void *) == 8 ? 47 : 32)
#define REGION_COUNT ((size_t)1 << (ADDRESS_BITS - MARKS_REGION_BITS))

/* The link takes a page of its own, so that the bits can be wiped. */
struct region {
    uint8_t bits[MARKS_REGION_BYTES];
    struct region *older;
};

static uint8_t *no_region;
static struct region *newest_region;

struct marks marks = {.regions = &no_region};
uint8_t marks_counts[MARKS_REGION_BYTES] KERNEL_PAGE_ALIGNED;

bool marks_start(void)
{
    if (marks.region_mask)
        return true;

    uint8_t **regions = kernel_map_sparse(REGION_COUNT * sizeof *regions);

    if (!regions)
        return false;
    SHARED_STORE(marks.regions, regions);
    SHARED_RELEASE(marks.region_mask, REGION_COUNT - 1);
    return true;
}

/* In this order, a thread that is still marking can leave a count without its bit, which only costs
 * time, but no bit without its count. */
void marks_reset(void)
{
    kernel_wipe(marks_counts, sizeof marks_counts);
    for (struct region *region = SHARED_ACQUIRE(newest_region); region; region = region->older)
        kernel_wipe(region->bits, sizeof region->bits);
}

static __attribute__((noinline)) uint8_t *add_region(uint8_t **place)
{
    struct region *region = kernel_map(sizeof *region, -1);
    uint8_t *other = NULL;

    if (!region)
        return NULL;
    if (!__atomic_compare_exchange_n(place, &other, region->bits, false, __ATOMIC_RELAXED,
                                     __ATOMIC_RELAXED)) {
        KERNEL_CALL(SYS_munmap, region, sizeof *region);
        return other;
    }
    while (!__atomic_compare_exchange_n(&newest_region, &region->older, region, false,
                                        __ATOMIC_RELEASE, __ATOMIC_RELAXED))
        continue;
    return region->bits;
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
