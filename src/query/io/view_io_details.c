/* One object's I/O, or that of all that the query keeps: its stacks, its slowest calls, and
 * histograms of latency and size. */
#include "base/hash.h"
#include "query/io/io_sums.h"
#include "query/io/parts.h"
#include "query/table/outline.h"
#include "query/unseen/unseen.h"
#include "query/views/views.h"

enum {
    SLOWEST_COUNT = CELLS_LARGEST_KEPT, /* a slice can have lost any after those */
    CLASS_COUNT = 63,                   /* observations are classed by how many bits they have */
    KIND_COUNT = 2 * IO_OPERATION_COUNT,
};

struct slow_call {
    int64_t time_ns;
    uint64_t start_ns; /* of its slice */
    uint32_t series;
};

struct findings {
    struct slow_call slowest[SLOWEST_COUNT];
    int64_t latencies[KIND_COUNT][CLASS_COUNT];
    int64_t sizes[KIND_COUNT][CLASS_COUNT];
    bool is_upper_bound[KIND_COUNT];
};

static void keep_if_slow(struct findings *found, struct slow_call call)
{
    for (size_t i = 0; i < SLOWEST_COUNT; i++) {
        if (call.time_ns > found->slowest[i].time_ns) {
            struct slow_call displaced = found->slowest[i];

            found->slowest[i] = call;
            call = displaced;
        }
    }
}

static void read_slice(const struct catalog *catalog, const struct slice *slice, const u32_vec *ids,
                       struct findings *found)
{
    vec_for_each_value (struct cell, cell, &slice->cells) {
        if (cell.series >= ids->count || !ids->items[cell.series])
            continue;

        enum metric_id metric = catalog_series(catalog, cell.series)->metric;
        unsigned operation = io_operation_of(catalog, cell.series);
        size_t kind = (operation & IO_OPERATION_MASK) * 2 + !!(operation & IO_IS_ASYNCHRONOUS);

        found->is_upper_bound[kind] |= (operation & IO_IS_UPPER_BOUND) != 0;
        if (metric == METRIC_IO_SLOWEST) {
            keep_if_slow(found, (struct slow_call){cell.value, slice->start_ns, cell.series});
        } else if ((metric == METRIC_IO_LATENCY || metric == METRIC_IO_SIZE) &&
                   cell.detail < DETAIL_MINIMUM) {
            int64_t *counts = (metric == METRIC_IO_SIZE ? found->sizes : found->latencies)[kind];
            cells_add_to(&counts[MIN(cells_bucket_bits(cell.detail), CLASS_COUNT - 1)], cell.value);
        }
    }
}

static void add_slowest(struct outline *outline, const struct findings *found)
{
    const struct query_engine *engine = outline->engine;
    const struct catalog *catalog = &engine->profile->catalog;

    for (size_t i = 0; i < SLOWEST_COUNT && found->slowest[i].series; i++) {
        struct slow_call call = found->slowest[i];
        const struct series_def *series = query_series(engine, call.series);

        if (!i)
            outline_start(outline, "slowest", (struct outline_line){.is_open = true},
                          "Slowest calls");
        outline_add(outline,
                    (struct outline_line){.key = hash_mix(call.start_ns, (uint64_t)call.time_ns),
                                          .time_ns = call.time_ns,
                                          .stack = series->stack,
                                          .thread = series->thread,
                                          .is_exact = true},
                    "at %.1f s, %s in %s", (double)call.start_ns / NS_PER_S,
                    io_operation_name(io_operation_of(catalog, call.series)),
                    outline_describe_path(outline, series->stack));
    }
}

static void add_histogram(struct outline *outline, enum unit unit, size_t kind,
                          const int64_t counts[CLASS_COUNT], bool is_upper_bound)
{
    struct outline_line all = {.key = kind, .is_open = true, .is_exact = true};

    for (size_t bits = 0; bits < CLASS_COUNT; bits++)
        cells_add_to(&all.count, counts[bits]);
    if (all.count <= 0)
        return;
    outline_start(outline, unit == UNIT_NS ? "latency" : "size", all, "%s of each %s%s",
                  unit == UNIT_NS ? "Latency" : "Size",
                  io_operation_name((unsigned)(kind / 2) | (kind % 2 ? IO_IS_ASYNCHRONOUS : 0)),
                  is_upper_bound ? ", at most" : "");
    for (size_t bits = 0; bits < CLASS_COUNT; bits++)
        if (counts[bits])
            outline_add(outline,
                        (struct outline_line){.key = bits,
                                              .count = counts[bits],
                                              .share = (double)counts[bits] / (double)all.count,
                                              .is_exact = true},
                        "%s%s%s", units_format(unit, INT64_C(1) << bits >> 1).text,
                        bits > 1 ? " to under " : "",
                        bits > 1 ? units_format(unit, INT64_C(1) << bits).text : "");
}

static void build_io_details(const struct query_engine *engine, struct table *table)
{
    const struct profile *profile = engine->profile;
    size_t end = profile_slice_at(profile, engine->query.range.to_ns);
    AUTO_FREE struct findings *found = memory_zeroed(1, sizeof *found);
    struct outline outline = {.engine = engine, .table = table};
    u32_vec *ids = &table->ids;
    AUTO_FREE io_sum_vec sums = io_sums_gather(engine, IO_BY_OBJECT, ids);

    for (uint32_t id = 1; id < ids->count; id++)
        ids->items[id] =
            ids->items[id] && (!table->subject_key ||
                               table->subject_key == sums.items[ids->items[id] - 1].object_key);
    for (size_t i = profile_slice_at(profile, engine->query.range.from_ns); i < end; i++)
        read_slice(&profile->catalog, &profile->slices.items[i], ids, found);
    outline_add_stacks(&outline, "stacks", "Stacks",
                       outline_sum_stacks(engine, ids, 1, METRIC_IO_TIME, METRIC_IO_COUNT), false);
    add_slowest(&outline, found);
    for (size_t kind = 0; kind < KIND_COUNT; kind++)
        add_histogram(&outline, UNIT_NS, kind, found->latencies[kind], found->is_upper_bound[kind]);
    for (size_t kind = 0; kind < KIND_COUNT; kind++)
        add_histogram(&outline, UNIT_BYTES, kind, found->sizes[kind], false);
}

const struct view view_io_details = {
    .name = "io-details",
    .title = "I/O details",
    .metric = METRIC_IO_TIME,
    .aspects = ASPECT_LATENCIES,
    .is_opened = true,
    OUTLINE_VIEW,
    .build = build_io_details,
    .follows = &view_stacks,
};
