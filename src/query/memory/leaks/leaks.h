/* Leak suspects: the sites whose memory has grown, or that a scan has found to have lost some.
 *
 * The hooks' blocks and mappings come first. Pages that none of those suspects accounts for go to
 * the site that touched them, and what is left of the growth of RSS is unexplained. */
#ifndef DPROF_QUERY_MEMORY_LEAKS_LEAKS_H
#define DPROF_QUERY_MEMORY_LEAKS_LEAKS_H

#include "query/memory/leaks/leak_window.h"
#include "query/memory/live/live_sums.h"

struct leaks {
    live_sum_vec suspects; /* by rank */
    struct leak_window window;

    /* Unless the profile lacks RSS, or the filter picks stacks or threads: */
    bool has_rss;
    int64_t rss_bytes; /* at the end of the window */
    int64_t rss_growth;
    int64_t unexplained;
    /* Parts of that: */
    int64_t file_growth;
    struct live_sum warm_up; /* the largest site that grew only at the start, or a zeroed one */
};

/* `ids` is as for live_sums_gather. The caller frees the suspects. */
struct leaks leaks_find(const struct query_engine *engine, u32_vec *ids);
/* Whether so much growth of RSS is worth a finding. */
bool leaks_is_notable(const struct leaks *leaks, int64_t bytes);

#endif
