#include "hooks/bind/next.h"

#include <dlfcn.h>
#include <sys/mman.h>

#include "hooks/bind/bindings.h"
#include "hooks/bind/dynamic.h"
#include "hooks/bind/segments.h"

/* For a library that isn't preloaded: the program, and the last module that is searched. */
static const struct link_map *program;
static const struct link_map *last_searched;
static const struct link_map *last_persistent; /* that the program started with */

/* A function can have a second, old version, for programs that were linked long ago. */
static ElfW(Sym) * search(const struct link_map *module, const char *name, bool is_old)
{
    struct dynamic dynamic = dynamic_read(module);
    uint32_t index = dynamic_find(&dynamic, name, 0);

    while (index && dynamic_is_old(&dynamic, index) != is_old)
        index = dynamic_find(&dynamic, name, index);
    return index ? &dynamic.symbols[index] : NULL;
}

const struct link_map *next_own_module(void)
{
    static char anchor;
    struct dl_find_object found;

    return _dl_find_object(&anchor, &found) == 0 ? found.dlfo_link_map : NULL;
}

const struct link_map *next_first_module(void)
{
    const struct link_map *first = next_own_module();

    while (first->l_prev)
        first = first->l_prev;
    return first;
}

/* The list changes only past the modules that the program started with, and libc is one of those.
 * `last` may be NULL. */
static struct definition find_between(const struct link_map *module, const struct link_map *last,
                                      const char *name, bool is_old)
{
    for (; module; module = module == last ? NULL : module->l_next) {
        const ElfW(Sym) *symbol = search(module, name, is_old);

        if (!symbol)
            continue;

        void *address = (void *)bindings_real_of(module->l_addr + SHARED_LOAD(symbol->st_value));

        if (ELF64_ST_TYPE(symbol->st_info) == STT_GNU_IFUNC)
            return (struct definition){((void *(*)(void))address)(), 0, module};
        return (struct definition){address, symbol->st_size, module};
    }
    return (struct definition){0};
}

/* Only up to libc and the loader is it certain that modules are never unloaded. */
bool next_start(void)
{
    const struct link_map *libc = next_find_earlier(NEXT_LIBC_SYMBOL).module;

    if (!libc) {
        for (last_persistent = next_own_module(); last_persistent->l_next;)
            last_persistent = last_persistent->l_next;
        return true;
    }

    const struct link_map *loader = find_between(libc, NULL, NEXT_LOADER_SYMBOL, false).module;

    last_persistent = last_searched = loader ? loader : libc;
    program = next_first_module();
    return false;
}

static struct definition find_next(const char *name, bool is_old, const struct link_map *last)
{
    return find_between((program ? program : next_own_module())->l_next, last, name, is_old);
}

struct definition next_find(const char *name)
{
    return find_next(name, false, last_searched);
}

struct definition next_find_persistent(const char *name)
{
    return find_next(name, false, last_persistent);
}

struct definition next_find_in(const struct link_map *module, const char *name)
{
    return find_between(module, module, name, false);
}

struct definition next_find_old(const char *name)
{
    struct definition old = find_next(name, true, last_searched);

    return old.address ? old : next_find(name);
}

struct definition next_find_earlier(const char *name)
{
    return find_between(next_first_module(), program ? program : next_own_module()->l_prev, name,
                        false);
}

/* The loader passes over a symbol whose value is 0. The library is linked so that its symbols come
 * before their names, in a segment that holds no code. */
void next_find_or_withdraw(const char *const *names, size_t count, struct definition *found)
{
    const struct link_map *own = next_own_module();
    struct dynamic tables = dynamic_read(own);
    struct window window = {own->l_addr, (uintptr_t)tables.names, .protection = PROT_READ};

    for (size_t i = 0; i < count; i++) {
        struct definition next = next_find(names[i]);

        if (found)
            found[i] = next;
        if (next.address || program)
            continue;
        for (uint32_t index = 0; (index = dynamic_find(&tables, names[i], index));)
            if ((const char *)&tables.symbols[index] < tables.names && segments_open(&window))
                tables.symbols[index].st_value = 0;
    }
    segments_close(&window);
}
