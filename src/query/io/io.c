#include "query/io/parts.h"

#include "query/resources/overview.h"

#define NO_IO .emptiness = "There was no such I/O in this range."

/* Only the stacks of calls are estimated. */
static bool has_exact_total(const struct profile *profile, const struct query *query)
{
    return !query->only.filter && !query->only.module && !overview_has_drops(profile, query->range);
}

const struct resource resource_io = {
    .title = "I/O",
    .collected = COLLECTED_IO,
    .metrics = {{METRIC_IO_TIME, NO_IO}, {METRIC_IO_BYTES, NO_IO}, {METRIC_IO_COUNT, NO_IO}},
    .views = {&view_io, &view_latency, &view_io_details},
    .first_view = &view_io,
    .has_metrics_as_columns = true,
    .has_exact_total = has_exact_total,
    .gauge = {METRIC_IO_BYTES, .width = 11, "I/O", "All I/O"},
    .subject = "I/O",
    .noun = "I/O",
    .summarize = io_summarize,
    .summary_rank = 2,
    .check = io_find_gaps,
    .check_rank = 1,
};
