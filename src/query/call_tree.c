#include "query/call_tree.h"

#include <inttypes.h>

#include "base/text.h"

void call_tree_free(struct call_tree *tree)
{
    string_pool_free(&tree->names);
    vec_free(&tree->functions);
    vec_free(&tree->modules);
    vec_free(&tree->nodes);
    vec_free(&tree->node_of_stack);
    id_index_free(&tree->function_index);
    id_index_free(&tree->module_index);
    id_index_free(&tree->node_index);
    vec_free(&tree->frames);
    vec_free(&tree->chains);
    tree->symbol_serial = 0;
}

const char *call_tree_module_name(const struct call_tree *tree, const struct catalog *catalog,
                                  uint32_t module)
{
    return text_base_name(catalog_string(catalog, tree->modules.items[module].path));
}

static uint32_t add_module(struct call_tree *tree, const struct module_def *def)
{
    struct tree_module module = {def->path, def->build_id};
    uint32_t id = id_index_intern(&tree->module_index, tree->modules.items, sizeof module, &module,
                                  sizeof module, tree->modules.count);

    if (id == tree->modules.count)
        vec_push(&tree->modules, module);
    return id;
}

static uint32_t add_function(struct call_tree *tree, const char *name, uint32_t module)
{
    struct function function = {string_pool_intern(&tree->names, name), module};
    uint32_t id = id_index_intern(&tree->function_index, tree->functions.items, sizeof function,
                                  &function, sizeof function, tree->functions.count);

    if (id == tree->functions.count)
        vec_push(&tree->functions, function);
    return id;
}

/* Without a symbol, a frame goes by its module, and in a file by its offset too. */
static uint32_t add_unnamed(struct call_tree *tree, const struct catalog *catalog,
                            const struct frame_def *frame, uint32_t module)
{
    const char *module_name = call_tree_module_name(tree, catalog, module);
    uint32_t kind = catalog_module(catalog, frame->module)->kind;

    if (kind != MODULE_KIND_ELF && kind != MODULE_KIND_UNREADABLE)
        return add_function(tree, module_name, module);

    char *name = memory_format("%s+0x%" PRIx64, module_name, frame->offset);
    uint32_t id = add_function(tree, name, module);

    free(name);
    return id;
}

static void expand_frame(struct call_tree *tree, const struct catalog *catalog, uint32_t id)
{
    const struct frame_def *frame = catalog_frame(catalog, id);
    uint32_t module = add_module(tree, catalog_module(catalog, frame->module));
    uint32_t count = MAX(catalog_location(catalog, frame->location)->depth, 1);
    size_t start = tree->chains.count;

    vec_resize(&tree->chains, start + count);
    if (!frame->location)
        tree->chains.items[start] = add_unnamed(tree, catalog, frame, module);
    for (uint32_t next = frame->location; next; next = catalog_location(catalog, next)->caller) {
        const struct location_def *location = catalog_location(catalog, next);

        tree->chains.items[start + location->depth - 1] =
            add_function(tree, catalog_string(catalog, location->function), module);
    }
    tree->frames.items[id].chain_start = (uint32_t)start;
    tree->frames.items[id].chain_count = count;
}

static uint32_t add_node(struct call_tree *tree, uint32_t parent, uint32_t function)
{
    struct call_node node = {parent, function, true, true};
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
    return id;
}

static void forget_renamed(struct call_tree *tree, const struct catalog *catalog)
{
    if (tree->symbol_serial == catalog->symbol_serial)
        return;
    for (uint32_t id = 1; id < tree->frames.count; id++) {
        struct tree_frame *frame = &tree->frames.items[id];

        if (frame->chain_count && catalog_frame(catalog, id)->symbol_serial > tree->symbol_serial) {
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
    vec_resize(&tree->node_of_stack, 1);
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
}
