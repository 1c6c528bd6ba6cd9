#include "hooks/next.h"

#include <dlfcn.h>
#include <string.h>

#include "hooks/kernel.h"

enum {
    VERSION_HIDDEN = 0x8000,
    GNU_HASH_SEED = 5381,
};

/* A function can have a second version, for programs that were linked long ago. */
struct wanted {
    const char *name;
    bool is_old;
};

struct tables {
    ElfW(Sym) * symbols;
    const char *names;
    const uint16_t *versions;
    const uint32_t *gnu_hash;
    const uint32_t *hash;
};

static struct tables find_tables(const struct link_map *module)
{
    struct tables tables = {0};

    for (const ElfW(Dyn) *entry = module->l_ld; entry && entry->d_tag; entry++) {
        /* The loader adds the bias, unless the section is read-only. */
        uintptr_t value = entry->d_un.d_ptr;
        void *table = (void *)(value < module->l_addr ? value + module->l_addr : value);

        if (entry->d_tag == DT_SYMTAB)
            tables.symbols = table;
        else if (entry->d_tag == DT_STRTAB)
            tables.names = table;
        else if (entry->d_tag == DT_VERSYM)
            tables.versions = table;
        else if (entry->d_tag == DT_GNU_HASH)
            tables.gnu_hash = table;
        else if (entry->d_tag == DT_HASH)
            tables.hash = table;
    }
    return tables;
}

/* A program's undefined symbol can have a value, that of its stub, which would lead back here. */
static bool defines(const struct tables *tables, uint32_t index, struct wanted wanted)
{
    const ElfW(Sym) *symbol = &tables->symbols[index];

    return symbol->st_shndx != SHN_UNDEF &&
           (tables->versions && tables->versions[index] & VERSION_HIDDEN) == wanted.is_old &&
           !strcmp(tables->names + symbol->st_name, wanted.name);
}

static uint32_t search_gnu_hash(const struct tables *tables, struct wanted wanted)
{
    const uint32_t *header = tables->gnu_hash;
    const uint32_t *buckets = header + 4 + header[2] * (sizeof(ElfW(Addr)) / sizeof *header);
    uint32_t hash = GNU_HASH_SEED;

    for (const char *next = wanted.name; *next; next++)
        hash = hash * 33 + (uint8_t)*next;
    for (uint32_t index = header[0] ? buckets[hash % header[0]] : 0; index; index++) {
        uint32_t link = buckets[header[0] + index - header[1]];

        if ((link | 1) == (hash | 1) && defines(tables, index, wanted))
            return index;
        if (link & 1)
            break;
    }
    return 0;
}

/* A module with only the old kind of table is rare, so that serves just to count its symbols. */
static ElfW(Sym) * search(const struct link_map *module, struct wanted wanted)
{
    struct tables tables = find_tables(module);
    uint32_t index = 0;

    if (!tables.symbols || !tables.names)
        return NULL;
    if (tables.gnu_hash)
        index = search_gnu_hash(&tables, wanted);
    else if (tables.hash && tables.hash[1])
        for (index = tables.hash[1] - 1; index && !defines(&tables, index, wanted);)
            index--;
    return index ? &tables.symbols[index] : NULL;
}

const struct link_map *next_own_module(void)
{
    static char anchor;
    struct dl_find_object found;

    return _dl_find_object(&anchor, &found) == 0 ? found.dlfo_link_map : NULL;
}

/* The list changes only past the modules that the program started with, and libc is one of those.
 */
static struct definition find_between(const struct link_map *module, const struct link_map *end,
                                      struct wanted wanted)
{
    for (; module && module != end; module = module->l_next) {
        const ElfW(Sym) *symbol = search(module, wanted);

        if (!symbol)
            continue;

        void *address = (void *)(module->l_addr + symbol->st_value);

        if (ELF64_ST_TYPE(symbol->st_info) == STT_GNU_IFUNC)
            return (struct definition){((void *(*)(void))address)(), 0, module};
        return (struct definition){address, symbol->st_size, module};
    }
    return (struct definition){0};
}

struct definition next_find(const char *name)
{
    return find_between(next_own_module()->l_next, NULL, (struct wanted){name, false});
}

struct definition next_find_old(const char *name)
{
    struct definition old =
        find_between(next_own_module()->l_next, NULL, (struct wanted){name, true});

    return old.address ? old : next_find(name);
}

struct definition next_find_earlier(const char *name)
{
    const struct link_map *own = next_own_module();
    const struct link_map *first = own;

    while (first->l_prev)
        first = first->l_prev;
    return find_between(first, own, (struct wanted){name, false});
}

/* The loader passes over a symbol whose value is 0. The library is linked so that its symbols come
 * before their names, in a segment that holds no code. */
void next_withdraw(const char *const *names, size_t count)
{
    const struct link_map *own = next_own_module();
    struct tables tables = find_tables(own);
    size_t size_bytes = (uintptr_t)tables.names - own->l_addr;

    if (!count || KERNEL_CALL(SYS_mprotect, own->l_addr, size_bytes, PROT_READ | PROT_WRITE) != 0)
        return;
    for (size_t i = 0; i < count; i++) {
        ElfW(Sym) *symbol = search(own, (struct wanted){names[i], false});

        symbol = symbol ? symbol : search(own, (struct wanted){names[i], true});
        if (symbol && (const char *)symbol < tables.names)
            symbol->st_value = 0;
    }
    KERNEL_CALL(SYS_mprotect, own->l_addr, size_bytes, PROT_READ);
}

void next_withdraw_missing(const char *const *names, size_t count)
{
    const char *missing[NEXT_MAX_WITHDRAWN];
    size_t missing_count = 0;

    for (size_t i = 0; i < count && i < NEXT_MAX_WITHDRAWN; i++)
        if (!next_find(names[i]).address)
            missing[missing_count++] = names[i];
    next_withdraw(missing, missing_count);
}
