/* Reads the tables that the loader uses for a module. It takes no lock, so the module must be one
 * that can't be unloaded meanwhile. */
#ifndef DPROF_HOOKS_BIND_DYNAMIC_H
#define DPROF_HOOKS_BIND_DYNAMIC_H

#include <link.h>
#include <stdbool.h>

struct dynamic {
    ElfW(Sym) * symbols;
    const char *names;
    const uint16_t *versions;
    const ElfW(Verdef) * version_list;
    const uint32_t *gnu_hash;
    const uint32_t *hash;
};

struct dynamic dynamic_read(const struct link_map *module);
/* The value of a tag, or 0; and the same for a tag that gives an address. */
uintptr_t dynamic_value(const struct link_map *module, long tag);
void *dynamic_table(const struct link_map *module, long tag);

/* The index of the next definition of a name after `index`, or with 0 the first. 0 is none. */
uint32_t dynamic_find(const struct dynamic *dynamic, const char *name, uint32_t index);
/* One more than the highest index of a definition. */
uint32_t dynamic_count(const struct dynamic *dynamic);
/* Whether only a program that asks for the symbol's version gets it. */
bool dynamic_is_old(const struct dynamic *dynamic, uint32_t index);
/* NULL if the symbol has none. */
const char *dynamic_version(const struct dynamic *dynamic, uint32_t index);

#endif
