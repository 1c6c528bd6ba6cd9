#include "hooks/bind/redirect.h"

#include "arch/native.h"
#include "hooks/bind/bindings.h"
#include "hooks/bind/dynamic.h"
#include "hooks/bind/next.h"
#include "hooks/bind/segments.h"
#include "hooks/heap/heap_detours.h"

struct rewriting {
    const struct link_map *module;
    bool to_hooks;
    struct segments segments;
    struct window window;
    bool has_failed;
};

static void swap(struct rewriting *rewriting, uintptr_t *word, uintptr_t old, uintptr_t value)
{
    if (value != old && !segments_swap(&rewriting->window, word, old, value))
        rewriting->has_failed = true;
}

/* Returns false if the kernel refuses. */
static bool rewrite_symbols(bool to_hooks)
{
    bool has_failed = false;

    for (const struct link_map *module = NULL; (module = bindings_next_module(module));) {
        struct rewriting rewriting = {module, to_hooks, .segments = segments_of(module)};

        rewriting.window =
            segments_window_at(&rewriting.segments, (uintptr_t)dynamic_table(module, DT_SYMTAB));
        for (size_t i = 0; rewriting.segments.count && bindings_at(i); i++) {
            const struct binding *binding = bindings_at(i);
            uintptr_t *value = (uintptr_t *)&binding->symbol->st_value;
            bool is_hooked = to_hooks && !heap_detours_keep_address(binding->real);

            if (binding->module == module)
                swap(&rewriting, value, *value,
                     (is_hooked ? binding->hook : binding->real) - module->l_addr);
        }
        segments_close(&rewriting.window);
        has_failed |= rewriting.has_failed;
    }
    return !has_failed;
}

/* Going by the value leaves alone whatever is bound elsewhere, or to another version, or not yet.
 */
static void rewrite_slot(struct rewriting *rewriting, uintptr_t *slot, const char *name)
{
    uintptr_t old = SHARED_LOAD(*slot);

    if (bindings_may_have(old))
        swap(rewriting, slot, old,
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
            (arch_is_call_relocation(&table[i]) || !heap_detours_keep_address(*(uintptr_t *)slot)))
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
    if (rewriting->module == next_find_loader()) {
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
        segments_close(&rewriting.window);
        has_failed |= rewriting.has_failed;
    }
    return !has_failed;
}

/* Symbols come first, so that a call which is bound meanwhile is bound the new way. */
bool redirect_calls(bool to_hooks)
{
    bindings_make();

    bool has_symbols = rewrite_symbols(to_hooks);

    return rewrite_modules(to_hooks) && has_symbols;
}

void redirect_symbols(void)
{
    bindings_make();
    rewrite_symbols(true);
}
