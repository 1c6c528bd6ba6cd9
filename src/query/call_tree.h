/* A profile's stacks as a tree of functions: addresses within one function are merged, and
 * inlined calls get nodes of their own. It follows the profile incrementally, redoing only what a
 * late symbol touches. Id 0 is "none", and a node's parent has a lower id than the node. */
#ifndef DPROF_QUERY_CALL_TREE_H
#define DPROF_QUERY_CALL_TREE_H

#include "store/profile.h"

/* A function goes by its name and module, so two static functions with one name are one. */
struct function {
    uint32_t name;   /* in the tree's `names` */
    uint32_t module; /* the tree's own id */
};

struct tree_module {
    uint32_t path; /* in the catalog, as is the next */
    uint32_t build_id;
};

struct call_node {
    uint32_t parent;
    uint32_t function;
    /* No ancestor is the same function, or in the same module. A total counts only such nodes, so
     * that recursion counts once. */
    bool is_first_of_function;
    bool is_first_of_module;
};

struct tree_frame {
    uint32_t first_stack; /* the lowest that uses the frame, or 0 */
    uint32_t chain_start; /* in `chains`: its functions, the outermost first */
    uint32_t chain_count;
};

struct call_tree {
    struct string_pool names;
    VEC(struct function) functions;
    VEC(struct tree_module) modules;
    VEC(struct call_node) nodes;
    u32_vec node_of_stack;

    struct id_index function_index;
    struct id_index module_index;
    struct id_index node_index;
    VEC(struct tree_frame) frames;
    u32_vec chains;
    uint32_t generation;
    uint32_t symbol_serial;
};

/* A zeroed tree is empty. */
void call_tree_update(struct call_tree *tree, const struct profile *profile);
void call_tree_free(struct call_tree *tree);

static inline const char *call_tree_function_name(const struct call_tree *tree, uint32_t function)
{
    return string_pool_text(&tree->names, tree->functions.items[function].name);
}

/* The file name, without its folder. */
const char *call_tree_module_name(const struct call_tree *tree, const struct catalog *catalog,
                                  uint32_t module);

#endif
