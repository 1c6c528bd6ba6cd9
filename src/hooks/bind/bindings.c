#include "hooks/bind/bindings.h"

#include <string.h>

#include "abi/pool.h"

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

void bindings_add(struct binding binding)
{
    if (binding_count == MAX_BINDINGS)
        return;
    bindings[binding_count] = binding;
    filter[bit_of(binding.real) / 8] |= (uint8_t)(1U << bit_of(binding.real) % 8);
    filter[bit_of(binding.hook) / 8] |= (uint8_t)(1U << bit_of(binding.hook) % 8);
    SHARED_RELEASE(binding_count, binding_count + 1);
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
