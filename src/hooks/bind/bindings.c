#include "hooks/bind/bindings.h"

#include <string.h>

#include "hooks/bind/allocator.h"
#include "hooks/bind/dynamic.h"
#include "hooks/bind/next.h"
#include "hooks/heap/heap.h"

enum {
    MAX_BINDINGS = 512,
    FILTER_BITS = 1 << 14,
    FUNCTION_ALIGNMENT = 16,
};

static struct binding bindings[MAX_BINDINGS];
static uint32_t binding_count;
static uint8_t filter[FILTER_BITS / 8];

static size_t bit_of(uintptr_t address)
{
    return address / FUNCTION_ALIGNMENT % FILTER_BITS;
}

static void add(struct binding binding)
{
    if (binding_count == MAX_BINDINGS)
        return;
    bindings[binding_count] = binding;
    filter[bit_of(binding.real) / 8] |= (uint8_t)(1U << bit_of(binding.real) % 8);
    filter[bit_of(binding.hook) / 8] |= (uint8_t)(1U << bit_of(binding.hook) % 8);
    SHARED_RELEASE(binding_count, binding_count + 1);
}

/* A hook without a version forwards to the default one. */
static bool is_forwarded_to(const struct dynamic *dynamic, uint32_t index, const char *version)
{
    const char *found = dynamic_version(dynamic, index);

    if (version && found)
        return !strcmp(version, found);
    return !version && !dynamic_is_old(dynamic, index);
}

/* A function that the program itself defines stays its own, as it would in front of a preload. */
static void bind_hook(const char *name, const char *version, uintptr_t hook)
{
    struct definition next = next_find_persistent(name);
    const struct link_map *module = next.module;

    if (!module || next_find_earlier(name).module ||
        allocator_needs_no_hook((uintptr_t)next.address))
        return;

    struct dynamic dynamic = dynamic_read(module);
    uint32_t chosen = dynamic_find(&dynamic, name, 0);

    while (chosen && !is_forwarded_to(&dynamic, chosen, version))
        chosen = dynamic_find(&dynamic, name, chosen);
    for (uint32_t index = 0; chosen && (index = dynamic_find(&dynamic, name, index));) {
        ElfW(Sym) *symbol = &dynamic.symbols[index];

        if (ELF64_ST_TYPE(symbol->st_info) == STT_FUNC &&
            (version ? index == chosen : symbol->st_value == dynamic.symbols[chosen].st_value))
            add((struct binding){name, module, symbol, module->l_addr + symbol->st_value, hook});
    }
}

/* Returns the next of the allocator's other names for a function that releases blocks, as tc_free
 * is for free; or 0. Those of libc are only for interposers. */
static uint32_t find_alias(const struct dynamic *dynamic, uint32_t index, uint32_t count)
{
    struct dynamic own = dynamic_read(next_own_module());

    while (!allocator.is_plain && !allocator.is_hidden && ++index < count) {
        const ElfW(Sym) *symbol = &dynamic->symbols[index];

        if (symbol->st_shndx != SHN_UNDEF &&
            allocator_releases_at(allocator.module->l_addr + symbol->st_value) &&
            !dynamic_find(&own, dynamic->names + symbol->st_name, 0))
            return index;
    }
    return 0;
}

bool bindings_go_beyond_exports(void)
{
    if (allocator.is_plain)
        return false;

    struct dynamic dynamic = dynamic_read(allocator.module);

    return dynamic_find(&dynamic, "rallocx", 0) || find_alias(&dynamic, 0, dynamic_count(&dynamic));
}

static void bind_aliases(void)
{
    struct dynamic dynamic = dynamic_read(allocator.module);
    uint32_t count = dynamic_count(&dynamic);

    for (uint32_t index = 0; (index = find_alias(&dynamic, index, count));) {
        ElfW(Sym) *symbol = &dynamic.symbols[index];
        uintptr_t real = allocator.module->l_addr + symbol->st_value;
        uintptr_t hook = bindings_hook_of(real, NULL);

        if (hook != real)
            add((struct binding){dynamic.names + symbol->st_name, allocator.module, symbol, real,
                                 hook});
    }
}

void bindings_make(void)
{
    if (binding_count)
        return;

    const struct link_map *own = next_own_module();
    struct dynamic dynamic = dynamic_read(own);

    for (uint32_t i = 1, count = dynamic_count(&dynamic); i < count; i++) {
        const ElfW(Sym) *symbol = &dynamic.symbols[i];

        if (symbol->st_shndx != SHN_UNDEF && ELF64_ST_TYPE(symbol->st_info) == STT_FUNC)
            bind_hook(dynamic.names + symbol->st_name, dynamic_version(&dynamic, i),
                      own->l_addr + symbol->st_value);
    }
    bind_aliases();
    bind_hook("rallocx", NULL, (uintptr_t)heap_move_with_flags);
}

const struct binding *bindings_at(size_t index)
{
    return index < SHARED_ACQUIRE(binding_count) ? &bindings[index] : NULL;
}

const struct link_map *bindings_next_module(const struct link_map *last)
{
    const struct link_map *next = NULL;

    for (size_t i = 0; bindings_at(i); i++)
        if ((uintptr_t)bindings[i].module > (uintptr_t)last &&
            (!next || (uintptr_t)bindings[i].module < (uintptr_t)next))
            next = bindings[i].module;
    return next;
}

bool bindings_may_have(uintptr_t address)
{
    return filter[bit_of(address) / 8] >> bit_of(address) % 8 & 1;
}

const struct binding *bindings_find_hook(uintptr_t hook)
{
    for (size_t i = 0; bindings_may_have(hook) && bindings_at(i); i++)
        if (bindings[i].hook == hook)
            return &bindings[i];
    return NULL;
}

uintptr_t bindings_real_of(uintptr_t address)
{
    const struct binding *binding = bindings_find_hook(address);

    return binding ? binding->real : address;
}

/* One address can have several names, as `open` and `open64`, each with its own hook. */
uintptr_t bindings_hook_of(uintptr_t address, const char *name)
{
    for (size_t i = 0; bindings_at(i); i++)
        if (bindings[i].real == address && (!name || !strcmp(bindings[i].name, name)))
            return bindings[i].hook;
    return address;
}
