#include "query/tree/call_tree.h"

#include <inttypes.h>

#include "base/text.h"
#include "query/tree/duplicate_names.h"

void call_tree_free(struct call_tree *tree)
{
    string_pool_free(&tree->names);
    vec_free(&tree->functions);
    vec_free(&tree->modules);
    vec_free(&tree->nodes);
    vec_free(&tree->links);
    vec_free(&tree->node_of_stack);
    vec_free(&tree->folded_node);
    vec_free(&tree->functions_by_name);
    id_index_free(&tree->function_index);
    id_index_free(&tree->module_index);
    id_index_free(&tree->node_index);
    vec_free(&tree->frames);
    vec_free(&tree->chains);
    map_free(&tree->duplicates);
    tree->symbol_serial = 0;
    tree->runtimes = 0;
}

static uint32_t add_module(struct call_tree *tree, const struct catalog *catalog,
                           const struct module_def *def)
{
    struct tree_module module = {def->path, def->build_id,
                                 .name = text_base_name(catalog_string(catalog, def->path))};
    uint32_t id = id_index_intern(&tree->module_index, tree->modules.items, sizeof module, &module,
                                  offsetof(struct tree_module, name), tree->modules.count);

    if (id < tree->modules.count)
        return id;
    module.runtime = runtime_of_module(module.name, false);
    vec_push(&tree->modules, module);
    return id;
}

uint64_t call_tree_module_stem(const char *path)
{
    const char *name = text_base_name(path);
    const char *version = strstr(name, ".so.");

    return hash_bytes(name, version ? (size_t)(version - name) + strlen(".so") : strlen(name));
}

static uint64_t key_by_names(const struct map *shared_modules, const char *name, const char *path)
{
    static const char *const suffixes[] = {".constprop.", ".isra.", ".part.",  ".cold",
                                           ".lto_priv.",  ".llvm.", " [clone "};
    uint64_t stem = call_tree_module_stem(path);
    size_t length = strlen(name);

    for (size_t i = 0; i < ARRAY_COUNT(suffixes); i++) {
        const char *suffix = strstr(name, suffixes[i]);

        length = suffix ? MIN(length, (size_t)(suffix - name)) : length;
    }
    return hash_mix(hash_bytes(name, length), map_get(shared_modules, stem) ? stem : 0);
}

static uint32_t set_of(enum runtime_id id)
{
    return id ? 1U << id : 0;
}

static uint32_t add_function(struct call_tree *tree, const struct catalog *catalog,
                             const char *name, uint32_t module)
{
    struct function function = {.name = string_pool_intern(&tree->names, name), .module = module};
    uint32_t id = id_index_intern(&tree->function_index, tree->functions.items, sizeof function,
                                  &function, offsetof(struct function, key), tree->functions.count);

    if (id < tree->functions.count)
        return id;

    const char *path = catalog_string(catalog, tree->modules.items[module].path);
    enum runtime_id runtime = tree->modules.items[module].runtime;

    function.key = tree->shared_modules
                       ? key_by_names(tree->shared_modules, name, path)
                       : hash_mix(hash_bytes(name, strlen(name)), hash_bytes(path, strlen(path)));
    function.runtime = (uint8_t)(runtime ? runtime : runtime_of_function(name));
    tree->runtimes |= set_of(function.runtime);
    vec_push(&tree->functions, function);
    return id;
}

/* Without a symbol, a frame goes by its module, and in a file by its offset too. */
static uint32_t add_unnamed(struct call_tree *tree, const struct catalog *catalog,
                            const struct frame_def *frame, uint32_t module)
{
    const char *module_name = tree->modules.items[module].name;
    uint32_t kind = catalog_module(catalog, frame->module)->kind;

    if (kind != MODULE_KIND_ELF && kind != MODULE_KIND_UNREADABLE)
        return add_function(tree, catalog, module_name, module);

    AUTO_FREE char *name = memory_format("%s+0x%" PRIx64, module_name, frame->offset);
    return add_function(tree, catalog, name, module);
}

static uint32_t add_located(struct call_tree *tree, const struct catalog *catalog,
                            const struct location_def *location, uint32_t module)
{
    AUTO_FREE char *qualified = duplicate_names_qualify(&tree->duplicates, catalog, location);

    if (!qualified)
        qualified = duplicate_names_qualify(tree->shared_duplicates, catalog, location);

    uint32_t id = add_function(
        tree, catalog, qualified ? qualified : catalog_string(catalog, location->function), module);

    if (strstr(catalog_string(catalog, location->file), "/include/c++/"))
        tree->functions.items[id].is_standard = true;
    return id;
}

static void expand_frame(struct call_tree *tree, const struct catalog *catalog, uint32_t id)
{
    const struct frame_def *frame = catalog_frame(catalog, id);
    uint32_t module = add_module(tree, catalog, catalog_module(catalog, frame->module));
    uint32_t count = MAX(catalog_location(catalog, frame->location)->depth, 1);
    size_t start = tree->chains.count;

    vec_resize(&tree->chains, start + count);
    if (!frame->location)
        tree->chains.items[start] = add_unnamed(tree, catalog, frame, module);
    for (uint32_t next = frame->location; next; next = catalog_location(catalog, next)->caller) {
        const struct location_def *location = catalog_location(catalog, next);

        tree->chains.items[start + location->depth - 1] =
            add_located(tree, catalog, location, module);
    }

    const struct location_def *innermost = catalog_location(catalog, frame->location);
    const char *file = catalog_string(catalog, innermost->file);

    tree->frames.items[id] = (struct tree_frame){
        tree->frames.items[id].first_stack, (uint32_t)start, count, innermost->line, file,
        hash_bytes(file, strlen(file))};
}

static uint32_t add_node(struct call_tree *tree, uint32_t parent, uint32_t function)
{
    struct call_node node = {parent, function, .is_first_of_function = true,
                             .is_first_of_module = true};
    uint32_t id =
        id_index_intern(&tree->node_index, tree->nodes.items, sizeof node, &node,
                        offsetof(struct call_node, is_first_of_function), tree->nodes.count);

    if (id < tree->nodes.count)
        return id;

    uint32_t module = tree->functions.items[function].module;

    for (uint32_t above = parent; above && node.is_first_of_function;
         above = tree->nodes.items[above].parent) {
        uint32_t other = tree->nodes.items[above].function;

        node.is_first_of_function = other != function;
        node.is_first_of_module &= tree->functions.items[other].module != module;
    }
    vec_push(&tree->nodes, node);
    vec_push(&tree->links, (struct node_links){0, tree->links.items[parent].first_child});
    tree->links.items[parent].first_child = id;
    return id;
}

/* Returns whether they have changed. */
static bool update_duplicates(struct call_tree *tree, const struct catalog *catalog)
{
    struct map old = tree->duplicates;

    tree->duplicates = (struct map){0};
    duplicate_names_find(&tree->duplicates, catalog);

    bool has_changed = !duplicate_names_are_equal(&old, &tree->duplicates);

    map_free(&old);
    return has_changed;
}

static void forget_renamed(struct call_tree *tree, const struct catalog *catalog)
{
    if (tree->symbol_serial == catalog->symbol_serial)
        return;

    bool renames_all = update_duplicates(tree, catalog);

    for (uint32_t id = 1; id < tree->frames.count; id++) {
        struct tree_frame *frame = &tree->frames.items[id];

        if (frame->chain_count &&
            (renames_all || catalog_frame(catalog, id)->symbol_serial > tree->symbol_serial)) {
            frame->chain_count = 0;
            tree->node_of_stack.count = MIN(tree->node_of_stack.count, frame->first_stack);
        }
    }
    tree->symbol_serial = catalog->symbol_serial;
}

static void start(struct call_tree *tree, uint32_t generation)
{
    tree->generation = generation;
    vec_resize(&tree->functions, 1);
    vec_resize(&tree->modules, 1);
    vec_resize(&tree->nodes, 1);
    vec_resize(&tree->links, 1);
    vec_resize(&tree->folded_node, 1);
    vec_resize(&tree->node_of_stack, 1);
}

static int compare_names(const void *left_item, const void *right_item, void *context)
{
    const struct call_tree *tree = context;
    uint32_t left = *(const uint32_t *)left_item;
    uint32_t right = *(const uint32_t *)right_item;
    int order = strcmp(call_tree_function_name(tree, left), call_tree_function_name(tree, right));

    if (!order)
        order = strcmp(call_tree_module_name(tree, left), call_tree_module_name(tree, right));
    return order ? order
                 : COMPARE(tree->functions.items[left].key, tree->functions.items[right].key);
}

/* How many of the first `count` functions by name come before this one. */
static size_t count_before(struct call_tree *tree, size_t count, uint32_t function)
{
    size_t low = 0;

    while (low < count) {
        size_t middle = low + (count - low) / 2;

        if (compare_names(&tree->functions_by_name.items[middle], &function, tree) < 0)
            low = middle + 1;
        else
            count = middle;
    }
    return low;
}

/* Merges the new functions in, from the back, so that tables never have to compare names. */
static void rank_names(struct call_tree *tree)
{
    u32_vec *ranked = &tree->functions_by_name;
    size_t old_count = ranked->count;
    u32_vec added = {0};

    for (size_t id = old_count + 1; id < tree->functions.count; id++)
        vec_push(&added, (uint32_t)id);
    if (!added.count)
        return;
    qsort_r(added.items, added.count, sizeof *added.items, compare_names, tree);
    vec_resize(ranked, old_count + added.count);
    for (size_t i = added.count; i--;) {
        size_t place = count_before(tree, old_count, added.items[i]);

        memmove(ranked->items + place + i + 1, ranked->items + place,
                (old_count - place) * sizeof *ranked->items);
        ranked->items[place + i] = added.items[i];
        old_count = place;
    }
    for (size_t i = old_count; i < ranked->count; i++)
        tree->functions.items[ranked->items[i]].name_rank = (uint32_t)i + 1;
    vec_free(&added);
}

static uint32_t fold_node(struct call_tree *tree, uint32_t id)
{
    struct call_node node = tree->nodes.items[id];
    uint32_t parent = tree->folded_node.items[node.parent];

    if (parent == node.parent && node.is_first_of_function)
        return id;
    for (uint32_t above = node.is_first_of_function ? 0 : parent; above;
         above = tree->nodes.items[above].parent) {
        if (tree->nodes.items[above].function == node.function) {
            tree->nodes.items[above].absorbs_cycles = true;
            return above;
        }
    }
    return add_node(tree, parent, node.function);
}

void call_tree_fold(struct call_tree *tree)
{
    while (tree->folded_node.count < tree->nodes.count)
        vec_push(&tree->folded_node, fold_node(tree, (uint32_t)tree->folded_node.count));
}

uint32_t call_tree_locate(const struct call_tree *tree, const struct catalog *catalog,
                          uint32_t stack, uint32_t node)
{
    while (stack && tree->node_of_stack.items[catalog_stack(catalog, stack)->parent] >= node)
        stack = catalog_stack(catalog, stack)->parent;

    uint32_t location = catalog_frame(catalog, catalog_stack(catalog, stack)->frame)->location;

    for (uint32_t at = tree->node_of_stack.items[stack]; at > node;
         at = tree->nodes.items[at].parent)
        location = catalog_location(catalog, location)->caller;
    return location;
}

void call_tree_trace(const struct call_tree *tree, uint32_t node, u32_vec *path)
{
    for (path->count = 0; node; node = tree->nodes.items[node].parent)
        vec_push(path, tree->nodes.items[node].function);
}

uint32_t *call_tree_find_runtimes(const struct call_tree *tree)
{
    uint32_t *sets = memory_zeroed(tree->nodes.count, sizeof *sets);

    for (uint32_t id = 1; tree->runtimes && id < tree->nodes.count; id++)
        sets[id] =
            sets[tree->nodes.items[id].parent] | set_of(call_tree_function_of(tree, id)->runtime);
    return sets;
}

void call_tree_update(struct call_tree *tree, const struct profile *profile)
{
    const struct catalog *catalog = &profile->catalog;

    if (tree->generation != profile->generation)
        call_tree_free(tree);
    if (!tree->nodes.count)
        start(tree, profile->generation);
    forget_renamed(tree, catalog);
    vec_resize(&tree->frames, catalog_count(catalog, TABLE_FRAME));
    for (uint32_t id = (uint32_t)tree->node_of_stack.count;
         id < catalog_count(catalog, TABLE_STACK); id++) {
        const struct stack_def *stack = catalog_stack(catalog, id);
        struct tree_frame *frame = &tree->frames.items[stack->frame];
        uint32_t node = tree->node_of_stack.items[stack->parent];

        if (!frame->first_stack)
            frame->first_stack = id;
        if (!frame->chain_count)
            expand_frame(tree, catalog, stack->frame);
        for (uint32_t i = 0; i < frame->chain_count; i++)
            node = add_node(tree, node, tree->chains.items[frame->chain_start + i]);
        vec_push(&tree->node_of_stack, node);
    }
    rank_names(tree);
}
