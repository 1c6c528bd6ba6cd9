#include "sampler/core/detour_pc.h"

#include "procfs/remote_memory.h"

enum {
    MAX_MAPPING_BYTES = 4 * DETOUR_PAGE_BYTES, /* neighbours merge; a JIT's are larger */
};

static bool has_page(struct detour_memory *memory, pid_t tid, uint64_t address)
{
    struct detour_page page;

    if (remote_memory_read(tid, address, &page, sizeof page) != sizeof page)
        return memory->address == address;
    if (page.signature != DETOUR_SIGNATURE)
        return false;
    *memory = (struct detour_memory){address, page};
    return true;
}

bool detour_pc_is_own_page(pid_t tid, const struct mapping *mapping)
{
    struct detour_memory memory = {0};
    uint64_t address = mapping->start;

    while (address < mapping->end && has_page(&memory, tid, address))
        address += DETOUR_PAGE_BYTES;
    return address >= mapping->end;
}

uint64_t detour_pc_translate(struct detour_memory *memory, const struct address_space *space,
                             pid_t tid, uint64_t pc)
{
    const struct mapping *mapping = address_space_find(space, pc);
    size_t index = pc % DETOUR_PAGE_BYTES / sizeof(struct detour_code);
    size_t position = pc % DETOUR_PAGE_BYTES % sizeof(struct detour_code);

    if ((mapping && (mapping->module->state != MODULE_ANONYMOUS ||
                     mapping->end - mapping->start > MAX_MAPPING_BYTES)) ||
        index >= DETOURS_PER_PAGE || position >= DETOUR_CODE_BYTES ||
        !has_page(memory, tid, pc - pc % DETOUR_PAGE_BYTES))
        return pc;
    return memory->page.detours[index].function + memory->page.detours[index].offsets[position];
}
