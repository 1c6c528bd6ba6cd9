/* Who is answerable for an allocation: the first caller above wrappers such as xmalloc. */
#ifndef DPROF_QUERY_MEMORY_LIVE_SITES_H
#define DPROF_QUERY_MEMORY_LIVE_SITES_H

#include "query/query.h"

struct sites {
    const struct call_tree *tree;
    uint8_t *traits; /* by function */
};

/* It looks at every stack of memory that the engine knows, so a filter changes no name. */
void sites_init(struct sites *sites, const struct query_engine *engine);
void sites_free(struct sites *sites);

/* The node on the path to `leaf` that gives its allocations their name. */
uint32_t sites_find(struct sites *sites, uint32_t leaf);
/* The same for a series. One of touched pages is named after the first function that is neither
 * the runtime's nor an allocator by its name. */
uint32_t sites_of_series(struct sites *sites, const struct query_engine *engine, uint32_t series);
/* Fills the list with the site of each series that belongs to the last query, or else 0. */
void sites_list(const struct query_engine *engine, u32_vec *nodes);
/* Whether the C or C++ runtime keeps the blocks from that stack for itself. */
bool sites_is_runtime(struct sites *sites, uint32_t leaf);

#endif
