/* A profile's stacks as a tree of functions: addresses within one function are merged, and
 * inlined calls get nodes of their own. It follows the profile incrementally, redoing only what a
 * late symbol touches. Id 0 is "none", and a node's parent has a lower id than the node. */
#ifndef DPROF_QUERY_TREE_CALL_TREE_H
#define DPROF_QUERY_TREE_CALL_TREE_H

#include "base/map.h"
#include "base/runtime.h"
#include "store/profile.h"

/* A function goes by its name and module. A static one has its file in its name, if it has to. */
struct function {
    uint32_t name;   /* in the tree's `names` */
    uint32_t module; /* the tree's own id */
    /* Not part of the key: */
    uint64_t key;       /* the same in every generation of a profile */
    uint32_t name_rank; /* its place by name and then module, from 1 */
    uint8_t runtime;    /* the enum runtime_id of its module, or else of its name */
    bool is_standard;   /* it is from the C++ headers, where a name can lack its `std::` */
};

struct tree_module {
    uint32_t path; /* in the catalog, as is the next */
    uint32_t build_id;
    /* Not part of the key: */
    const char *name; /* the file name, without its folder */
    enum runtime_id runtime;
};

struct call_node {
    uint32_t parent;
    uint32_t function;
    /* No ancestor is the same function, or in the same module. A total counts only such nodes, so
     * that recursion counts once. */
    bool is_first_of_function;
    bool is_first_of_module;
    bool absorbs_cycles; /* folding leads deeper calls of its function back to it */
};

struct node_links {
    uint32_t first_child;
    uint32_t next_sibling;
};

struct tree_frame {
    uint32_t first_stack; /* the lowest that uses the frame, or 0 */
    uint32_t chain_start; /* in `chains`: its functions, the outermost first */
    uint32_t chain_count;
    /* Of the innermost: */
    uint32_t line;
    const char *file;
    uint64_t file_hash;
};

struct call_tree {
    struct string_pool names;
    VEC(struct function) functions;
    VEC(struct tree_module) modules;
    VEC(struct call_node) nodes;
    VEC(struct node_links) links;
    u32_vec node_of_stack;
    u32_vec folded_node; /* by node; see call_tree_fold */
    u32_vec functions_by_name;
    uint32_t runtimes; /* the set of all its functions, with a bit for each enum runtime_id */

    struct id_index function_index;
    struct id_index module_index;
    struct id_index node_index;
    VEC(struct tree_frame) frames;
    u32_vec chains;
    /* If set, keys go by names alone, so that they match those of another build: a function's
     * without the compiler's suffixes, and its module's if the map has that. */
    const struct map *shared_modules;
    const struct map *shared_duplicates; /* if set, those of both builds */
    struct map duplicates;
    uint32_t generation;
    uint32_t symbol_serial;
};

/* A zeroed tree is empty. */
void call_tree_update(struct call_tree *tree, const struct profile *profile);
/* Gives each node a place in `folded_node`: its path without cycles, so that a > b > a > c becomes
 * a > c. The last function stays the same. */
void call_tree_fold(struct call_tree *tree);
/* The catalog's location of the call at `node`, which is the end of that stack or on its path. */
uint32_t call_tree_locate(const struct call_tree *tree, const struct catalog *catalog,
                          uint32_t stack, uint32_t node);
/* Fills the path with the node's functions, the innermost first. */
void call_tree_trace(const struct call_tree *tree, uint32_t node, u32_vec *path);
/* Returns, by node, the set of its runtime and those of its callers. The caller frees that. */
uint32_t *call_tree_find_runtimes(const struct call_tree *tree);
/* What a module goes by in any build: a hash of its name without a version. */
uint64_t call_tree_module_stem(const char *path);
void call_tree_free(struct call_tree *tree);

static inline const char *call_tree_function_name(const struct call_tree *tree, uint32_t function)
{
    return string_pool_text(&tree->names, tree->functions.items[function].name);
}

static inline const char *call_tree_module_name(const struct call_tree *tree, uint32_t function)
{
    return tree->modules.items[tree->functions.items[function].module].name;
}

/* The name of the node's function; "" for node 0. */
static inline const char *call_tree_name_at(const struct call_tree *tree, uint32_t node)
{
    return call_tree_function_name(tree, tree->nodes.items[node].function);
}

static inline const struct function *call_tree_function_of(const struct call_tree *tree,
                                                           uint32_t node)
{
    return &tree->functions.items[tree->nodes.items[node].function];
}

#endif
