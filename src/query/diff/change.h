/* How an amount differs between two recordings or ranges, and the columns that show that. */
#ifndef DPROF_QUERY_DIFF_CHANGE_H
#define DPROF_QUERY_DIFF_CHANGE_H

#include "query/table/table.h"

enum {
    SIDE_OLD,
    SIDE_NEW,
    SIDE_COUNT,
};

struct change {
    int64_t amounts[SIDE_COUNT];
    int64_t totals[SIDE_COUNT]; /* for a function or a module: with all that it calls */
    bool is_noise;              /* sampling alone could have made the difference */
};

extern const struct column column_delta, column_ratio, column_old, column_new;

static inline int64_t change_delta(const struct change *change)
{
    return cells_subtract(change->amounts[SIDE_NEW], change->amounts[SIDE_OLD]);
}

/* The view with the columns of a comparison in place of its figures. */
struct view change_layout(const struct view *view);

#endif
