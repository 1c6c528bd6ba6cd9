/* Leads functions of one module to hooks by changing their code, so that a call reaches the hook
 * whichever pointer it goes through. detour_plan.h says how. */
#ifndef DPROF_HOOKS_BIND_DETOUR_H
#define DPROF_HOOKS_BIND_DETOUR_H

#include "arch/detour_plan.h"
#include "hooks/bind/segments.h"

struct detours {
    struct detour_page *page;
    struct window text;
    struct detour_plan plans[DETOURS_PER_PAGE];
};

/* It fills in each request's segment, and takes its position as an address. A function for which
 * there is no plan, or that lies outside the first one's segment, is left out. It may be called
 * again once the module has been unloaded. */
void detours_prepare(struct detours *detours, const struct link_map *module,
                     struct detour_request requests[DETOURS_PER_PAGE]);
/* Writes the jumps, or takes them out, wherever the kernel and other debuggers allow. */
void detours_switch(struct detours *detours, bool is_on);
bool detour_is_on(const struct detour_plan *plan);

#endif
