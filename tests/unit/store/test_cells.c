#include "../unit.h"

#include "store/cells.h"

/* The ids that add_series gives. */
enum {
    SUM = 1,
    LATENCY,
    LEVEL,
    HEAP_A,
    HEAP_B,
    SPAN
};

static int add_series(void **state)
{
    static const enum metric_id metrics[] = {METRIC_OPEN_FDS,     METRIC_IO_LATENCY,   METRIC_RATE,
                                             METRIC_GROWTH_BYTES, METRIC_GROWTH_BYTES, METRIC_MARK};
    static struct catalog catalog;

    catalog_init(&catalog);
    for (uint32_t i = 0; i < ARRAY_COUNT(metrics); i++)
        catalog_intern(&catalog, TABLE_SERIES,
                       &(struct series_def){.metric = metrics[i], .object = i});
    *state = &catalog;
    return 0;
}

static int free_series(void **state)
{
    catalog_free(*state);
    return 0;
}

#define CELLS(...)                                                                                 \
    make_cells((struct cell[]){__VA_ARGS__},                                                       \
               sizeof((struct cell[]){__VA_ARGS__}) / sizeof(struct cell))

static cell_vec make_cells(const struct cell *items, size_t count)
{
    cell_vec cells = {0};

    vec_append(&cells, items, count);
    return cells;
}

static void observe(cell_vec *cells, uint32_t series, int64_t observation)
{
    vec_push(cells, (struct cell){series, cells_bucket_of((uint64_t)MAX(observation, 0)), 1});
    vec_push(cells, (struct cell){series, DETAIL_MINIMUM, observation});
    vec_push(cells, (struct cell){series, DETAIL_LARGEST, observation});
}

/* Frees both. */
static void assert_cells(cell_vec found, cell_vec expected)
{
    assert_int_equal(found.count, expected.count);
    assert_memory_equal(found.items, expected.items, found.count * sizeof *found.items);
    vec_free(&found);
    vec_free(&expected);
}

/* Takes both. */
static cell_vec merged(cell_vec earlier, cell_vec later, const struct catalog *catalog)
{
    cells_merge(&earlier, &later, catalog);
    vec_free(&later);
    return earlier;
}

TEST(sums_add_and_keep_their_birth)
{
    cell_vec cells =
        merged(CELLS({SUM, 0, 100}, {SUM, 101, -5}), CELLS({SUM, 0, 20}, {SUM, 201, -7}), *state);

    assert_cells(make_cells(cells.items, cells.count),
                 CELLS({SUM, 0, 120}, {SUM, 101, -5}, {SUM, 201, -7}));
    cells_coarsen(&cells, 400, *state);
    assert_cells(cells, CELLS({SUM, 0, 120}, {SUM, 400, -12}));
}

TEST(the_latest_level_holds)
{
    assert_cells(merged(CELLS({LEVEL, 0, 999}), CELLS({LEVEL, 0, 499}), *state),
                 CELLS({LEVEL, 0, 499}));
    assert_cells(merged(CELLS({LEVEL, 0, 999}), CELLS({SUM, 0, 1}), *state),
                 CELLS({SUM, 0, 1}, {LEVEL, 0, 999}));
}

#define AFTER DETAIL_AFTER_PEAK

/* The first tick rises to 12 and ends at 8. */
TEST(the_higher_peak_wins_and_of_equals_the_first)
{
    assert_cells(
        merged(CELLS({HEAP_A, 0, 12}, {HEAP_A, AFTER, -4}), CELLS({HEAP_A, 1, -1}, {HEAP_B, 0, 5}),
               *state),
        CELLS({HEAP_A, 0, 12}, {HEAP_A, AFTER, -4}, {HEAP_A, AFTER | 1, -1}, {HEAP_B, AFTER, 5}));
    assert_cells(merged(CELLS({HEAP_A, 0, 12}, {HEAP_A, AFTER, -4}),
                        CELLS({HEAP_B, 0, 5}, {HEAP_B, AFTER, -5}), *state),
                 CELLS({HEAP_A, 0, 8}, {HEAP_B, 0, 5}, {HEAP_B, AFTER, -5}));
}

TEST(coarsening_keeps_the_sides_of_the_peak)
{
    cell_vec cells = CELLS({HEAP_A, 301, -1}, {HEAP_A, AFTER, 2}, {HEAP_A, AFTER | 201, -3},
                           {HEAP_A, AFTER | 301, -4});

    cells_coarsen(&cells, 200, *state);
    assert_cells(cells, CELLS({HEAP_A, 400, -1}, {HEAP_A, AFTER, 2}, {HEAP_A, AFTER | 400, -7}));
}

TEST(buckets_know_their_power_of_two)
{
    assert_int_equal(cells_bucket_bits(cells_bucket_of(0)), 0);
    for (uint64_t bits = 1; bits < 64; bits++) {
        assert_int_equal(cells_bucket_bits(cells_bucket_of(UINT64_C(1) << (bits - 1))), bits);
        assert_int_equal(cells_bucket_bits(cells_bucket_of((UINT64_C(1) << bits) - 1)), bits);
    }
}

TEST(spans_join_where_they_touch)
{
    cell_vec cells = merged(CELLS({SPAN, 20, 80}), CELLS({SPAN, 100, 30}, {SPAN, 150, 50}), *state);

    assert_cells(make_cells(cells.items, cells.count), CELLS({SPAN, 20, 110}, {SPAN, 150, 50}));
    cells_coarsen(&cells, 200, *state);
    assert_cells(cells, CELLS({SPAN, 20, 180}));
}

TEST(distributions_keep_counts_and_extremes)
{
    static const int64_t observations[] = {17, 3, 1000, 16, 900, 1001};
    cell_vec halves[2] = {{0}};

    for (size_t i = 0; i < ARRAY_COUNT(observations); i++)
        observe(&halves[i % 2], LATENCY, observations[i]);
    cells_normalize(&halves[0], *state);
    cells_normalize(&halves[1], *state);
    assert_cells(merged(halves[0], halves[1], *state),
                 CELLS({LATENCY, 3, 1}, {LATENCY, 16, 2}, {LATENCY, 62, 1}, {LATENCY, 63, 2},
                       {LATENCY, DETAIL_MINIMUM, 3}, {LATENCY, DETAIL_LARGEST, 1001},
                       {LATENCY, DETAIL_LARGEST, 1000}, {LATENCY, DETAIL_LARGEST, 900}));
}

static cell_vec random_cells(uint64_t seed, const struct catalog *catalog)
{
    cell_vec cells = {0};

    vec_push(&cells, (struct cell){LEVEL, 0, random_below(&seed, 9)});
    for (uint32_t i = random_below(&seed, 12); i; i--) {
        uint32_t value = random_below(&seed, 50);

        vec_push(&cells, (struct cell){SUM, random_below(&seed, 3), value});
        vec_push(&cells, (struct cell){HEAP_A + value % 2, 0, value});
        vec_push(&cells,
                 (struct cell){HEAP_A, AFTER | value % 3, -(int64_t)random_below(&seed, 50)});
        vec_push(&cells, (struct cell){SPAN, random_below(&seed, 500), value});
        observe(&cells, LATENCY, value);
    }
    cells_normalize(&cells, catalog);
    return cells;
}

/* Coarsening groups ticks in whatever way the cap dictates, so the grouping must not matter. */
TEST(merging_is_associative)
{
    for (uint64_t seed = 0; seed < 300000; seed += 1000) {
        cell_vec left =
            merged(random_cells(seed, *state), random_cells(seed + 300, *state), *state);
        cell_vec right =
            merged(random_cells(seed + 300, *state), random_cells(seed + 600, *state), *state);

        assert_cells(merged(left, random_cells(seed + 600, *state), *state),
                     merged(random_cells(seed, *state), right, *state));
    }
}

int run_cells_tests(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sums_add_and_keep_their_birth),
        cmocka_unit_test(the_latest_level_holds),
        cmocka_unit_test(the_higher_peak_wins_and_of_equals_the_first),
        cmocka_unit_test(coarsening_keeps_the_sides_of_the_peak),
        cmocka_unit_test(buckets_know_their_power_of_two),
        cmocka_unit_test(spans_join_where_they_touch),
        cmocka_unit_test(distributions_keep_counts_and_extremes),
        cmocka_unit_test(merging_is_associative),
    };

    return cmocka_run_group_tests_name("cells", tests, add_series, free_series);
}
