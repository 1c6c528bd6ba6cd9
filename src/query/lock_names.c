#include "query/lock_names.h"

#include <inttypes.h>

#include "base/hash.h"
#include "base/map.h"
#include "base/short_name.h"
#include "base/text.h"
#include "query/wrappers.h"

enum {
    FUNCTION_WIDTH = 80,
};

void lock_names_free(struct lock_names *names)
{
    vec_free(&names->by_object);
    vec_free(&names->lock_of_object);
    arena_free(&names->texts);
}

static const char *name_of(const struct catalog *catalog, uint32_t object)
{
    return catalog_string(catalog, catalog_object(catalog, object)->name);
}

const char *lock_names_file_of(const struct catalog *catalog, uint32_t object)
{
    const char *space = strchr(name_of(catalog, object), ' ');

    return space ? space + 1 : name_of(catalog, object);
}

static uint64_t hash_text(const char *text)
{
    return hash_bytes(text, strlen(text));
}

static uint64_t key_of(const char *name)
{
    return hash_bytes(name, strcspn(name, " ")) | 1;
}

static char *name_by_site(struct lock_name *name, const struct catalog *catalog,
                          const struct call_tree *tree, const char *id)
{
    uint32_t site = wrappers_skip(tree, tree->node_of_stack.items[name->origin]);
    AUTO_FREE char *function = short_name(call_tree_name_at(tree, site), FUNCTION_WIDTH, "...");
    char *text = memory_format("%s %s",
                               text_starts_with(id, "group:")  ? "more from"
                               : text_starts_with(id, "init:") ? "made in"
                               : text_starts_with(id, "use:")  ? "first taken in"
                                                               : "static, used in",
                               function);

    name->place = call_tree_locate(tree, catalog, name->origin, site);
    name->site_key = hash_text(function);
    return text;
}

/* A static lock's stack ends in the lock's own address. */
static char *describe(struct lock_name *name, const struct catalog *catalog,
                      const struct call_tree *tree, uint32_t object)
{
    const char *id = name_of(catalog, object);
    const struct stack_def *stack = catalog_stack(catalog, name->origin);
    uint32_t leaf = tree->node_of_stack.items[name->origin];

    if (text_starts_with(id, "static:") && stack->parent) {
        name->origin = stack->parent;
        if (catalog_frame(catalog, stack->frame)->rank >= RANK_NAME) {
            name->site_key = call_tree_function_of(tree, leaf)->key;
            return memory_copy_text(call_tree_name_at(tree, leaf));
        }
    }
    if (name->origin)
        return name_by_site(name, catalog, tree, id);
    return catalog_object(catalog, object)->address
               ? memory_format("0x%" PRIx64, catalog_object(catalog, object)->address)
               : memory_copy_text(MARKER_OTHER);
}

static void name_lock(struct lock_names *names, const struct catalog *catalog,
                      const struct call_tree *tree, uint32_t object)
{
    struct lock_name *name = &names->by_object.items[object];
    const char *id = name_of(catalog, object);
    AUTO_FREE char *text = describe(name, catalog, tree, object);
    const struct location_def *place = catalog_location(catalog, name->place);

    name->text = arena_copy_text(&names->texts, text, strlen(text));
    name->key = key_of(id);
    name->site_key =
        hash_mix(
            hash_mix(name->site_key ? name->site_key : hash_text(text), place->line),
            hash_mix(hash_text(catalog_string(catalog, place->file)),
                     hash_text(catalog_string(catalog, catalog_object(catalog, object)->kind)))) |
        1;
    name->pid = strchr(id, ':') ? (uint32_t)strtoul(strchr(id, ':') + 1, NULL, 10) : 0;
    name->is_many = !catalog_object(catalog, object)->address;
}

static void find_locks(struct lock_names *names, const struct catalog *catalog)
{
    for (uint32_t id = 1; id < names->series_count; id++) {
        const struct series_def *series = catalog_series(catalog, id);
        struct lock_name *name = &names->by_object.items[series->object];

        if (!series->object || !metric_get(series->metric)->has_lock ||
            series->metric == METRIC_LOCK_IO)
            continue;
        names->lock_of_object.items[series->object] = series->object;
        if (series->metric == METRIC_LOCK_ACQUIRED && !name->origin)
            name->origin = series->stack;
    }
}

void lock_names_update(struct lock_names *names, const struct profile *profile,
                       const struct call_tree *tree)
{
    const struct catalog *catalog = &profile->catalog;
    size_t series_count = catalog_count(catalog, TABLE_SERIES);
    struct map object_of_key = {0};

    if (!profile_has(profile, METRIC_LOCK_WAIT) ||
        (names->generation == profile->generation && names->series_count == series_count &&
         names->symbol_serial == catalog->symbol_serial))
        return;
    names->generation = profile->generation;
    names->series_count = series_count;
    names->symbol_serial = catalog->symbol_serial;
    arena_free(&names->texts);
    vec_reset(&names->by_object, catalog_count(catalog, TABLE_OBJECT));
    vec_reset(&names->lock_of_object, names->by_object.count);
    find_locks(names, catalog);
    for (uint32_t id = 1; id < names->by_object.count; id++) {
        if (names->lock_of_object.items[id]) {
            name_lock(names, catalog, tree, id);
            map_put(&object_of_key, names->by_object.items[id].key, id);
        }
    }
    for (uint32_t id = 1; id < series_count; id++) {
        uint32_t object = catalog_series(catalog, id)->object;

        if (catalog_series(catalog, id)->metric == METRIC_LOCK_IO && object &&
            !names->lock_of_object.items[object])
            names->lock_of_object.items[object] =
                (uint32_t)map_get(&object_of_key, key_of(name_of(catalog, object)));
    }
    map_free(&object_of_key);
}
