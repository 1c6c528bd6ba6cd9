/* Stacks are written as strings, the root first: each letter is a frame, and its case picks one of
 * two modules. */
#include "unit.h"

#include <ctype.h>
#include <math.h>

#include "query/timeline.h"
#include "query/trend.h"
#include "query/view.h"
#include "store/tick_reader.h"
#include "store/tick_writer.h"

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
    assert_rows(*state, &view_modules, over(METRIC_CPU, 0, 1), "up:5/7 low:3/8");
    assert_rows(*state, &view_tree, over(METRIC_CPU, 0, 1), "a:0/8 .B:0/7 ..a:2/7 ...B:5/5 .c:1/1");
    assert_rows(*state, &view_callers, over(METRIC_CPU, 0, 1),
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
    int64_t live[2] = {0};

    for (size_t tick = 0; tick < ARRAY_COUNT(changes); tick++) {
        for (size_t i = 0; i < 2; i++) {
            add(*state, METRIC_GROWTH_BYTES, i ? "b" : "a", changes[tick][i]);
            add(*state, METRIC_PEAK_BYTES, i ? "b" : "a", live[i] += changes[tick][i]);
        }
        close_tick(*state);
    }
    assert_rows(*state, &view_functions, over(METRIC_LIVE_BYTES, 1, 2), "b:20/20 a:15/15");
    assert_rows(*state, &view_functions, over(METRIC_LIVE_BYTES, 2, 3), "b:19/19");
    assert_rows(*state, &view_functions, over(METRIC_GROWTH_BYTES, 1, 3), "b:19/19 a:-10/-10");
    assert_rows(*state, &view_functions, over(METRIC_PEAK_BYTES, 0, 3), "b:20/20 a:15/15");
    assert_rows(*state, &view_history, over(METRIC_LIVE_BYTES, 1, 3), ":35/35 :19/19");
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
    assert_float_equal(bins[0], 0.5, 1e-6);
    assert_float_equal(bins[1], 1, 1e-6);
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

#define QUERY_TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int run_query_tests(void)
{
    const struct CMUnitTest tests[] = {
        QUERY_TEST(recursion_counts_once),
        QUERY_TEST(late_symbols_rename_what_was_recorded),
        QUERY_TEST(balances_changes_and_peaks_follow_the_range),
        QUERY_TEST(the_chart_counts_lost_time_and_shares_do_not),
        QUERY_TEST(random_stacks_agree_with_counting_by_hand),
    };

    return cmocka_run_group_tests_name("query", tests, NULL, NULL);
}
