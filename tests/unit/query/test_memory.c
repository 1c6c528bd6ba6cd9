/* A random heap is played into a profile, and held against the blocks themselves. */
#include "../unit.h"

#include "base/clock.h"
#include "query/memory/leaks/shape.h"
#include "query/memory/live/live_sums.h"
#include "query/memory/live/sites.h"
#include "query/memory/parts.h"
#include "query/table/table.h"
#include "query/tree/wrappers.h"
#include "store/snapshot/tick_reader.h"
#include "store/snapshot/tick_writer.h"

enum {
    SITE_COUNT = 5,
    TICK_COUNT = 600,
    MAX_EVENTS = 24, /* in a tick */
    SMALL_CAP_BYTES = 256 << 10,
};

/* A release has negative amounts. */
struct event {
    uint32_t site;
    int64_t bytes;
    int64_t count;
    uint64_t birth_ns;
};

struct heap {
    int64_t bytes[SITE_COUNT];
    int64_t total_bytes;
};

struct play {
    struct tick_writer ticks;
    struct profile profile;
    struct tick_reader reader;
    struct query_engine engine;
    uint64_t seed;
    uint64_t now_ns;
    VEC(struct event) blocks;
    struct heap heap;
    struct heap peaks[TICK_COUNT]; /* the first highest point of each tick */
    uint64_t starts_ns[TICK_COUNT];
};

static struct series_def series_at(struct play *play, enum metric_id metric, uint32_t site)
{
    struct catalog *catalog = &play->ticks.catalog;
    uint32_t module = catalog_add_module(catalog, "app", "", MODULE_KIND_ELF, 0);

    return (struct series_def){
        .metric = metric,
        .stack = catalog_add_stack(catalog, 0, catalog_add_frame(catalog, module, site))};
}

static uint32_t site_of(const struct play *play, uint32_t stack)
{
    const struct catalog *catalog = &play->profile.catalog;

    return (uint32_t)catalog_frame(catalog, catalog_stack(catalog, stack)->frame)->offset;
}

static struct event next_event(struct play *play)
{
    struct event event = {random_below(&play->seed, SITE_COUNT), 1 + random_below(&play->seed, 9),
                          1, play->now_ns};

    if (random_below(&play->seed, 400) >= play->blocks.count) {
        vec_push(&play->blocks, event);
        return event;
    }

    size_t index = random_below(&play->seed, play->blocks.count);

    event = play->blocks.items[index];
    play->blocks.items[index] = play->blocks.items[--play->blocks.count];
    return (struct event){event.site, -event.bytes, -1, event.birth_ns};
}

static void add_events(struct play *play, struct heap *peak)
{
    struct event events[MAX_EVENTS];
    size_t count = random_below(&play->seed, MAX_EVENTS);
    size_t up_to_peak = 0;

    *peak = play->heap;
    for (size_t i = 0; i < count; i++) {
        events[i] = next_event(play);
        play->heap.bytes[events[i].site] += events[i].bytes;
        play->heap.total_bytes += events[i].bytes;
        if (play->heap.total_bytes > peak->total_bytes) {
            *peak = play->heap;
            up_to_peak = i + 1;
        }
    }
    for (size_t i = 0; i < count; i++) {
        uint64_t detail =
            events[i].birth_ns == play->now_ns ? 0 : 1 + events[i].birth_ns / NS_PER_MS;

        tick_writer_add(&play->ticks, series_at(play, METRIC_GROWTH_BYTES, events[i].site),
                        detail | (i < up_to_peak ? 0 : DETAIL_AFTER_PEAK), events[i].bytes);
        tick_writer_add(&play->ticks, series_at(play, METRIC_LIVE_COUNT, events[i].site), detail,
                        events[i].count);
    }
}

static void close_tick(struct play *play, uint64_t length_ns)
{
    struct error error;

    tick_writer_close_tick(&play->ticks, play->now_ns, play->now_ns + length_ns);
    play->now_ns += length_ns;
    assert_true(
        tick_reader_apply(&play->reader, play->ticks.out.items, play->ticks.out.count, &error));
    play->ticks.out.count = 0;
}

/* Some ticks are long, so that merged slices don't all start on a round time. */
static void play_tick(struct play *play, size_t tick)
{
    uint64_t length_ns = random_below(&play->seed, 9) ? TICK_NS : 2 * TICK_NS + 123456;

    play->starts_ns[tick] = play->now_ns;
    add_events(play, &play->peaks[tick]);
    close_tick(play, length_ns);
}

static void assert_heap(struct play *play, enum metric_id metric, struct time_range range,
                        const struct heap *expected)
{
    struct heap found = {0};

    query_run(&play->engine, &(struct query){.metric = metric, .range = range});
    for (uint32_t id = 1; id < play->engine.series_values.count; id++)
        found.bytes[site_of(play, catalog_series(&play->profile.catalog, id)->stack)] +=
            play->engine.series_values.items[id];
    found.total_bytes = play->engine.total;
    assert_memory_equal(&found, expected, sizeof found);
}

static void check_peak(struct play *play, size_t tick_count)
{
    const struct slice *slices = play->profile.slices.items;
    size_t first = random_below(&play->seed, play->profile.slices.count);
    size_t last = first + random_below(&play->seed, play->profile.slices.count - first);
    struct time_range range = {slices[first].start_ns, slices[last].end_ns};
    struct heap highest = {.total_bytes = -1};

    for (size_t tick = 0; tick < tick_count; tick++)
        if (play->starts_ns[tick] >= range.from_ns && play->starts_ns[tick] < range.to_ns &&
            play->peaks[tick].total_bytes > highest.total_bytes)
            highest = play->peaks[tick];
    assert_heap(play, METRIC_PEAK_BYTES, range, &highest);
}

/* Ages are right to a millisecond, or in merged history to a step. */
static void check_sum(const struct play *play, const struct live_sum *sum)
{
    uint64_t slack_ns =
        play->profile.resolution_ns ? play->profile.resolution_ns + 3 * TICK_NS : NS_PER_MS;
    uint64_t oldest_ns = 0;
    uint64_t all_ns = 0;
    uint64_t count = 0;

    for (size_t i = 0; i < play->blocks.count; i++) {
        if (play->blocks.items[i].site == site_of(play, sum->stack)) {
            oldest_ns = MAX(oldest_ns, play->now_ns - play->blocks.items[i].birth_ns);
            all_ns += play->now_ns - play->blocks.items[i].birth_ns;
            count++;
        }
    }
    assert_int_equal(sum->count, count);
    assert_in_range(labs(sum->oldest_ns - (int64_t)oldest_ns), 0, slack_ns);
    assert_in_range(labs(sum->mean_age_ns - (int64_t)(all_ns / MAX(count, 1))), 0, slack_ns);
}

static void check_ages(struct play *play)
{
    struct table table = {.view = &view_outstanding};
    int64_t count = 0;

    table_fill(&table, &play->engine);
    for (size_t i = 0; i < table.rows.count; i++) {
        const struct live_sum *sum = table.rows.items[i].data;

        check_sum(play, sum);
        count += sum->count;
    }
    assert_int_equal(count, play->blocks.count);
    table_free(&table);
}

static struct play *start_play(uint64_t seed, size_t cap_bytes, uint64_t from_ns)
{
    struct play *play = memory_zeroed(1, sizeof *play);

    play->seed = seed << 32;
    play->engine.profile = &play->profile;
    tick_writer_init(&play->ticks);
    profile_init(&play->profile, cap_bytes, (struct time_range){from_ns, PROFILE_NO_END});
    tick_reader_init(&play->reader, &play->profile);
    return play;
}

static void end_play(struct play *play)
{
    query_engine_free(&play->engine);
    tick_reader_free(&play->reader);
    profile_free(&play->profile);
    tick_writer_free(&play->ticks);
    vec_free(&play->blocks);
    free(play);
}

static void play_and_check(uint64_t seed, size_t cap_bytes, uint64_t from_ns)
{
    struct play *play = start_play(seed, cap_bytes, from_ns);
    size_t check_count = 0;

    for (size_t tick = 0; tick < TICK_COUNT; tick++) {
        play_tick(play, tick);
        if (!play->profile.slices.count || random_below(&play->seed, 5))
            continue;
        check_peak(play, tick + 1);
        assert_heap(play, METRIC_LIVE_BYTES, TIME_RANGE_ALL, &play->heap);
        check_ages(play);
        check_count++;
    }
    assert_true(check_count > TICK_COUNT / 20);
    assert_int_equal(play->profile.resolution_ns > 0, cap_bytes == SMALL_CAP_BYTES);
    end_play(play);
}

TEST(peaks_and_ages_match_the_blocks)
{
    play_and_check(1, PROFILE_DEFAULT_CAP_BYTES, 0);
    play_and_check(2, PROFILE_DEFAULT_CAP_BYTES, 30 * NS_PER_S);
}

TEST(peaks_and_ages_survive_merging)
{
    for (uint64_t seed = 3; seed < 11; seed++)
        play_and_check(seed, SMALL_CAP_BYTES, seed % 2 * 20 * NS_PER_S);
}

/* For four seconds, one site replaces random entries of a cache that starts empty, and leaks. */
static bool is_cache_suspected(uint64_t seed, int64_t leaked_bytes)
{
    struct play *play = start_play(seed, PROFILE_DEFAULT_CAP_BYTES, 0);
    struct table table = {.view = &view_leaks};
    int64_t sizes[200] = {0};

    for (int tick = 0; tick < 40; tick++) {
        int64_t growth = leaked_bytes;

        for (int i = 0; i < 70; i++) {
            int64_t *size = &sizes[random_below(&play->seed, ARRAY_COUNT(sizes))];

            growth -= *size;
            growth += *size = 16 + random_below(&play->seed, 4000);
        }
        tick_writer_add(&play->ticks, series_at(play, METRIC_GROWTH_BYTES, 1), 0, growth);
        tick_writer_add(&play->ticks, series_at(play, METRIC_LIVE_COUNT, 1), 0, 1);
        close_tick(play, TICK_NS);
    }
    query_run(&play->engine, &(struct query){.metric = METRIC_LIVE_BYTES, .range = TIME_RANGE_ALL});
    table_fill(&table, &play->engine);

    bool is_suspected = table.rows.count;

    table_free(&table);
    end_play(play);
    return is_suspected;
}

TEST(the_jitter_of_a_full_cache_is_no_leak_and_hides_none)
{
    int counts[2] = {0};

    for (uint64_t seed = 1; seed <= 400; seed++) {
        counts[0] += is_cache_suspected(seed, 0);
        counts[1] += is_cache_suspected(seed, 20000);
    }
    assert_int_equal(counts[0], 0);
    assert_int_equal(counts[1], 400);
}

TEST(wrappers_go_by_their_own_name_alone)
{
    static const char *const wrappers[] = {
        "xmalloc",
        "sqlite3MemMalloc",
        "__GI___strdup",
        "PyMem_New",
        "operator new[](unsigned long)",
        "void* Pool::operator new(unsigned long)",
        "(anonymous namespace)::allocate(int)",
        "void std::vector<int, std::allocator<int> >::emplace_back<int>(int&&)",
        "<alloc::string::String as core::clone::Clone>::clone"};
    static const char *const others[] = {"main",
                                         "",
                                         "keep(std::allocator<char> const&)",
                                         "Table<std::allocator<int> >::add(int) const",
                                         "std::vector<int, std::allocator<int> > load<int>(int)",
                                         "operator>>(Reader&, int)",
                                         "<app::Row as core::clone::Clone>::clone"};

    for (size_t i = 0; i < ARRAY_COUNT(wrappers); i++)
        assert_true(wrappers_allocates(wrappers[i]));
    for (size_t i = 0; i < ARRAY_COUNT(others); i++)
        assert_false(wrappers_allocates(others[i]));
}

/* The bin before each new size sees the old buffer and the new one together. */
static void a_buffer_that_is_caught_moving_still_grows_in_steps(void **state)
{
    struct track track = {.start = 1, .end = 64};

    (void)state;
    for (int64_t bin = 0, size = 1; bin < SHAPE_BINS; bin++) {
        bool moves = bin * 4 >= size * 5;

        track.floors[bin] = moves ? 3 * size : size;
        size *= moves ? 2 : 1;
    }
    assert_int_equal(shape_find_uneven(&track, 2).kind, SHAPE_STEPS);
}

int run_memory_tests(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(peaks_and_ages_match_the_blocks),
        cmocka_unit_test(peaks_and_ages_survive_merging),
        cmocka_unit_test(the_jitter_of_a_full_cache_is_no_leak_and_hides_none),
        cmocka_unit_test(a_buffer_that_is_caught_moving_still_grows_in_steps),
        cmocka_unit_test(wrappers_go_by_their_own_name_alone),
    };

    return cmocka_run_group_tests_name("memory", tests, NULL, NULL);
}
