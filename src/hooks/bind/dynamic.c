#include "hooks/bind/dynamic.h"

#include <string.h>

#include "abi/gnu_hash.h"

enum {
    VERSION_HIDDEN = 0x8000,
};

/* The loader adds the bias to some entries, unless the section is read-only. */
static void *table_at(const struct link_map *module, uintptr_t value)
{
    return (void *)(value && value < module->l_addr ? value + module->l_addr : value);
}

uintptr_t dynamic_value(const struct link_map *module, long tag)
{
    for (const ElfW(Dyn) *entry = module->l_ld; entry && entry->d_tag; entry++)
        if (entry->d_tag == tag)
            return entry->d_un.d_val;
    return 0;
}

void *dynamic_table(const struct link_map *module, long tag)
{
    return table_at(module, dynamic_value(module, tag));
}

struct dynamic dynamic_read(const struct link_map *module)
{
    struct dynamic dynamic = {0};

    for (const ElfW(Dyn) *entry = module->l_ld; entry && entry->d_tag; entry++) {
        void *table = table_at(module, entry->d_un.d_ptr);

        if (entry->d_tag == DT_SYMTAB)
            dynamic.symbols = table;
        else if (entry->d_tag == DT_STRTAB)
            dynamic.names = table;
        else if (entry->d_tag == DT_VERSYM)
            dynamic.versions = table;
        else if (entry->d_tag == DT_VERDEF)
            dynamic.version_list = table;
        else if (entry->d_tag == DT_GNU_HASH)
            dynamic.gnu_hash = table;
        else if (entry->d_tag == DT_HASH)
            dynamic.hash = table;
    }
    return dynamic;
}

/* A program's undefined symbol can have a value, that of its stub, which would lead to a hook. */
static bool defines(const struct dynamic *dynamic, uint32_t index, const char *name)
{
    const ElfW(Sym) *symbol = &dynamic->symbols[index];

    return symbol->st_shndx != SHN_UNDEF && !strcmp(dynamic->names + symbol->st_name, name);
}

static uint32_t read_word(const void *words, uint64_t position)
{
    return ((const uint32_t *)words)[position];
}

static uint32_t search_gnu_hash(const struct dynamic *dynamic, const char *name, uint32_t index)
{
    struct gnu_hash table = gnu_hash_open(read_word, dynamic->gnu_hash, sizeof(ElfW(Addr)));

    while ((index = gnu_hash_next(table, name, index)) && !defines(dynamic, index, name))
        continue;
    return index;
}

/* A module with only the old kind of table is rare, so that serves just to count its symbols. */
uint32_t dynamic_find(const struct dynamic *dynamic, const char *name, uint32_t index)
{
    if (!dynamic->symbols || !dynamic->names)
        return 0;
    if (dynamic->gnu_hash)
        return search_gnu_hash(dynamic, name, index);
    while (dynamic->hash && ++index < dynamic->hash[1])
        if (defines(dynamic, index, name))
            return index;
    return 0;
}

uint32_t dynamic_count(const struct dynamic *dynamic)
{
    const uint32_t *words = dynamic->gnu_hash;
    uint32_t last = 0;

    if (!words)
        return dynamic->hash ? dynamic->hash[1] : 0;

    struct gnu_hash table = gnu_hash_open(read_word, words, sizeof(ElfW(Addr)));

    for (uint64_t i = table.buckets; i < table.buckets + table.bucket_count; i++)
        last = words[i] > last ? words[i] : last;
    while (last && !(words[table.chains + last] & 1))
        last++;
    return last + 1;
}

bool dynamic_is_old(const struct dynamic *dynamic, uint32_t index)
{
    return dynamic->versions && (dynamic->versions[index] & VERSION_HIDDEN);
}

const char *dynamic_version(const struct dynamic *dynamic, uint32_t index)
{
    unsigned number = dynamic->versions ? dynamic->versions[index] & (VERSION_HIDDEN - 1U) : 0;
    uintptr_t next = number > VER_NDX_GLOBAL ? (uintptr_t)dynamic->version_list : 0;

    while (next) {
        const ElfW(Verdef) *version = (const ElfW(Verdef) *)next;

        if (version->vd_ndx == number)
            return dynamic->names + ((const ElfW(Verdaux) *)(next + version->vd_aux))->vda_name;
        next = version->vd_next ? next + version->vd_next : 0;
    }
    return NULL;
}
