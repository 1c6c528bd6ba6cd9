/* Which language runtimes a profile's stacks pass through. */
#ifndef DPROF_QUERY_RUNTIME_SETS_H
#define DPROF_QUERY_RUNTIME_SETS_H

#include "base/runtime.h"
#include "query/call_tree.h"

/* A set has a bit for each enum runtime_id. A zeroed structure is ready. */
struct runtime_sets {
    byte_vec of_function;
    uint32_t all; /* the set that the whole profile has */
    uint32_t generation;
};

/* The tree must be up to date. Only new functions are looked at. */
void runtime_sets_update(struct runtime_sets *runtimes, const struct call_tree *tree);
void runtime_sets_free(struct runtime_sets *runtimes);
/* Returns, by node, the set of it and its callers. The caller frees that. */
uint32_t *runtime_sets_by_node(const struct runtime_sets *runtimes, const struct call_tree *tree);

#endif
