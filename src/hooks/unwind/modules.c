#include "hooks/unwind/modules.h"

#include <dlfcn.h>

#include "cfi/compact.h"
#include "hooks/bind/allocator.h"
#include "hooks/bind/next.h"
#include "hooks/core/block_bitmap.h"
#include "hooks/core/process.h"
#include "hooks/sys/kernel.h"
#include "hooks/sys/own_memory.h"
#include "hooks/unwind/frame_sections.h"
#include "hooks/unwind/module_image.h"

enum {
    MAX_MODULES = 4096,
    SET_BITS = 13,
    SET_COUNT = 1 << SET_BITS,
    SET_WAYS = 2,
};

#define CHANGING_HANDS ((const struct link_map *)1)

struct module {
    const struct link_map *entry; /* NULL if this one is free */
    struct module_image image;
};

/* A fork wipes it, so that the child tells of its modules again. */
struct module_cache {
    uint32_t generation;
    uint32_t module_count;
    struct module modules[MAX_MODULES];
    /* Each word is an address, with the bits that chose its set replaced by its rule's place in
     * `distinct`. */
    uintptr_t rules[SET_COUNT][SET_WAYS] KERNEL_PAGE_ALIGNED;
    pool_u64 distinct[SET_COUNT]; /* each rule once. They never change, and the first stays 0 */
    uintptr_t sites[SET_COUNT][SET_WAYS] KERNEL_PAGE_ALIGNED; /* like `rules`, with a return_site */
};

static struct module_cache *known;
static struct dl_find_object loader;
static const struct link_map *own_entry;

bool modules_start(void)
{
    if (known)
        return true;
    own_entry = next_own_module();
    _dl_find_object(next_find("__tls_get_addr").address, &loader);
    known = own_memory_map(sizeof *known, true);
    return known != NULL;
}

void modules_stop(void)
{
    known = NULL;
    frame_sections_stop();
}

uint32_t modules_generation(void)
{
    return SHARED_ACQUIRE(known->generation);
}

const uint32_t *modules_generation_place(void)
{
    return &known->generation;
}

static uint32_t count_modules(void)
{
    uint32_t count = SHARED_LOAD(known->module_count);

    return count < MAX_MODULES ? count : MAX_MODULES;
}

void modules_reset(void)
{
    for (uint32_t i = 0, count = count_modules(); i < count; i++)
        if (SHARED_LOAD(known->modules[i].entry) != CHANGING_HANDS)
            SHARED_RELEASE(known->modules[i].entry, NULL);
    __atomic_fetch_add(&known->generation, 1, __ATOMIC_SEQ_CST);
    own_memory_wipe(known->rules, sizeof known->rules);
    own_memory_wipe(known->sites, sizeof known->sites);
}

/* Two threads may add the same module, which does no harm. */
static void remember(const struct link_map *entry, const struct module_image *image)
{
    for (uint32_t i = 0; i < MAX_MODULES; i++) {
        const struct link_map *none = NULL;
        struct module *module = &known->modules[i];

        if (i >= count_modules())
            __atomic_fetch_add(&known->module_count, 1, __ATOMIC_RELAXED);
        if (!SHARED_LOAD(module->entry) &&
            __atomic_compare_exchange_n(&module->entry, &none, CHANGING_HANDS, false,
                                        __ATOMIC_ACQUIRE, __ATOMIC_RELAXED)) {
            module->image = *image;
            SHARED_RELEASE(module->entry, entry);
            return;
        }
    }
}

/* An entry that was forgotten during the copying may have gone to another module. */
static bool find_image(struct buffer *buffer, const struct dl_find_object *found,
                       struct module_image *image)
{
    uint32_t generation = modules_generation();

    for (uint32_t i = 0, count = count_modules(); i < count; i++) {
        if (SHARED_ACQUIRE(known->modules[i].entry) != found->dlfo_link_map)
            continue;
        *image = known->modules[i].image;
        __atomic_thread_fence(__ATOMIC_ACQUIRE);
        if (generation == modules_generation() && image->eh_frame == found->dlfo_eh_frame)
            return true;
    }
    if (!module_image_announce(buffer, found, image))
        return false;
    block_bitmap_set(found->dlfo_link_map);
    remember(found->dlfo_link_map, image);
    return true;
}

bool modules_announce(struct buffer *buffer, uintptr_t address, struct byte_range *range)
{
    struct dl_find_object found;
    struct module_image image;

    if (_dl_find_object((void *)address, &found) != 0)
        return true;
    if (!find_image(buffer, &found, &image))
        return false;
    *range = (struct byte_range){found.dlfo_map_start, found.dlfo_map_end};
    return true;
}

static size_t set_of(uintptr_t address)
{
    return (address ^ address >> SET_BITS) & (SET_COUNT - 1);
}

static inline bool set_find(const uintptr_t *set, uintptr_t address, uint32_t *value)
{
    for (unsigned way = 0; way < SET_WAYS; way++) {
        uintptr_t word = SHARED_ACQUIRE(set[way]);

        if ((word ^ address) < SET_COUNT) {
            *value = word % SET_COUNT;
            return true;
        }
    }
    return false;
}

static void set_add(uintptr_t *set, uintptr_t address, uint32_t value)
{
    SHARED_RELEASE(set[1], SHARED_ACQUIRE(set[0]));
    SHARED_RELEASE(set[0], (address & -(uintptr_t)SET_COUNT) | value);
}

static void set_forget(uintptr_t *set, const struct module_image *image)
{
    uintptr_t first = image->start >> SET_BITS;
    uintptr_t last = image->end >> SET_BITS;

    for (unsigned way = 0; way < SET_WAYS; way++)
        if ((SHARED_LOAD(set[way]) >> SET_BITS) - first <= last - first)
            SHARED_STORE(set[way], 0);
}

/* Returns the rule's place in `distinct`, or 0 if there is no room. */
static uint32_t intern(struct unwind_rule rule)
{
    uint64_t word = (union unwind_rule_word){rule}.word;

    for (uint32_t place = 1; place < SET_COUNT; place++) {
        uint64_t seen = SHARED_ACQUIRE(known->distinct[place]);

        if ((!seen && __atomic_compare_exchange_n(&known->distinct[place], &seen, word, false,
                                                  __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE)) ||
            seen == word)
            return place;
    }
    return 0;
}

static __attribute__((noinline)) bool learn(struct buffer *buffer, uintptr_t address,
                                            struct unwind_rule *rule)
{
    struct dl_find_object found;
    struct module_image image;

    *rule = (struct unwind_rule){.kind = RULE_MISSING};
    if (_dl_find_object((void *)address, &found) != 0)
        return true;
    if (!find_image(buffer, &found, &image))
        return false;
    *rule = cfi_compact_rule(&image.table, address, ARCH_OWN_FRAME_ABI);
    /* The loader's entry, from which constructors are called, has no table. */
    if (rule->kind == RULE_MISSING && found.dlfo_link_map == loader.dlfo_link_map)
        rule->kind = RULE_OUTERMOST;
    /* For a program with gaps between its segments, the loader gives only the one with the address.
     */
    found.dlfo_map_start = (void *)image.start;
    if (rule->kind == RULE_MISSING)
        *rule = frame_sections_find_rule(&found, address);
    rule->is_hidden = found.dlfo_link_map == own_entry || allocator_has_operator_at(address);

    uint32_t place = intern(*rule);

    if (place)
        set_add(known->rules[set_of(address)], address, place);
    return true;
}

bool modules_find_rule(struct buffer *buffer, uintptr_t address, struct unwind_rule *rule)
{
    uint32_t place;

    if (!set_find(known->rules[set_of(address)], address, &place))
        return learn(buffer, address, rule);
    *rule = (union unwind_rule_word){.word = SHARED_LOAD(known->distinct[place])}.rule;
    return true;
}

static __attribute__((noinline)) bool learn_return_site(struct buffer *buffer, uintptr_t address,
                                                        enum return_site *site)
{
    struct dl_find_object found;
    struct module_image image;

    *site = RETURN_FALSE;
    if (_dl_find_object((void *)(address - 1), &found) != 0)
        return true;
    if (!find_image(buffer, &found, &image))
        return false;
    *site = return_site_inspect(&found, &image.table, address);
    if (*site != RETURN_UNKNOWN)
        set_add(known->sites[set_of(address)], address, *site);
    return true;
}

bool modules_find_return_site(struct buffer *buffer, uintptr_t address, enum return_site *site)
{
    uint32_t value;

    if (!set_find(known->sites[set_of(address)], address, &value))
        return learn_return_site(buffer, address, site);
    *site = value;
    return true;
}

/* No thread runs in the module any more, so none is learning its rules. */
static void forget(struct module *module)
{
    for (unsigned i = 0; i < SET_COUNT; i++) {
        set_forget(known->rules[i], &module->image);
        set_forget(known->sites[i], &module->image);
    }
    SHARED_RELEASE(module->entry, NULL);
    __atomic_fetch_add(&known->generation, 1, __ATOMIC_RELEASE);
}

void modules_note_free(const void *block, const void *caller)
{
    if (caller < loader.dlfo_map_start || caller >= loader.dlfo_map_end)
        return;
    for (uint32_t i = 0, count = count_modules(); i < count; i++)
        if (SHARED_ACQUIRE(known->modules[i].entry) == block)
            forget(&known->modules[i]);
}

/* This is for a program whose own `free` hides the loader's. */
HOOK int dlclose(void *handle)
{
    int result = NEXT(dlclose)(handle);

    for (uint32_t i = 0; known && i < count_modules(); i++) {
        const struct link_map *entry = SHARED_ACQUIRE(known->modules[i].entry);
        struct dl_find_object found;

        if (entry > CHANGING_HANDS &&
            (_dl_find_object((void *)known->modules[i].image.start, &found) != 0 ||
             found.dlfo_link_map != entry))
            forget(&known->modules[i]);
    }
    return result;
}
