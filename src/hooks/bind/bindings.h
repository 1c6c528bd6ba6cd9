/* Which hook stands for which definition. The list is made
 * once, and any thread may then read it. */
#ifndef DPROF_HOOKS_BIND_BINDINGS_H
#define DPROF_HOOKS_BIND_BINDINGS_H

#include <link.h>
#include <stdbool.h>

/* One for each version of the function that the hook forwards to. */
struct binding {
    const char *name;
    const struct link_map *module;
    ElfW(Sym) * symbol;
    uintptr_t real;
    uintptr_t hook;
};

void bindings_add(struct binding binding);
/* Returns NULL past the last. */
const struct binding *bindings_at(size_t index);
/* Goes through the modules that have any, from NULL to NULL. */
const struct link_map *bindings_next_module(const struct link_map *last);
/* Whether a binding may have that address as either of its two. It is quick. */
bool bindings_may_have(uintptr_t address);
/* NULL if it is no hook's address. */
const struct binding *bindings_find_hook(uintptr_t hook);
/* Returns the address itself unless it is that of a hook, or of that function's definition. A name
 * of NULL matches any. */
uintptr_t bindings_real_of(uintptr_t address);
uintptr_t bindings_hook_of(uintptr_t address, const char *name);

#endif
