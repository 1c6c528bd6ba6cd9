/* Lists a tree of functions, down toward callees or up toward callers, as far as the table's shape
 * opens it. A row is the sum of a list of terms: amounts, each at some call node. Nothing recurses,
 * since a stack can be thousands of frames deep. */
#ifndef DPROF_QUERY_TABLE_TREE_WALK_H
#define DPROF_QUERY_TABLE_TREE_WALK_H

#include "query/table/table.h"

struct term {
    uint32_t node;
    uint32_t origin; /* going up: the node whose amount it carries */
    uint32_t next;   /* in its list, or 0 */
};

struct tree_walk {
    const struct query_engine *engine;
    const struct table *wanted;
    /* One of these takes the rows. */
    struct table *table;
    struct row_marks *marks;

    bool goes_up;
    const int64_t *weights; /* by node: a row's total is the sum over its terms */
    const int64_t *bulks;   /* the same without signs, or NULL if none is negative */
    int64_t base;           /* what the shape's least share is a share of */
    uint32_t barrier;       /* going down, a function that is left out with all below it */

    VEC(struct term) terms;
    uint32_t start_list;
    row_vec pending; /* rows that are yet to be listed; the id of each is its list */
    row_vec spare;
    struct group *groups; /* by function */
    u32_vec grouped;
    int64_t min_total;
    bool has_cutoff; /* under a limit, rows with no more bulk than the next can't stay */
    int64_t cutoff;
};

/* Going down, the first rows are the children of such nodes. Going up, they are the functions at
 * `node`, with the amount of `origin`. */
void tree_walk_start_at(struct tree_walk *walk, uint32_t node, uint32_t origin);
/* Lists the rows below a parent with that key, and frees the walk. Marks are set on the nodes of a
 * row's terms, or going up on their origins. */
void tree_walk_run(struct tree_walk *walk, uint64_t parent_key, uint32_t depth);

#endif
