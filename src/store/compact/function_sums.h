/* What the stacks that fold into "[other]" gave to each function, so that the tables of functions
 * and modules stay exact.
 *
 * The sums are series of two metrics of their own, which nothing else adds up. They therefore go
 * through ranges, merges and files as any series does. The stack of one is a single frame of the
 * function, and its object's address holds a `struct function_role`. A sum has no thread if there
 * was no room to keep threads apart. */
#ifndef DPROF_STORE_COMPACT_FUNCTION_SUMS_H
#define DPROF_STORE_COMPACT_FUNCTION_SUMS_H

#include "base/map.h"
#include "store/catalog_copy.h"
#include "store/profile.h"

/* In an address, each member has a byte, the first one the lowest. */
struct function_role {
    uint8_t metric;       /* of the stacks' own cells */
    uint8_t state;        /* an enum thread_state */
    uint8_t inline_depth; /* which of the frame's functions it is; 0 is the outermost */
    bool is_leaf;         /* the stacks ended in it */
    bool counts_module;   /* true for one function of each module in a stack */
};

/* Returns false if the series is no such sum. */
bool function_sums_role(const struct catalog *catalog, const struct series_def *series,
                        struct function_role *role);

static inline bool function_sums_has_metric(uint32_t metric)
{
    return metric == METRIC_FUNCTION_SUM || metric == METRIC_FUNCTION_BALANCE;
}

/* The work of one fold. It is zeroed but for the first three members. */
struct function_sums {
    const struct profile *profile;
    const bool *is_folded;    /* by series */
    const bool *loses_thread; /* by thread: some of its series go to the thread "[other]" */

    bool ignores_threads;
    VEC(struct summed_function) functions;
    struct map function_ids;
    u32_vec chain_starts; /* by frame, in `chains` */
    u32_vec chains;       /* functions, the innermost first, and then 0 */
    u64_vec module_visits;
    uint64_t visit;
    VEC(struct function_sum) sums;
    struct id_index sum_index;
    u32_vec touched;
    VEC(cell_vec) cells; /* the carried ones, and then each slice's, with a sum for a series */
    size_t cell_count;
};

/* Adds up the folded series, and the sums that the profile has already. Returns false if that takes
 * over `max_cells`, which fewer slices would help. */
bool function_sums_add_up(struct function_sums *sums, size_t budget_bytes, size_t max_cells);
/* Defines the heaviest sums, up to the budget. Returns whether that was all of them. */
bool function_sums_define(struct function_sums *sums, struct catalog_copy *copy,
                          size_t budget_bytes);
/* Appends their cells: the carried ones for index 0, and otherwise those of the slice before. */
void function_sums_move_cells(struct function_sums *sums, size_t index, cell_vec *cells);
void function_sums_free(struct function_sums *sums);

#endif
