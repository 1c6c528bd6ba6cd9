#include "query/memory/parts.h"

#include "query/memory/limit.h"
#include "query/memory/live/sites.h"
#include "query/unseen/unseen.h"

#define NOTHING_HELD .emptiness = "Nothing of this kind is held."
#define LIVE_HEAP ASPECT_HEAP | ASPECT_HELD, NOTHING_HELD, .subject = "The heap"
#define LIVE_OTHER ASPECT_HELD, NOTHING_HELD, .subject = "Mappings and descriptors"
#define ALLOCATED                                                                                  \
    ASPECT_HEAP, "There were no such allocations in this range.", .subject = "The heap"

#define RESIDENT                                                                                   \
    "No process had any memory as this range ended.",                                              \
        .absence =                                                                                 \
            "Resident memory was not read: the target ended within 0.1 s, or the recording "       \
            "is from an older dprof."

/* The hooks count every allocation, even those that they take no stack for. */
static bool has_exact_total(const struct profile *profile, const struct query *query)
{
    (void)profile;
    return (query->metric == METRIC_ALLOC_BYTES || query->metric == METRIC_ALLOC_COUNT) &&
           !query_picks_stacks(&query->only);
}

const struct resource resource_heap = {
    .title = "Memory",
    .collected = COLLECTED_HEAP,
    .metrics =
        {{METRIC_LIVE_BYTES, LIVE_HEAP},
         {METRIC_RSS, ASPECT_RESIDENT, RESIDENT},
         {METRIC_GROWTH_BYTES, ASPECT_HEAP | ASPECT_HELD, "No stack's heap changed in this range.",
          "No stack's heap grew in this range.", .subject = "The heap"},
         {METRIC_PEAK_BYTES, LIVE_HEAP},
         {METRIC_ALLOC_BYTES, ALLOCATED},
         {METRIC_ALLOC_COUNT, ALLOCATED},
         {METRIC_SHORT_LIVED, ALLOCATED},
         {METRIC_LIVE_COUNT, LIVE_HEAP},
         {METRIC_MAPPED_BYTES, LIVE_OTHER},
         {METRIC_OPEN_FDS, LIVE_OTHER},
         {METRIC_UNREACHABLE_BYTES, ASPECT_SCAN, "The last scan found nothing unreachable.",
          .unseen_property = "scan_missed", .subject = "Unreachable memory",
          .noun = "unreachable memory",
          .absence = "There has been no scan; use --scan, or the key R in `dprof top`."},
         {METRIC_PSS, 0, RESIDENT},
         {METRIC_PAGE_FAULTS, ASPECT_RESIDENT, "There were no page faults in this range.",
          .subject = "Page faults", .noun = "page faults", .unseen_property = "faults_missed",
          .absence = "The recording is from an older dprof, which didn't sample page faults."}},
    .views = {&view_leaks, &view_outstanding, &view_sizes, &view_rss},
    .has_exact_total = has_exact_total,
    .find_sites = sites_list,
    .describe_alert = limit_describe_alert,
    .gauge = {METRIC_LIVE_BYTES, .aspects = ASPECT_HEAP},
    .subject = "Memory",
    .noun = "the heap",
    .unseen_property = "heap_unseen",
    .summarize = memory_summarize,
    .summary_rank = 3,
    .summary_aspects = ASPECT_LEAKS,
    .summarizes_absence = true,
    .check = memory_find_gaps,
    .check_rank = 1,
    .check_aspects = ASPECT_RESIDENT,
    .attach_aspects = ASPECT_HELD,
    .missed_before_attach = "blocks allocated, mappings made and descriptors opened",
};
