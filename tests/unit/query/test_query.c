/* Stacks are written as strings, the root first: each letter is a frame, and its case picks one of
 * two modules. */
#include "../unit.h"

#include <ctype.h>
#include <math.h>

#include "query/filter.h"
#include "query/history/timeline.h"
#include "query/history/trend.h"
#include "query/io/io_sums.h"
#include "query/locks/lock_sums.h"
#include "query/memory/live/live_sums.h"
#include "query/resources/resource.h"
#include "query/syscalls/syscall_sums.h"
#include "query/views/views.h"
#include "store/snapshot/tick_reader.h"
#include "store/snapshot/tick_writer.h"

struct bench {
    struct tick_writer ticks;
    struct profile profile;
    struct tick_reader reader;
    struct query_engine engine;
    struct table table;
    uint64_t now_ns;
};

static int set_up(void **state)
{
    struct bench *bench = *state = memory_zeroed(1, sizeof *bench);

    tick_writer_init(&bench->ticks);
    profile_init(&bench->profile, PROFILE_DEFAULT_CAP_BYTES, TIME_RANGE_ALL);
    tick_reader_init(&bench->reader, &bench->profile);
    bench->engine.profile = &bench->profile;
    return 0;
}

static int tear_down(void **state)
{
    struct bench *bench = *state;

    table_free(&bench->table);
    query_engine_free(&bench->engine);
    tick_reader_free(&bench->reader);
    profile_free(&bench->profile);
    tick_writer_free(&bench->ticks);
    free(bench);
    return 0;
}

static uint32_t frame_of(struct bench *bench, char letter)
{
    struct catalog *catalog = &bench->ticks.catalog;

    return catalog_add_frame(catalog,
                             catalog_add_module(catalog, isupper(letter) ? "/lib/up" : "/lib/low",
                                                "", MODULE_KIND_ELF, 0),
                             (uint64_t)letter);
}

/* Each letter of `names` is a function, inlined into the one before. */
static void name_frame(struct bench *bench, char letter, enum symbol_rank rank, const char *names)
{
    struct location_def location = {0};

    for (; *names; names++) {
        location.function = catalog_add_string(&bench->ticks.catalog, (char[]){*names, '\0'});
        location.caller = catalog_intern(&bench->ticks.catalog, TABLE_LOCATION, &location);
    }
    tick_writer_set_symbol(&bench->ticks, frame_of(bench, letter), rank, location.caller);
}

static void add(struct bench *bench, enum metric_id metric, const char *frames, int64_t value)
{
    struct series_def series = {.metric = metric};

    for (; *frames; frames++) {
        series.stack =
            catalog_add_stack(&bench->ticks.catalog, series.stack, frame_of(bench, *frames));
        if (*frames != 'x')
            name_frame(bench, *frames, RANK_NAME, (char[]){*frames, '\0'});
    }
    tick_writer_add(&bench->ticks, series, 0, value);
}

static void close_tick(struct bench *bench)
{
    struct error error;

    tick_writer_close_tick(&bench->ticks, bench->now_ns, bench->now_ns + TICK_NS);
    bench->now_ns += TICK_NS;
    assert_true(
        tick_reader_apply(&bench->reader, bench->ticks.out.items, bench->ticks.out.count, &error));
    bench->ticks.out.count = 0;
}

/* Rows read "name:self/total", with a dot for each level of depth. */
static void assert_rows(struct bench *bench, const struct view *view, struct query query,
                        const char *expected)
{
    char *found = memory_copy_text("");

    bench->table.view = view;
    query_run(&bench->engine, &query);
    table_fill(&bench->table, &bench->engine);
    for (size_t i = 0; i < bench->table.rows.count; i++) {
        const struct row *row = &bench->table.rows.items[i];
        char *longer = memory_format("%s%s%.*s%s:%ld/%ld", found, i ? " " : "", (int)row->depth,
                                     "........", row->name, row->self, row->total);

        free(found);
        found = longer;
    }
    assert_string_equal(found, expected);
    free(found);
}

static struct query over(enum metric_id metric, uint64_t first_tick, uint64_t end_tick)
{
    return (struct query){.metric = metric, .range = {first_tick * TICK_NS, end_tick * TICK_NS}};
}

TEST(recursion_counts_once)
{
    add(*state, METRIC_CPU, "aBaB", 5);
    add(*state, METRIC_CPU, "aBa", 2);
    add(*state, METRIC_CPU, "ac", 1);
    close_tick(*state);
    assert_rows(*state, &view_functions, over(METRIC_CPU, 0, 1), "B:5/7 a:2/8 c:1/1");
    assert_rows(*state, views_find("modules"), over(METRIC_CPU, 0, 1), "up:5/7 low:3/8");
    assert_rows(*state, &view_tree, over(METRIC_CPU, 0, 1), "a:0/8 .B:0/7 ..a:2/7 ...B:5/5 .c:1/1");
    assert_rows(*state, views_find("callers"), over(METRIC_CPU, 0, 1),
                "B:5/5 .a:0/5 ..B:0/5 ...a:0/5 a:2/2 .B:0/2 ..a:0/2 c:1/1 .a:0/1");
}

TEST(late_symbols_rename_what_was_recorded)
{
    struct bench *bench = *state;

    add(bench, METRIC_CPU, "axc", 3);
    close_tick(bench);
    assert_rows(bench, &view_tree, over(METRIC_CPU, 0, 9), "a:0/3 .low+0x78:0/3 ..c:3/3");
    tick_writer_keyframe(&bench->ticks);
    name_frame(bench, 'x', RANK_LINES, "pq");
    close_tick(bench);
    assert_rows(bench, &view_tree, over(METRIC_CPU, 0, 9), "a:0/3 .p:0/3 ..q:0/3 ...c:3/3");
    tick_writer_keyframe(&bench->ticks);
    name_frame(bench, 'x', RANK_NAME, "z");
    close_tick(bench);
    assert_rows(bench, &view_tree, over(METRIC_CPU, 0, 9), "a:0/3 .p:0/3 ..q:0/3 ...c:3/3");
}

TEST(balances_changes_and_peaks_follow_the_range)
{
    static const int64_t changes[][2] = {{10, 0}, {5, 20}, {-15, -1}};

    for (size_t tick = 0; tick < ARRAY_COUNT(changes); tick++) {
        for (size_t i = 0; i < 2; i++)
            add(*state, METRIC_GROWTH_BYTES, i ? "b" : "a", changes[tick][i]);
        close_tick(*state);
    }
    assert_rows(*state, &view_functions, over(METRIC_LIVE_BYTES, 1, 2), "b:20/20 a:15/15");
    assert_rows(*state, &view_functions, over(METRIC_LIVE_BYTES, 2, 3), "b:19/19");
    assert_rows(*state, &view_functions, over(METRIC_GROWTH_BYTES, 1, 3), "b:19/19 a:-10/-10");
    assert_rows(*state, &view_functions, over(METRIC_PEAK_BYTES, 0, 3), "b:20/20 a:15/15");
    assert_rows(*state, &view_history, over(METRIC_LIVE_BYTES, 1, 3), ":35/35 :19/19");
}

TEST(gains_and_losses_stay_in_a_tree)
{
    struct bench *bench = *state;
    struct query query = over(METRIC_GROWTH_BYTES, 0, 1);

    add(bench, METRIC_GROWTH_BYTES, "abc", 10);
    add(bench, METRIC_GROWTH_BYTES, "abd", -10);
    add(bench, METRIC_GROWTH_BYTES, "e", 3);
    add(bench, METRIC_GROWTH_BYTES, "f", -2);
    close_tick(bench);
    assert_rows(bench, &view_tree, query, "e:3/3 a:0/0 .b:0/0 ..c:10/10 ..d:-10/-10 f:-2/-2");
    assert_rows(bench, &view_functions, query, "c:10/10 e:3/3 f:-2/-2 d:-10/-10");
    assert_true(column_is_void(&column_self_amount, &bench->table.scale));
    bench->table.limit = 3;
    assert_rows(bench, &view_tree, query, "a:0/0 .b:0/0 ..c:10/10");
    assert_rows(bench, views_find("callers"), query, "c:10/10 .b:0/10 ..a:0/10");
    bench->table.limit = 0;
    query.keeps_gains = true;
    assert_rows(bench, &view_flame, query, "a:0/10 .b:0/10 ..c:10/10 e:3/3");
}

TEST(the_chart_counts_lost_time_and_shares_do_not)
{
    struct bench *bench = *state;
    struct query query = over(METRIC_CPU, 0, 3);
    struct timeline timeline = {0};
    double bins[3];

    add(bench, METRIC_CPU, "a", TICK_NS / 2);
    close_tick(bench);
    add(bench, METRIC_LOST_TIME, "", TICK_NS);
    close_tick(bench);
    assert_rows(bench, &view_functions, query, "a:50000000/50000000");
    timeline_load(&timeline, &bench->engine, METRIC_CPU, query.range);
    timeline_fill_bins(&timeline, query.range, bins, ARRAY_COUNT(bins));
    timeline_free(&timeline);
    assert_near(bins[0], 0.5, 1e-6);
    assert_near(bins[1], 1, 1e-6);
    assert_true(isnan(bins[2]));
}

TEST(random_stacks_agree_with_counting_by_hand)
{
    struct bench *bench = *state;
    int64_t self[8] = {0};
    int64_t total[8] = {0};
    uint64_t seed = 9;

    bench->table.view = &view_functions;
    for (int round = 0; round < 300; round++) {
        char frames[10] = {0};
        int64_t value = random_below(&seed, 100) + 1;
        size_t depth = random_below(&seed, 9) + 1;

        for (size_t i = 0; i < depth; i++)
            frames[i] = (char)('a' + random_below(&seed, 8));
        self[frames[depth - 1] - 'a'] += value;
        for (int i = 0; i < 8; i++)
            total[i] += strchr(frames, 'a' + i) ? value : 0;
        add(bench, METRIC_CPU, frames, value);
        close_tick(bench);
        query_run(&bench->engine, &(struct query){.metric = METRIC_CPU, .range = TIME_RANGE_ALL});
        table_fill(&bench->table, &bench->engine);
        for (size_t i = 0; i < bench->table.rows.count; i++) {
            const struct row *row = &bench->table.rows.items[i];

            assert_int_equal(row->self, self[row->name[0] - 'a']);
            assert_int_equal(row->total, total[row->name[0] - 'a']);
        }
    }
    assert_int_equal(bench->table.rows.count, 8);
}

static void add_random_stack(struct bench *bench, uint64_t *seed, size_t letters, int64_t value)
{
    char frames[10] = {0};

    for (size_t i = random_below(seed, 9) + 1; i--;)
        frames[i] = (char)('a' + random_below(seed, letters));
    add(bench, METRIC_CPU, frames, value);
}

static void assert_sums_match_slices(struct bench *bench, struct time_range range)
{
    const struct profile *profile = &bench->profile;
    size_t count = catalog_count(&profile->catalog, TABLE_SERIES);
    int64_t *expected = memory_zeroed(count, sizeof *expected);
    int64_t total = 0;

    for (size_t i = 0; i < profile->slices.count; i++) {
        const struct slice *slice = &profile->slices.items[i];

        if (slice->start_ns < range.from_ns || slice->start_ns >= range.to_ns)
            continue;
        for (size_t j = 0; j < slice->cells.count; j++) {
            struct cell cell = slice->cells.items[j];

            expected[cell.series] += cell.value;
            if (catalog_series(&profile->catalog, cell.series)->metric == METRIC_CPU)
                total += cell.value;
        }
    }
    query_run(&bench->engine, &(struct query){.metric = METRIC_CPU, .range = range});
    assert_memory_equal(bench->engine.sums.values.items, expected, count * sizeof *expected);
    assert_int_equal(bench->engine.total, total);
    assert_int_equal(query_sum_usage(&bench->engine).states_ns[STATE_RUNNING], total);
    free(expected);
}

/* Most ranges keep their start, since only then are the sums extended. */
TEST(kept_sums_survive_continued_ticks_merging_and_folding)
{
    struct bench *bench = *state;
    struct time_range range = TIME_RANGE_ALL;
    uint64_t seed = 5;

    bench->profile.cap_bytes = 256 << 10;
    for (int round = 0; round < 1000; round++) {
        for (size_t ticks = random_below(&seed, 3); ticks; ticks--) {
            for (size_t count = random_below(&seed, 12); count; count--)
                add_random_stack(bench, &seed, round % 100 < 90 ? 1 : 8, random_below(&seed, 99));
            if (bench->now_ns && !random_below(&seed, 4))
                bench->now_ns -= TICK_NS;
            close_tick(bench);
        }
        if (!random_below(&seed, 6))
            range.from_ns =
                random_below(&seed, 2) * (random_below(&seed, 100) * bench->now_ns / 99);
        range.to_ns =
            random_below(&seed, 3) ? bench->now_ns : random_below(&seed, 100) * bench->now_ns / 99;
        assert_sums_match_slices(bench, range);
    }
    assert_true(bench->profile.resolution_ns > 0);
    assert_true(bench->profile.generation > 0);
}

TEST(folded_recursion_keeps_every_amount)
{
    struct query query = over(METRIC_CPU, 0, 2);

    query.folds_recursion = true;
    add(*state, METRIC_CPU, "abab", 5);
    add(*state, METRIC_CPU, "abac", 2);
    close_tick(*state);
    assert_rows(*state, &view_tree, query, "a:0/7 .b:5/5 .c:2/2");
    add(*state, METRIC_CPU, "ac", 1);
    add(*state, METRIC_CPU, "aaa", 4);
    close_tick(*state);
    assert_rows(*state, &view_tree, query, "a:4/12 .b:5/5 .c:3/3");
    assert_rows(*state, &view_functions, over(METRIC_CPU, 0, 2), "b:5/7 a:4/12 c:3/3");
}

TEST(details_add_up_through_recursion)
{
    struct bench *bench = *state;
    const row_vec *rows = &bench->table.rows;
    uint64_t seed = 6;

    for (int i = 0; i < 200; i++)
        add_random_stack(bench, &seed, 5, random_below(&seed, 100) + 1);
    close_tick(bench);
    query_run(&bench->engine, &(struct query){.metric = METRIC_CPU, .range = TIME_RANGE_ALL});
    assert_int_equal(bench->engine.tree.functions.count, 1 + 5);
    bench->table.view = &view_details;
    for (uint32_t id = 1; id < bench->engine.tree.functions.count; id++) {
        struct weight weight = bench->engine.function_weights.items[id];
        int64_t callers = 0;
        int64_t callees = 0;

        bench->table.subject_key = bench->engine.tree.functions.items[id].key;
        table_fill(&bench->table, &bench->engine);
        for (size_t i = 0; i < rows->count; i++)
            if (rows->items[i].depth == 1)
                *(rows->items[i].is_caller ? &callers : &callees) += rows->items[i].total;
        for (uint32_t node = 1; node < bench->engine.tree.nodes.count; node++)
            if (bench->engine.tree.nodes.items[node].function == id &&
                !bench->engine.tree.nodes.items[node].parent)
                callers += bench->engine.node_total.items[node];
        assert_int_equal(rows->items[0].total, weight.total);
        assert_int_equal(callers, weight.total);
        assert_int_equal(callees + weight.self, weight.total);
    }
}

TEST(a_picked_wait_leaves_the_cpu_chart_alone)
{
    struct bench *bench = *state;
    struct query query = over(METRIC_WALL, 0, 1);
    struct timeline timeline = {0};

    query.only = (struct query_filter){.states = 1U << STATE_SLEEPING, .subject = "timer"};
    add(bench, METRIC_CPU, "a", TICK_NS / 2);
    close_tick(bench);
    assert_rows(bench, &view_functions, query, "");
    timeline_load(&timeline, &bench->engine, METRIC_CPU, query.range);
    assert_near(timeline_measure(&timeline, query.range).mean, 0.5, 1e-6);
    timeline_free(&timeline);
}

static int compare_plainly(const void *left, const void *right, void *context)
{
    static const struct column *const ties[] = {&column_total, &column_self, &column_function,
                                                &column_module, &column_source};
    const struct table *table = context;
    int order =
        COMPARE(column_compare(table->sort, left, right), 0) * (table->is_reversed ? -1 : 1);

    for (size_t i = 0; !order && i < ARRAY_COUNT(ties); i++)
        order = column_compare(ties[i], left, right);
    for (size_t i = 0; !order && table->view->ties[i]; i++)
        order = column_compare(table->view->ties[i], left, right);
    return order ? order
                 : COMPARE(((const struct row *)left)->key, ((const struct row *)right)->key);
}

/* With few values to choose from, most rows tie. The names are in order, for their ranks. */
static struct row random_row(const struct view *view, uint64_t *seed, size_t variety, bool has_rank)
{
    static const char *const texts[] = {"",          "/b/same.c",        "a/same.c", "eight ch",
                                        "eight cha", "eight characters", "z",        "\xff\xff"};
    static const int64_t amounts[] = {0, 1, -1, 256, INT64_MAX, INT64_MIN, 1 << 20, 255};
    static const struct thread_usage usages[] = {
        {.subject = ""},
        {.subject = "pipe",
         .pid = 4,
         .tid = 9,
         .user_ns = 5,
         .switches = 2,
         .state = STATE_IO_WAIT},
        {.subject = "", .tid = 2, .system_ns = 7, .has_exited = true, .biased_priority = 3}};
    static const struct live_sum live[] = {
        {.leaf_name = "", .caller_name = "z"},
        {.kind = LIVE_FD, .count = 3, .leaf_name = "open", .caller_name = "", .oldest_ns = 9},
        {.bytes = 7,
         .leaf = 1,
         .leaf_name = "a",
         .caller_name = "b",
         .growth = 5,
         .growing_ns = 2}};
    static const struct io_sum ios[] = {
        {.kind = "file", .calls = {3, 1}, .time_ns = 4, .latencies = {.count = 4, .p99_ns = 2}},
        {.kind = "tcp", .operation = IO_WRITE, .bytes = {0, 9}, .errors = 1}};
    static const struct lock_sum locks[] = {
        {.kind = "mutex", .wait_ns = 5, .acquired = 2},
        {.kind = "spin", .hold_ns = 1, .address = 8, .owner_tid = 3, .is_whole = true}};
    static const struct view_wait waits[] = {{STATE_DISK, "/log", "sync", 0},
                                             {STATE_SLEEPING, "futex", "", 1}};
    static const struct syscall_sum syscalls[] = {{.name = "read",
                                                   .time_ns = 3,
                                                   .is_counted = true,
                                                   .calls = 2,
                                                   .latencies = {.count = 2, .p99_ns = 2}},
                                                  {.name = "futex", .time_ns = 9}};
    static const struct time_range steps[] = {{0, 1}, {1, 7}, {5, 6}};
    static const int64_t calls[][4] = {{0}, {3, 1, 2, 9}, {1, 5, 5, 4}}; /* as the view sums them */
    uint32_t name = random_below(seed, variety);
    struct row row = table_plain_row(hash_mix(*seed, 2), texts[name]);

    row.name_rank = has_rank ? name + 1 : 0;
    row.module = texts[random_below(seed, variety)];
    row.file = texts[random_below(seed, variety)];
    row.self = amounts[random_below(seed, variety)];
    row.total = amounts[random_below(seed, variety)];
    row.line = random_below(seed, variety);
    if (view->enter.action == ENTER_PICK_WAIT)
        row.data = &waits[random_below(seed, ARRAY_COUNT(waits))];
    else if (view->is_by_position)
        row.number = (uint64_t)amounts[random_below(seed, variety)];
    else if (view->pane == PANE_HISTORY)
        row.data = &steps[random_below(seed, ARRAY_COUNT(steps))];
    else if (metric_is_of(view->metric, COLLECTED_HEAP))
        row.data = &live[random_below(seed, ARRAY_COUNT(live))];
    else if (metric_is_of(view->metric, COLLECTED_IO))
        row.data = &ios[random_below(seed, ARRAY_COUNT(ios))];
    else if (metric_is_of(view->metric, COLLECTED_LOCKS))
        row.data = &locks[random_below(seed, ARRAY_COUNT(locks))];
    else if (metric_is_of(view->metric, COLLECTED_SYSCALLS))
        row.data = &syscalls[random_below(seed, ARRAY_COUNT(syscalls))];
    else if (metric_is_of(view->metric, COLLECTED_CALLS))
        row.data = calls[random_below(seed, ARRAY_COUNT(calls))];
    else
        row.data = &usages[random_below(seed, ARRAY_COUNT(usages))];
    return row;
}

static void assert_sorts_plainly(struct table *table, uint64_t *seed)
{
    size_t first = random_below(seed, 2);
    size_t variety = 2 + random_below(seed, 7);
    bool has_rank = random_below(seed, 2);
    row_vec expected = {0};

    table->rows.count = 0;
    for (size_t count = 1 + random_below(seed, random_below(seed, 2) ? 40 : 600); count; count--)
        vec_push(&table->rows, random_row(table->view, seed, variety, has_rank));
    vec_append(&expected, table->rows.items, table->rows.count);
    qsort_r(expected.items + first, expected.count - first, sizeof *expected.items, compare_plainly,
            table);
    table_sort(table, &table->rows, first, &table->spare_rows);
    assert_int_equal(table->rows.count, expected.count);
    for (size_t i = 0; i < expected.count; i++)
        assert_int_equal(table->rows.items[i].key, expected.items[i].key);
    vec_free(&expected);
}

TEST(every_column_sorts_as_a_comparison_would)
{
    struct table *table = &((struct bench *)*state)->table;
    uint64_t seed = 7;

    assert_non_null(views_list()[0]);
    for (size_t view = 0; views_list()[view]; view++) {
        for (const struct column *const *column = views_list()[view]->shown; *column; column++) {
            for (int round = 0; round < 8; round++) {
                table->view = views_list()[view];
                table->sort = *column;
                table->is_reversed = round % 2;
                assert_sorts_plainly(table, &seed);
            }
        }
    }
}

/* A mistake in a descriptor would silently leave something off the screen. */
TEST(descriptors_leave_nothing_out)
{
    for (enum metric_id id = 0; id < METRIC_COUNT; id++)
        if (metric_get(id)->title && metric_get(id)->collected)
            assert_int_equal(resource_metric_of(id)->id, id);
    assert_non_null(resources[0]);
    for (size_t i = 0; resources[i]; i++) {
        assert_in_range(resources[i]->summary_rank, 0, RESOURCE_RANKS - 1);
        assert_in_range(resources[i]->check_rank, 0, RESOURCE_RANKS - 1);
        for (const struct view *const *view = resources[i]->views; *view; view++) {
            assert_ptr_equal(views_find((*view)->name), *view);
            assert_ptr_equal(resource_of((*view)->metric), resources[i]);
        }
    }
}

TEST(filters_parse)
{
    static const char *const wrong[] = {
        "pid:x", "pid:0", "thread:", "module:", "state:", "state:busy", "state:,", "a("};
    struct error error;
    struct filter *filter =
        filter_parse(" operator  thread:io new pid:7 module:libc state:disk,running", &error);

    assert_string_equal(filter->only.filter_text, "operator new");
    assert_string_equal(filter->only.thread, "io");
    assert_string_equal(filter->only.module, "libc");
    assert_int_equal(filter->only.pid, 7);
    assert_int_equal(filter->only.states, 1U << STATE_DISK | 1U << STATE_RUNNING);
    filter_free(filter);
    filter = filter_parse("thread::join", &error);
    assert_null(filter->only.thread);
    assert_true(pattern_matches(filter->only.filter, "std::thread::join()"));
    filter_free(filter);
    for (size_t i = 0; i < ARRAY_COUNT(wrong); i++) {
        error.message[0] = '\0';
        assert_null(filter_parse(wrong[i], &error));
        assert_true(error.message[0]);
    }
}

#define QUERY_TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int run_query_tests(void)
{
    const struct CMUnitTest tests[] = {
        QUERY_TEST(recursion_counts_once),
        QUERY_TEST(late_symbols_rename_what_was_recorded),
        QUERY_TEST(balances_changes_and_peaks_follow_the_range),
        QUERY_TEST(gains_and_losses_stay_in_a_tree),
        QUERY_TEST(the_chart_counts_lost_time_and_shares_do_not),
        QUERY_TEST(random_stacks_agree_with_counting_by_hand),
        QUERY_TEST(kept_sums_survive_continued_ticks_merging_and_folding),
        QUERY_TEST(folded_recursion_keeps_every_amount),
        QUERY_TEST(details_add_up_through_recursion),
        QUERY_TEST(a_picked_wait_leaves_the_cpu_chart_alone),
        QUERY_TEST(every_column_sorts_as_a_comparison_would),
        QUERY_TEST(descriptors_leave_nothing_out),
        QUERY_TEST(filters_parse),
    };

    return cmocka_run_group_tests_name("query", tests, NULL, NULL);
}
