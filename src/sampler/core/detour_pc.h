/* Finds the instruction of an allocator that one in the hooks' page of detours stands for. */
#ifndef DPROF_SAMPLER_CORE_DETOUR_PC_H
#define DPROF_SAMPLER_CORE_DETOUR_PC_H

#include <sys/types.h>

#include "abi/detour_page.h"
#include "symbols/address_space.h"

/* The last one that was read, for samples that arrive after their process has ended. */
struct detour_memory {
    uint64_t address;
    struct detour_page page;
};

bool detour_pc_is_own_page(pid_t tid, const struct mapping *mapping);
/* Returns any other address as it is. */
uint64_t detour_pc_translate(struct detour_memory *memory, const struct address_space *space,
                             pid_t tid, uint64_t pc);

#endif
