/* The histogram of allocation sizes, by powers of two. */
#include "query/views/views.h"

enum {
    CLASS_COUNT = 64, /* sizes are classed by how many bits they have */
    BAR_WIDTH = 36,
};

static int64_t least_in(uint64_t bits)
{
    return bits ? INT64_C(1) << (bits - 1) : 0;
}

static void count_sizes(const struct query_engine *engine, const cell_vec *cells,
                        int64_t counts[CLASS_COUNT])
{
    vec_for_each_value (struct cell, cell, cells)
        if (cell.series < engine->series_flags.count &&
            (engine->series_flags.items[cell.series] & KEPT) &&
            query_series(engine, cell.series)->metric == METRIC_ALLOC_SIZE &&
            cell.detail < DETAIL_MINIMUM)
            cells_add_to(&counts[MIN(cells_bucket_bits(cell.detail), CLASS_COUNT - 1)], cell.value);
}

/* "16-31 B", "2-4 KiB". */
static char *name_class(uint64_t bits)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};

    if (bits < 2)
        return memory_format("%d B", (int)bits);

    int least = 1 << (bits - 1) % 10;

    return memory_format("%d-%d %s", least, 2 * least - (bits <= 10), units[(bits - 1) / 10]);
}

static void build_sizes(const struct query_engine *engine, struct table *table)
{
    const struct profile *profile = engine->profile;
    size_t end = profile_slice_at(profile, engine->query.range.to_ns);
    int64_t counts[CLASS_COUNT] = {0};

    for (size_t i = profile_slice_at(profile, engine->query.range.from_ns); i < end; i++)
        count_sizes(engine, &profile->slices.items[i].cells, counts);
    table->scale.total = table->scale.bulk = 0;
    for (uint64_t bits = 0; bits < CLASS_COUNT; bits++) {
        cells_add_to(&table->scale.total, counts[bits]);
        table->scale.bulk = MAX(table->scale.bulk, counts[bits]);
        if (!counts[bits])
            continue;
        vec_push(&table->rows, table_plain_row(bits, table_keep_text(table, name_class(bits))));
        vec_last(&table->rows).self = vec_last(&table->rows).total = counts[bits];
    }
    table->scale.is_total_exact &= table->scale.total == engine->total;
}

COLUMN_GETTER(get_least, .number = least_in(row->key))
COLUMN_GETTER(get_most, .number = (int64_t)((UINT64_C(1) << row->key) - 1))

static const struct column column_count = {
    "count", "COUNT", "how many allocations had such a size", COLUMN_SHARE, column_get_total, NULL};
static const struct column column_size = {NULL,        "SIZE",          "as requested",
                                          COLUMN_NAME, column_get_name, NULL};
static const struct column column_least = {
    .key = "min_bytes", .type = COLUMN_BYTES, .get = get_least};
static const struct column column_most = {
    .key = "max_bytes", .type = COLUMN_BYTES, .get = get_most};

const struct view view_sizes = {
    .name = "sizes",
    .title = "Sizes",
    .subject = "size",
    .metric = METRIC_ALLOC_COUNT,
    .has_fixed_order = true,
    .bar_width = BAR_WIDTH,
    .has_no_stacks = true,
    .shown = {&column_count, &column_total_amount, &column_size},
    .exported = {&column_least, &column_most, &column_count},
    .naming = {&column_least, &column_most, &column_size},
    .build = build_sizes,
    .follows = &view_history,
};
