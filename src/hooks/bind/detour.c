#include "hooks/bind/detour.h"

#include <string.h>
#include <sys/mman.h>

#include "hooks/core/process.h"
#include "hooks/sys/own_memory.h"

void detours_prepare(struct detours *detours, const struct link_map *module,
                     struct detour_request requests[DETOURS_PER_PAGE])
{
    struct segments segments = segments_of(module);
    const ElfW(Phdr) *segment = segments_search(&segments, PT_LOAD, requests[0].position);

    memset(detours->plans, 0, sizeof detours->plans);
    if (!segment || segment->p_flags != (PF_R | PF_X))
        return;

    uintptr_t start = segments.bias + segment->p_vaddr;

    detours->text = segments_window_at(&segments, start);
    if (!detours->page)
        detours->page = own_memory_map_near(start, process.stack_low);
    if (!detours->page || !own_memory_protect_code(detours->page, PROT_WRITE))
        return;
    for (size_t i = 0; i < DETOURS_PER_PAGE; i++) {
        requests[i].segment =
            (struct machine_code){(const uint8_t *)start, segment->p_filesz, sizeof start};
        requests[i].position -= start;
        if (requests[i].position < segment->p_filesz)
            detours->plans[i] = detour_plan_make(&requests[i], &detours->page->detours[i]);
    }
    detours->page->signature = DETOUR_SIGNATURE;
    if (!own_memory_protect_code(detours->page, PROT_EXEC))
        memset(detours->plans, 0, sizeof detours->plans);
}

void detours_switch(struct detours *detours, bool is_on)
{
    for (const struct detour_plan *plan = detours->plans; plan < detours->plans + DETOURS_PER_PAGE;
         plan++)
        if (plan->site && !memcmp(plan->site, is_on ? plan->old : plan->jump, ARCH_JUMP_BYTES) &&
            segments_open(&detours->text))
            detour_plan_switch(plan, is_on);
    segments_close(&detours->text);
}

bool detour_is_on(const struct detour_plan *plan)
{
    return plan->site && !memcmp(plan->site, plan->jump, ARCH_JUMP_BYTES);
}
