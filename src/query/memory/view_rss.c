/* The heap beside resident memory, with the parts of the difference. */
#include "query/memory/rss.h"
#include "query/resources/overview.h"
#include "query/views/views.h"

struct part {
    const char *name;
    const char *meaning;
    int64_t bytes;
    uint32_t depth;
    bool rests_on_heap; /* so it is an estimate if the heap is */
};

static const char *describe_rest(const struct profile *profile)
{
    if (!profile_has(profile, METRIC_LIVE_BYTES))
        return "live heap, data, mappings";
    if (session_is_attached_late(&profile->session))
        return "heap from before the attach, data, mappings";
    return "data, mappings, other allocators' free memory";
}

static void build_rss(const struct query_engine *engine, struct table *table)
{
    const struct profile *profile = engine->profile;
    struct rss_breakdown found = rss_measure(engine);
    bool has_heap = profile_has(profile, METRIC_LIVE_BYTES);
    uint32_t hint_depth = 2 + found.has_parts;
    const struct part parts[] = {
        {"rss", found.is_before_exit ? "all resident, just before the exit" : "all resident memory",
         found.rss, 0, false},
        {"heap", "live blocks, at the size requested", found.heap, 1, true},
        {"untouched", "heap not written yet, or swapped out", found.untouched, 1, true},
        {"overhead", "the allocator's, at 16 B a block", found.overhead, 1, true},
        {"other", has_heap ? "freed heap, stacks, data, mappings" : "heap, stacks, data, mappings",
         found.other, 1, true},
        {"kept", "free, but glibc's allocator keeps it", found.kept, 2, false},
        {"stacks", "the threads' stacks", found.stacks, 2, false},
        {"rest", describe_rest(profile), found.has_parts ? found.rest : 0, 2, true},
        {"freed", "since the peak; some may be kept", found.freed_since_peak, hint_depth, true},
        {"mapped", "with mmap; some may be resident", found.mapped, hint_depth, false},
        {"files", "code and mapped files", found.files, 1, false},
        {"shared", has_heap ? "shared memory, with dprof's buffers" : "shared memory", found.shared,
         1, false},
        {"overlap", "what several processes have, to count it once", found.overlap, 1, false},
    };

    table->scale.total = found.rss;
    table->scale.bulk = cells_subtract(found.rss, found.overlap);
    table->scale.is_total_exact = true;
    if (!found.rss || overview_lacks(engine->profile, engine->query.metric))
        return;
    for (size_t i = 0; i < ARRAY_COUNT(parts); i++) {
        struct row row = table_plain_row(i, parts[i].name);

        row.file = parts[i].meaning;
        row.self = row.total = parts[i].bytes;
        row.depth = parts[i].depth;
        row.is_exact = !parts[i].rests_on_heap;
        if (row.total && (row.depth < hint_depth || found.rest))
            vec_push(&table->rows, row);
    }
}

static const struct column column_resident = {
    "bytes",      "BYTES",          "for the whole target, whatever the filter",
    COLUMN_SHARE, column_get_total, NULL};
static const struct column column_part = {
    "part",
    "PART",
    "those below rss or other add up to that; freed and mapped are only what may explain it",
    COLUMN_NAME,
    column_get_name,
    NULL};
static const struct column column_meaning = {"meaning",   "MEANING",       "what the part is",
                                             COLUMN_TEXT, column_get_file, NULL};

const struct view view_rss = {
    .name = "rss",
    .title = "RSS",
    .metric = METRIC_LIVE_BYTES,
    .spare_metric = METRIC_RSS,
    .is_tree = true,
    .has_fixed_order = true,
    .emptiness = "Resident memory was not read: the target ended too soon.",
    .has_no_stacks = true,
    .shown = {&column_resident, &column_part, &column_meaning},
    .exported = {&column_depth, &column_part, &column_resident, &column_meaning},
    .naming = {&column_part},
    .build = build_rss,
    .total_title = "Resident",
    .follows = &view_history,
};
