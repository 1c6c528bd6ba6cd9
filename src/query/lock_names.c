#include "query/lock_names.h"

#include <inttypes.h>

#include "base/hash.h"
#include "base/map.h"
#include "base/short_name.h"
#include "base/text.h"
#include "base/wait_words.h"
#include "query/tree/wrappers.h"

enum {
    FUNCTION_WIDTH = 80,
    RWLOCK_FUTEX_OFFSET = 8, /* of the first of the two words that glibc waits on */
};

void lock_names_free(struct lock_names *names)
{
    vec_free(&names->by_id);
    vec_free(&names->lock_of_object);
    vec_free(&names->lock_of_series);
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

static void keep_name(struct lock_names *names, const struct catalog *catalog,
                      struct lock_name *name, char *text)
{
    const struct location_def *place = catalog_location(catalog, name->place);

    name->text = arena_copy_text(&names->texts, text, strlen(text));
    name->site_key =
        hash_mix(hash_mix(name->site_key ? name->site_key : hash_text(text), place->line),
                 hash_mix(hash_text(catalog_string(catalog, place->file)), hash_text(name->kind))) |
        1;
    free(text);
}

uint32_t lock_names_hooked_pid(const struct catalog *catalog, uint32_t object)
{
    const char *colon = strchr(name_of(catalog, object), ':');

    return colon ? (uint32_t)strtoul(colon + 1, NULL, 10) : 0;
}

static void name_lock(struct lock_names *names, const struct catalog *catalog,
                      const struct call_tree *tree, uint32_t object)
{
    struct lock_name *name = &names->by_id.items[object];
    const char *id = name_of(catalog, object);

    name->kind = catalog_string(catalog, catalog_object(catalog, object)->kind);
    name->key = key_of(id);
    name->address = catalog_object(catalog, object)->address;
    name->pid = lock_names_hooked_pid(catalog, object);
    name->is_many = !name->address;
    name->is_hooked = true;
    keep_name(names, catalog, name, describe(name, catalog, tree, object));
}

static void name_hooked_locks(struct lock_names *names, const struct catalog *catalog,
                              const struct call_tree *tree)
{
    struct map object_of_key = {0};

    for (uint32_t id = 1; id < names->lock_of_series.count; id++) {
        const struct series_def *series = catalog_series(catalog, id);
        struct lock_name *name = &names->by_id.items[series->object];

        if (!series->object || !metric_get(series->metric)->has_lock ||
            series->metric == METRIC_LOCK_IO)
            continue;
        names->lock_of_series.items[id] = series->object;
        names->lock_of_object.items[series->object] = series->object;
        if (series->metric == METRIC_LOCK_ACQUIRED && !name->origin)
            name->origin = series->stack;
    }
    for (uint32_t id = 1; id < names->by_id.count; id++) {
        if (names->lock_of_object.items[id]) {
            name_lock(names, catalog, tree, id);
            map_put(&object_of_key, names->by_id.items[id].key, id);
        }
    }
    for (uint32_t id = 1; id < names->lock_of_series.count; id++) {
        uint32_t object = catalog_series(catalog, id)->object;

        if (catalog_series(catalog, id)->metric != METRIC_LOCK_IO || !object)
            continue;
        if (!names->lock_of_object.items[object])
            names->lock_of_object.items[object] =
                (uint32_t)map_get(&object_of_key, key_of(name_of(catalog, object)));
        names->lock_of_series.items[id] = names->lock_of_object.items[object];
    }
    map_free(&object_of_key);
}

/* The naming of the locks in the kernel's waits. */
struct naming {
    struct lock_names *names;
    const struct catalog *catalog;
    const struct call_tree *tree;
    struct series_roles *roles;
    struct map id_of_key;
    struct map
        hooked; /* from a process and an address to the latest lock that the hooks had there */
};

/* The futex of some kinds of lock lies within that. */
static char *name_variable(const struct naming *work, uint32_t stack, const char *kind)
{
    const struct catalog *catalog = work->catalog;

    if (!stack || catalog_frame(catalog, catalog_stack(catalog, stack)->frame)->rank < RANK_NAME)
        return NULL;

    const char *name = call_tree_name_at(work->tree, work->tree->node_of_stack.items[stack]);
    bool is_within = !strcmp(kind, "rwlock")
                         ? text_ends_with(name, "+0x8") || text_ends_with(name, "+0xc")
                         : !strcmp(kind, "barrier") && text_ends_with(name, "+0x4");

    return memory_format("%.*s", (int)(strlen(name) - (is_within ? strlen("+0x8") : 0)), name);
}

static char *name_by_waiter(const struct naming *work, struct lock_name *name, uint32_t stack,
                            uint32_t site)
{
    AUTO_FREE char *function =
        short_name(call_tree_name_at(work->tree, site), FUNCTION_WIDTH, "...");

    name->place = site ? call_tree_locate(work->tree, work->catalog, stack, site) : 0;
    name->site_key = hash_text(function);
    name->site = arena_copy_text(&work->names->texts, function, strlen(function));
    return memory_format("%s in %s", name->is_many ? "more waited for" : "waited for", function);
}

static bool is_file_lock(const struct catalog *catalog, const struct object_def *object)
{
    const char *call = catalog_string(catalog, object->call);

    return !strcmp(call, "flock") || text_starts_with(call, "fcntl");
}

static bool is_in_posix_rwlock(const struct call_tree *tree, uint32_t node)
{
    while (node && !strstr(call_tree_name_at(tree, node), "pthread_rwlock_"))
        node = tree->nodes.items[node].parent;
    return node;
}

/* Sets all but the texts. Returns a name, if the lock has one of its own. */
static char *identify(const struct naming *work, uint32_t id, struct wait_meaning meaning,
                      struct lock_name *name)
{
    const struct catalog *catalog = work->catalog;
    const struct series_def *series = catalog_series(catalog, id);
    const struct object_def *object = catalog_object(catalog, series->object);
    const char *subject = catalog_string(catalog, object->name);
    bool is_futex = !strcmp(subject, WAIT_WORD_FUTEX);
    bool is_glibc_rwlock =
        is_in_posix_rwlock(work->tree, series_roles_waiter(catalog, work->tree, id));

    *name = (struct lock_name){.kind = meaning.lock_kind ? meaning.lock_kind : "futex"};
    if (is_file_lock(catalog, object)) {
        name->kind = "file";
        return memory_copy_text(*subject ? subject : "[unknown]");
    }
    if (!strcmp(subject, WAIT_WORD_SEMAPHORE)) {
        name->kind = "sysv";
        return memory_format("semaphore set %" PRIu64, object->address);
    }
    if (meaning.is_by_site || !is_futex)
        return NULL;
    name->pid = object->pid;
    name->is_many = !object->address;
    name->address = is_glibc_rwlock && object->address
                        ? (object->address & ~UINT64_C(7)) - RWLOCK_FUTEX_OFFSET
                        : object->address;
    return series->metric == METRIC_WAIT_BLAME ? NULL
                                               : name_variable(work, object->stack, name->kind);
}

static uint32_t add_kernel_lock(struct naming *work, uint32_t id)
{
    const struct catalog *catalog = work->catalog;
    const struct series_def *series = catalog_series(catalog, id);
    uint32_t node = series_roles_waiter(catalog, work->tree, id);
    struct wait_meaning meaning =
        known_waits_read(&work->roles->known, work->tree, node,
                         !strcmp(name_of(catalog, series->object), WAIT_WORD_FUTEX));
    struct lock_name name;
    AUTO_FREE char *text = identify(work, id, meaning, &name);
    uint64_t place = hash_mix(name.pid, name.address);
    uint32_t source = catalog_thread(catalog, series->thread)->source;
    uint64_t own_key = name.address ? place
                       : text       ? hash_text(text)
                                    : hash_mix(call_tree_function_of(work->tree, meaning.site)->key,
                                               hash_text(name.kind));

    name.key = hash_mix(own_key, hash_text(catalog_string(catalog, source))) | 1;
    if (name.address && !source && map_get(&work->hooked, place))
        return (uint32_t)map_get(&work->hooked, place);
    if (map_get(&work->id_of_key, name.key) || series->metric == METRIC_WAIT_BLAME)
        return (uint32_t)map_get(&work->id_of_key, name.key);
    keep_name(work->names, catalog, &name,
              text ? memory_copy_text(text)
                   : name_by_waiter(work, &name, series->stack, meaning.site));
    vec_push(&work->names->lock_of_object, (uint32_t)work->names->by_id.count);
    vec_push(&work->names->by_id, name);
    map_put(&work->id_of_key, name.key, vec_last(&work->names->lock_of_object));
    return vec_last(&work->names->lock_of_object);
}

/* Wakers and owners only join the locks that waits have shown. */
static void name_kernel_locks(struct naming *work)
{
    struct lock_names *names = work->names;

    for (uint32_t id = 1; id < names->by_id.count; id++)
        if (names->by_id.items[id].address)
            map_put(&work->hooked,
                    hash_mix(names->by_id.items[id].pid, names->by_id.items[id].address), id);
    for (uint32_t id = 1; id < names->lock_of_series.count; id++) {
        const struct series_def *series = catalog_series(work->catalog, id);

        if (series->metric == METRIC_FUTEX_DEADLOCK ||
            (series->metric == METRIC_WAIT && work->roles->by_series.items[id].is_lock &&
             catalog_object(work->catalog, series->object)->call)) {
            uint32_t lock = names->lock_of_series.items[id] = add_kernel_lock(work, id);

            if (names->by_id.items[lock].address)
                names->lock_of_object.items[series->object] = lock;
        }
    }
    for (uint32_t id = 1; id < names->lock_of_series.count; id++) {
        const struct series_def *series = catalog_series(work->catalog, id);

        if (series->metric == METRIC_WAIT_BLAME && work->roles->by_series.items[id].is_lock)
            names->lock_of_series.items[id] = add_kernel_lock(work, id);
        else if (series->metric == METRIC_FUTEX_OWNED)
            names->lock_of_series.items[id] = names->lock_of_object.items[series->object];
    }
    map_free(&work->id_of_key);
    map_free(&work->hooked);
}

void lock_names_update(struct lock_names *names, const struct profile *profile,
                       const struct call_tree *tree, struct series_roles *roles)
{
    const struct catalog *catalog = &profile->catalog;

    if (!profile_has(profile, METRIC_LOCK_WAIT) || names->change_count == roles->change_count)
        return;
    names->change_count = roles->change_count;
    arena_free(&names->texts);
    vec_reset(&names->by_id, catalog_count(catalog, TABLE_OBJECT));
    vec_reset(&names->lock_of_object, names->by_id.count);
    vec_reset(&names->lock_of_series, catalog_count(catalog, TABLE_SERIES));
    if (profile_has_exact(profile, METRIC_LOCK_WAIT))
        name_hooked_locks(names, catalog, tree);
    name_kernel_locks(
        &(struct naming){.names = names, .catalog = catalog, .tree = tree, .roles = roles});
}
