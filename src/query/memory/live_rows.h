/* The rows and columns that the views of what is held share. A row's data is its struct live_sum.
 */
#ifndef DPROF_QUERY_MEMORY_LIVE_ROWS_H
#define DPROF_QUERY_MEMORY_LIVE_ROWS_H

#include "query/memory/live/live_sums.h"
#include "query/table/table.h"

extern const struct column column_kind, column_short_kind, column_bytes, column_held_bytes,
    column_held_count, column_lost, column_unreachable, column_stack;

/* The table takes the sums. Its ids lead from a series to its row. */
void live_rows_add(const struct query_engine *engine, struct table *table, live_sum_vec sums);

static inline const struct live_sum *live_rows_sum(const struct row *row)
{
    return row->data;
}

#endif
