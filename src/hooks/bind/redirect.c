#include "hooks/bind/redirect.h"

#include <string.h>

#include "arch/native.h"
#include "hooks/bind/allocator.h"
#include "hooks/bind/bindings.h"
#include "hooks/bind/dynamic.h"
#include "hooks/bind/next.h"
#include "hooks/bind/segments.h"
#include "hooks/core/resource.h"

struct rewriting {
    const struct link_map *module;
    bool to_hooks;
    struct segments segments;
    struct window window;
};

/* A hook without a version forwards to the default one. */
static bool is_forwarded_to(const struct dynamic *dynamic, uint32_t index, const char *version)
{
    const char *found = dynamic_version(dynamic, index);

    if (version && found)
        return !strcmp(version, found);
    return !version && !dynamic_is_old(dynamic, index);
}

/* A function that the program itself defines stays its own, as it would in front of a preload. */
void redirect_bind(const char *name, const char *version, uintptr_t hook)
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
            bindings_add(
                (struct binding){name, module, symbol, module->l_addr + symbol->st_value, hook});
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

bool redirect_goes_beyond_exports(void)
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
            bindings_add((struct binding){dynamic.names + symbol->st_name, allocator.module, symbol,
                                          real, hook});
    }
}

static void make_bindings(void)
{
    if (bindings_at(0))
        return;

    const struct link_map *own = next_own_module();
    struct dynamic dynamic = dynamic_read(own);

    for (uint32_t i = 1, count = dynamic_count(&dynamic); i < count; i++) {
        const ElfW(Sym) *symbol = &dynamic.symbols[i];

        if (symbol->st_shndx != SHN_UNDEF && ELF64_ST_TYPE(symbol->st_info) == STT_FUNC)
            redirect_bind(dynamic.names + symbol->st_name, dynamic_version(&dynamic, i),
                          own->l_addr + symbol->st_value);
    }
    bind_aliases();
    RESOURCES_CALL(bind);
}

static bool keeps_address(uintptr_t function)
{
    for (size_t i = 0; resources[i]; i++)
        if (resources[i]->keeps_address && resources[i]->keeps_address(function))
            return true;
    return false;
}

/* Returns false if the kernel refuses. */
static bool rewrite_symbols(bool to_hooks)
{
    bool has_failed = false;

    for (const struct link_map *module = NULL; (module = bindings_next_module(module));) {
        struct segments segments = segments_of(module);
        struct window window =
            segments_window_at(&segments, (uintptr_t)dynamic_table(module, DT_SYMTAB));

        for (size_t i = 0; segments.count && bindings_at(i); i++) {
            const struct binding *binding = bindings_at(i);
            uintptr_t *value = (uintptr_t *)&binding->symbol->st_value;
            bool is_hooked = to_hooks && !keeps_address(binding->real);

            if (binding->module == module)
                segments_swap(&window, value, *value,
                              (is_hooked ? binding->hook : binding->real) - module->l_addr);
        }
        has_failed |= !segments_close(&window);
    }
    return !has_failed;
}

/* Going by the value leaves alone whatever is bound elsewhere, or to another version, or not yet.
 */
static void rewrite_slot(struct rewriting *rewriting, uintptr_t *slot, const char *name)
{
    uintptr_t old = SHARED_LOAD(*slot);

    if (bindings_may_have(old))
        segments_swap(&rewriting->window, slot, old,
                      rewriting->to_hooks ? bindings_hook_of(old, name) : bindings_real_of(old));
}

static void rewrite_table(struct rewriting *rewriting, long tag, long size_tag, size_t first)
{
    const arch_relocation *table = dynamic_table(rewriting->module, tag);
    size_t count = table ? dynamic_value(rewriting->module, size_tag) / sizeof *table : 0;
    struct dynamic dynamic = dynamic_read(rewriting->module);

    for (size_t i = first; i < count; i++) {
        uintptr_t slot = rewriting->module->l_addr + table[i].r_offset;
        uint32_t symbol = arch_address_relocation_symbol(&table[i]);
        const ElfW(Phdr) *segment =
            symbol ? segments_search(&rewriting->segments, PT_LOAD, slot) : NULL;

        if (segment && (segment->p_flags & PF_W) && slot % sizeof slot == 0 &&
            (arch_is_call_relocation(&table[i]) || !keeps_address(*(uintptr_t *)slot)))
            rewrite_slot(rewriting, (uintptr_t *)slot,
                         dynamic.names + dynamic.symbols[symbol].st_name);
    }
}

/* The loader keeps the allocator in variables. Through them the hooks learn of each unloading. */
static void rewrite_loader(struct rewriting *rewriting)
{
    static const char *const names[] = {"malloc", "calloc", "realloc", "free"};

    for (uintptr_t slot = rewriting->window.start; slot < rewriting->window.end;
         slot += sizeof slot)
        for (size_t i = 0; i < sizeof names / sizeof *names; i++)
            rewrite_slot(rewriting, (uintptr_t *)slot, names[i]);
}

static void rewrite_relocations(struct rewriting *rewriting)
{
    rewriting->window = segments_relocated_window(&rewriting->segments);
    if (rewriting->module == next_find(NEXT_LOADER_SYMBOL).module) {
        rewrite_loader(rewriting);
        return;
    }
    rewrite_table(rewriting, ARCH_RELOCATIONS, ARCH_RELOCATION_BYTES,
                  dynamic_value(rewriting->module, ARCH_RELATIVE_COUNT));
    rewrite_table(rewriting, DT_JMPREL, DT_PLTRELSZ, 0);
}

static bool rewrite_modules(bool to_hooks)
{
    const struct link_map *own = next_own_module();
    bool has_failed = false;

    for (const struct link_map *module = next_first_module(); module; module = module->l_next) {
        struct rewriting rewriting = {module, to_hooks, .segments = segments_of(module)};

        if (module != own && rewriting.segments.count)
            rewrite_relocations(&rewriting);
        has_failed |= !segments_close(&rewriting.window);
    }
    return !has_failed;
}

/* Symbols come first, so that a call which is bound meanwhile is bound the new way. */
bool redirect_calls(bool to_hooks)
{
    make_bindings();

    bool has_symbols = rewrite_symbols(to_hooks);

    return rewrite_modules(to_hooks) && has_symbols;
}

void redirect_symbols(void)
{
    make_bindings();
    rewrite_symbols(true);
}
