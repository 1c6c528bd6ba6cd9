#include "hooks/bindings.h"

#include <string.h>

#include "hooks/dynamic.h"
#include "hooks/next.h"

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
    const struct link_map *module = next_find_earlier(name).module ? NULL : next_find(name).module;

    if (!module)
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

void bindings_make(void)
{
    const struct link_map *own = next_own_module();
    struct dynamic dynamic = dynamic_read(own);

    for (uint32_t i = 1, count = binding_count ? 0 : dynamic_count(&dynamic); i < count; i++) {
        const ElfW(Sym) *symbol = &dynamic.symbols[i];

        if (symbol->st_shndx != SHN_UNDEF && ELF64_ST_TYPE(symbol->st_info) == STT_FUNC)
            bind_hook(dynamic.names + symbol->st_name, dynamic_version(&dynamic, i),
                      own->l_addr + symbol->st_value);
    }
}

const struct binding *bindings_at(size_t index)
{
    return index < SHARED_ACQUIRE(binding_count) ? &bindings[index] : NULL;
}

bool bindings_may_have(uintptr_t address)
{
    return filter[bit_of(address) / 8] >> bit_of(address) % 8 & 1;
}

uintptr_t bindings_real_of(uintptr_t address)
{
    for (size_t i = 0; bindings_may_have(address) && bindings_at(i); i++)
        if (bindings[i].hook == address)
            return bindings[i].real;
    return address;
}

/* One address can have several names, as `open` and `open64`, each with its own hook. */
uintptr_t bindings_hook_of(uintptr_t address, const char *name)
{
    for (size_t i = 0; bindings_at(i); i++)
        if (bindings[i].real == address && !strcmp(bindings[i].name, name))
            return bindings[i].hook;
    return address;
}
