/* The page of code through which the hooks lead an allocator's own functions to themselves. It
 * belongs to no module, so it tells dprof which instruction each of its own stands for. */
#ifndef DPROF_ABI_DETOUR_PAGE_H
#define DPROF_ABI_DETOUR_PAGE_H

#include "abi/pool.h"

#define DETOUR_SIGNATURE UINT64_C(0x3164666f72706421)

enum {
    DETOUR_PAGE_BYTES = 4096,
    DETOURS_PER_PAGE = 4,
    DETOUR_CODE_BYTES = 384,
};

struct detour_code {
    uint8_t bytes[DETOUR_CODE_BYTES];
    /* For each byte, the offset in the function at which the stack has the same shape. */
    uint8_t offsets[DETOUR_CODE_BYTES];
    pool_u64 function;
    uint8_t padding[56]; /* so that each starts a cache line */
};

struct detour_page {
    struct detour_code detours[DETOURS_PER_PAGE];
    pool_u64 signature;
};

_Static_assert(sizeof(struct detour_page) <= DETOUR_PAGE_BYTES, "it is one page");

#endif
