/* The tables of functions and modules are the same whether or not stacks had to be folded. */
#include "../unit.h"

#include <sys/mman.h>
#include <unistd.h>

#include "query/views/views.h"
#include "store/compact/merger.h"
#include "store/compact/profile_fold.h"
#include "store/snapshot/profile_save.h"
#include "store/snapshot/snapshot_load.h"
#include "store/snapshot/tick_writer.h"

enum {
    SMALL_CAP_BYTES = 4 << 20,
    TICK_COUNT = 120,
    STACKS_PER_TICK = 60,
};

struct shape {
    uint32_t function_count;
    uint32_t thread_count;
};

static uint32_t add_location(struct catalog *catalog, uint32_t caller, uint32_t function)
{
    char *name = memory_format("f%u", function);
    struct location_def location = {.caller = caller,
                                    .function = catalog_add_string(catalog, name)};

    free(name);
    return catalog_intern(catalog, TABLE_LOCATION, &location);
}

/* A function has three addresses: a plain one, one with another function inlined, and one that has
 * no name. */
static uint32_t add_frame(struct catalog *catalog, uint64_t *seed, struct shape shape)
{
    static const char *const modules[] = {"/bin/app", "/lib/one.so", "/lib/two.so"};
    uint32_t function = random_below(seed, shape.function_count);
    uint32_t kind = random_below(seed, 3);
    uint32_t module = catalog_add_module(catalog, modules[function % 3], "b1", MODULE_KIND_ELF, 0);
    uint32_t frame = catalog_add_frame(catalog, module, function * 16 + kind);
    uint32_t location = add_location(catalog, 0, function);

    if (kind == 1)
        location = add_location(catalog, location, function / 2);
    if (kind != 2)
        catalog_set_symbol(catalog, frame, RANK_LINES, location);
    return frame;
}

static struct cell make_cell(struct catalog *catalog, uint64_t *seed, struct shape shape)
{
    static const uint32_t metrics[] = {METRIC_CPU, METRIC_WAIT, METRIC_GROWTH_BYTES};
    struct series_def series = {.metric = metrics[random_below(seed, ARRAY_COUNT(metrics))]};
    struct thread_def thread = {.pid = 1, .tid = 1 + random_below(seed, shape.thread_count)};
    struct cell cell = {.value = 1 + random_below(seed, 1000)};

    series.thread = catalog_intern(catalog, TABLE_THREAD, &thread);
    for (uint32_t depth = 1 + random_below(seed, 20); depth; depth--)
        series.stack = catalog_add_stack(catalog, series.stack, add_frame(catalog, seed, shape));
    if (series.metric == METRIC_WAIT) {
        struct object_def state = {
            .kind = catalog_add_string(catalog, random_below(seed, 2) ? "sleeping" : "io-wait")};

        series.object = catalog_intern(catalog, TABLE_OBJECT, &state);
    }
    if (series.metric == METRIC_GROWTH_BYTES && random_below(seed, 2)) {
        cell.detail = DETAIL_AFTER_PEAK;
        cell.value = -cell.value;
    }
    cell.series = catalog_intern(catalog, TABLE_SERIES, &series);
    return cell;
}

static void record(struct profile *profile, size_t cap_bytes, struct shape shape)
{
    uint64_t seed = 7;
    cell_vec cells = {0};

    profile_init(profile, cap_bytes, TIME_RANGE_ALL);
    for (uint64_t tick = 0; tick < TICK_COUNT; tick++) {
        for (cells.count = 0; cells.count < STACKS_PER_TICK;) {
            struct cell cell = make_cell(&profile->catalog, &seed, shape);

            vec_push(&cells, cell);
        }
        profile_add_tick(profile, tick * TICK_NS, (tick + 1) * TICK_NS, &cells);
        profile_fit(profile);
    }
    vec_free(&cells);
    assert_int_equal(profile->generation > 1, cap_bytes == SMALL_CAP_BYTES);
}

static int compare_keys(const void *left, const void *right)
{
    return COMPARE(((const struct row *)left)->key, ((const struct row *)right)->key);
}

static void assert_same_table(const struct profile *profiles, const struct view *view,
                              struct query query)
{
    struct query_engine engines[2] = {{.profile = &profiles[0]}, {.profile = &profiles[1]}};
    struct table tables[2] = {{.view = view}, {.view = view}};
    int64_t own_difference = 0;

    for (size_t i = 0; i < 2; i++) {
        query_run(&engines[i], &query);
        table_fill(&tables[i], &engines[i]);
        vec_sort(&tables[i].rows, compare_keys);
    }
    assert_int_equal(engines[0].total, engines[1].total);
    assert_in_range(tables[0].rows.count, 3, 1000);
    assert_int_equal(tables[0].rows.count, tables[1].rows.count);
    for (size_t i = 0; i < tables[0].rows.count; i++) {
        assert_string_equal(tables[0].rows.items[i].name, tables[1].rows.items[i].name);
        assert_int_equal(tables[0].rows.items[i].number, tables[1].rows.items[i].number);
        assert_int_equal(tables[0].rows.items[i].total, tables[1].rows.items[i].total);
        /* Of memory, what the folded stacks had stays with their leaves, and not their sites. */
        if (!tables[0].scale.is_by_site)
            assert_int_equal(tables[0].rows.items[i].self, tables[1].rows.items[i].self);
        own_difference += tables[0].rows.items[i].self - tables[1].rows.items[i].self;
    }
    assert_int_equal(own_difference, 0);
    for (size_t i = 0; i < 2; i++) {
        table_free(&tables[i]);
        query_engine_free(&engines[i]);
    }
}

static void assert_same(const struct profile *profiles, struct query query)
{
    query.range = query.range.to_ns ? query.range : TIME_RANGE_ALL;
    assert_same_table(profiles, &view_functions, query);
    assert_same_table(profiles, views_find("modules"), query);
}

static void assert_same_for_all_metrics(const struct profile *profiles)
{
    static const enum metric_id metrics[] = {METRIC_CPU, METRIC_WALL, METRIC_GROWTH_BYTES,
                                             METRIC_LIVE_BYTES, METRIC_PEAK_BYTES};

    for (size_t i = 0; i < ARRAY_COUNT(metrics); i++)
        assert_same(profiles, (struct query){.metric = metrics[i]});
    assert_same(profiles, (struct query){METRIC_WALL, .only.states = 1U << STATE_IO_WAIT});
}

static void record_both(struct profile *profiles, struct shape shape)
{
    record(&profiles[0], PROFILE_DEFAULT_CAP_BYTES, shape);
    record(&profiles[1], SMALL_CAP_BYTES, shape);
}

static void free_both(struct profile *profiles)
{
    profile_free(&profiles[0]);
    profile_free(&profiles[1]);
}

TEST(in_any_metric_thread_and_range)
{
    struct profile profiles[2];

    record_both(profiles, (struct shape){30, 2});
    assert_same_for_all_metrics(profiles);
    assert_same(profiles, (struct query){METRIC_WALL, .only.thread = "2"});

    struct time_range range = {profiles[1].slices.items[1].start_ns,
                               profiles[1].slices.items[2].end_ns};

    assert_same(profiles, (struct query){.metric = METRIC_CPU, .range = range});
    assert_same(profiles, (struct query){.metric = METRIC_PEAK_BYTES, .range = range});
    free_both(profiles);
}

TEST(with_too_many_threads_to_keep_apart)
{
    struct profile profiles[2];

    record_both(profiles, (struct shape){30, 300});
    assert_same_for_all_metrics(profiles);
    free_both(profiles);
}

static void save_and_load(struct profile *profile)
{
    struct snapshot_writer writer;
    struct snapshot_load load;
    enum load_status status;
    struct error error;

    snapshot_writer_init(&writer, memfd_create("saved", 0));
    assert_true(profile_save(profile, &writer, &error));
    profile_free(profile);
    profile_init(profile, PROFILE_DEFAULT_CAP_BYTES, TIME_RANGE_ALL);
    lseek(writer.fd, 0, SEEK_SET);
    snapshot_load_init(&load, writer.fd, profile);
    while ((status = snapshot_load_step(&load, &error)) == LOAD_PROGRESS)
        continue;
    assert_int_equal(status, LOAD_DONE);
    snapshot_load_free(&load);
    close(writer.fd);
    snapshot_writer_free(&writer);
}

static void merge_with_itself(struct profile *profile)
{
    struct profile input = *profile;
    struct merger merger = {0};

    profile_init(profile, input.cap_bytes, TIME_RANGE_ALL);
    merger_plan(&merger, &input, "one");
    merger_plan(&merger, &input, "other");
    merger_start(&merger, profile);
    merger_add(&merger, 0, &input);
    merger_add(&merger, 1, &input);
    merger_finish(&merger);
    merger_free(&merger);
    profile_free(&input);
}

TEST(after_merging_and_saving)
{
    struct profile profiles[2];

    record_both(profiles, (struct shape){30, 2});
    for (size_t i = 0; i < 2; i++) {
        merge_with_itself(&profiles[i]);
        save_and_load(&profiles[i]);
    }
    assert_same_for_all_metrics(profiles);
    free_both(profiles);
}

TEST(after_old_history_is_dropped)
{
    struct profile profiles[2];

    record_both(profiles, (struct shape){30, 2});

    uint64_t time_ns = profiles[1].slices.items[profiles[1].slices.count / 2].start_ns;

    for (size_t i = 0; i < 2; i++) {
        profile_forget_before(&profiles[i], time_ns);
        save_and_load(&profiles[i]);
    }
    assert_same_for_all_metrics(profiles);
    free_both(profiles);
}

static uint32_t add_late_frame(struct catalog *catalog, uint64_t offset)
{
    return catalog_add_frame(
        catalog, catalog_add_module(catalog, "/lib/late.so", "b2", MODULE_KIND_ELF, 0), offset);
}

/* Two addresses in one recursive function, which get their name only after a fold. */
TEST(with_a_symbol_that_comes_late)
{
    struct profile profiles[2];

    record_both(profiles, (struct shape){30, 2});
    for (struct profile *profile = profiles; profile < profiles + 2; profile++) {
        struct catalog *catalog = &profile->catalog;
        struct series_def series = {.metric = METRIC_CPU};

        for (uint64_t offset = 0; offset < 2; offset++)
            series.stack =
                catalog_add_stack(catalog, series.stack, add_late_frame(catalog, offset));

        struct cell cell = {catalog_intern(catalog, TABLE_SERIES, &series), 0, 1};

        profile_add_tick(profile, TICK_COUNT * TICK_NS, (TICK_COUNT + 1) * TICK_NS,
                         &(cell_vec){&cell, 1, 0});
        profile_fold(profile, profile->cap_bytes / 12);
        for (uint64_t offset = 0; offset < 2; offset++)
            catalog_set_symbol(catalog, add_late_frame(catalog, offset), RANK_NAME,
                               add_location(catalog, 0, 99));
    }
    assert_same_for_all_metrics(profiles);
    free_both(profiles);
}

int run_function_sums_tests(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(in_any_metric_thread_and_range),
        cmocka_unit_test(with_too_many_threads_to_keep_apart),
        cmocka_unit_test(after_merging_and_saving),
        cmocka_unit_test(after_old_history_is_dropped),
        cmocka_unit_test(with_a_symbol_that_comes_late),
    };

    return cmocka_run_group_tests_name("function sums", tests, NULL, NULL);
}
