/* From acquisitions and releases to a profile, through the totals and across epochs. */
#include "../unit.h"

#include "collect/heap/live_allocations.h"
#include "store/snapshot/tick_reader.h"

enum {
    PAGE_COUNT = 64,
    PAGE_BYTES = 4096,
    SITE_COUNT = 5,
    LARGE_BLOCK_COUNT = 300000,
};

struct rig {
    struct persistent persistent;
    struct tick_writer ticks;
    struct totals cells;
    struct heap_totals totals;
    struct live_allocations live;
    struct profile profile;
    struct tick_reader reader;
    uint64_t now_ns;
};

static int set_up(void **state)
{
    struct rig *rig = *state = memory_zeroed(1, sizeof *rig);

    rig->totals.out = &rig->cells;
    persistent_init(&rig->persistent);
    tick_writer_init(&rig->ticks);
    profile_init(&rig->profile, PROFILE_DEFAULT_CAP_BYTES, TIME_RANGE_ALL);
    tick_reader_init(&rig->reader, &rig->profile);
    return 0;
}

static int tear_down(void **state)
{
    struct rig *rig = *state;

    tick_reader_free(&rig->reader);
    profile_free(&rig->profile);
    live_allocations_free(&rig->live);
    heap_totals_free(&rig->totals);
    totals_free(&rig->cells);
    tick_writer_free(&rig->ticks);
    persistent_free(&rig->persistent);
    free(rig);
    return 0;
}

/* A site is told by its thread's id. */
static void acquire(struct rig *rig, enum acquired_kind kind, uint32_t tid, uint64_t address,
                    uint64_t bytes, uint64_t timestamp)
{
    uint32_t thread =
        catalog_intern(&rig->persistent.catalog, TABLE_THREAD, &(struct thread_def){.tid = tid});

    live_allocations_acquire(
        &rig->live, &rig->totals, kind,
        (struct allocation){.key = address + 1,
                            .timestamp = timestamp,
                            .bytes = bytes,
                            .count = 1,
                            .site = persistent_site(&rig->persistent, thread, 0),
                            .birth = rig->totals.birth});
}

static void release(struct rig *rig, enum acquired_kind kind, uint64_t address, uint64_t amount,
                    uint64_t timestamp)
{
    struct hook_record record = {
        .kind = (uint8_t)kind, .timestamp = timestamp, .address = address, .amount = amount};

    live_allocations_release(&rig->live, &rig->totals, &record, 0);
}

static void keep_sites(void *live, struct catalog_copy *copy)
{
    live_allocations_copy_sites(live, copy);
}

/* Every tick starts an epoch, and renews the persistent catalog. */
static void close_tick(struct rig *rig)
{
    struct error error;

    heap_totals_flush(&rig->totals, rig->now_ns + TICK_NS);
    totals_flush(&rig->cells, &rig->persistent, &rig->ticks, rig->now_ns, rig->now_ns + TICK_NS);
    tick_writer_close_tick(&rig->ticks, rig->now_ns, rig->now_ns + TICK_NS);
    tick_writer_keyframe(&rig->ticks);
    assert_true(
        tick_reader_apply(&rig->reader, rig->ticks.out.items, rig->ticks.out.count, &error));
    rig->ticks.out.count = 0;
    rig->now_ns += TICK_NS;
    rig->persistent.renewal_bytes = 0;
    persistent_renew(&rig->persistent, keep_sites, &rig->live);
}

static int64_t balance(const struct rig *rig, enum metric_id metric, uint32_t tid)
{
    const struct catalog *catalog = &rig->profile.catalog;
    struct series_def series = {
        .metric = metric,
        .thread = catalog_find(catalog, TABLE_THREAD, &(struct thread_def){.tid = tid})};
    uint32_t id = catalog_find(catalog, TABLE_SERIES, &series);

    return id ? rig->profile.series_totals.items[id] : 0;
}

static void mappings_agree_with_a_model_of_pages(void **state)
{
    struct rig *rig = *state;
    uint32_t owners[PAGE_COUNT] = {0};
    uint64_t seed = 1;

    for (uint64_t step = 1; step <= 2000; step++) {
        uint32_t first = random_below(&seed, PAGE_COUNT);
        uint32_t count = 1 + random_below(&seed, MIN(PAGE_COUNT - first, 12));
        uint32_t tid = random_below(&seed, SITE_COUNT);

        if (tid)
            acquire(rig, ACQUIRED_MAPPING, tid, (uint64_t)first * PAGE_BYTES,
                    (uint64_t)count * PAGE_BYTES, step);
        else
            release(rig, ACQUIRED_MAPPING, (uint64_t)first * PAGE_BYTES,
                    (uint64_t)count * PAGE_BYTES, step);
        while (count--)
            owners[first + count] = tid;
        if (step % 20)
            continue;
        close_tick(rig);
        for (tid = 1; tid < SITE_COUNT; tid++) {
            int64_t bytes = 0;

            for (size_t page = 0; page < PAGE_COUNT; page++)
                bytes += owners[page] == tid ? PAGE_BYTES : 0;
            assert_int_equal(balance(rig, METRIC_MAPPED_BYTES, tid), bytes);
        }
    }
}

static int64_t height_at_peak(const struct rig *rig, int64_t height)
{
    const cell_vec *cells = &vec_last(&rig->profile.slices).cells;

    for (size_t i = 0; i < cells->count; i++)
        if (catalog_series(&rig->profile.catalog, cells->items[i].series)->metric ==
                METRIC_GROWTH_BYTES &&
            !(cells->items[i].detail & DETAIL_AFTER_PEAK))
            height += cells->items[i].value;
    return height;
}

static void blocks_and_each_ticks_peak_agree_with_a_model(void **state)
{
    struct rig *rig = *state;
    uint32_t owners[500] = {0};
    int64_t held[SITE_COUNT] = {0};
    int64_t height = 0;
    uint64_t seed = 2;

    for (uint64_t tick = 0, timestamp = 1; tick < 50; tick++) {
        int64_t first_height = height;
        int64_t highest = height;

        for (int step = 0; step < 400; step++, timestamp++) {
            uint32_t block = random_below(&seed, ARRAY_COUNT(owners));
            uint32_t old = owners[block];
            int64_t change = old ? -(int64_t)block : block;

            owners[block] = old ? 0 : 1 + random_below(&seed, SITE_COUNT - 1);
            if (old)
                release(rig, ACQUIRED_BLOCK, block, 0, timestamp);
            else
                acquire(rig, ACQUIRED_BLOCK, owners[block], block, block, timestamp);
            held[old | owners[block]] += change;
            height += change;
            highest = MAX(highest, height);
        }
        close_tick(rig);
        assert_int_equal(height_at_peak(rig, first_height), highest);
        for (uint32_t tid = 1; tid < SITE_COUNT; tid++)
            assert_int_equal(balance(rig, METRIC_GROWTH_BYTES, tid), held[tid]);
    }
}

static void a_late_release_ends_nothing_younger_than_itself(void **state)
{
    static const enum metric_id metrics[] = {[ACQUIRED_BLOCK] = METRIC_LIVE_COUNT,
                                             [ACQUIRED_MAPPING] = METRIC_MAPPED_COUNT,
                                             [ACQUIRED_DESCRIPTOR] = METRIC_OPEN_FDS,
                                             [ACQUIRED_THREAD] = METRIC_UNJOINED_THREADS};
    struct rig *rig = *state;

    for (enum acquired_kind kind = 0; kind <= ACQUIRED_THREAD; kind++) {
        acquire(rig, kind, 1, PAGE_BYTES, PAGE_BYTES, 10);
        acquire(rig, kind, 2, PAGE_BYTES, PAGE_BYTES, 30);
        release(rig, kind, PAGE_BYTES, PAGE_BYTES, 20);
        close_tick(rig);
        assert_int_equal(balance(rig, metrics[kind], 1), 0);
        assert_int_equal(balance(rig, metrics[kind], 2), 1);
    }
}

static void a_thread_may_detach_itself_before_its_creation_is_reported(void **state)
{
    struct rig *rig = *state;

    release(rig, ACQUIRED_THREAD, 100, 0, 20);
    acquire(rig, ACQUIRED_THREAD, 1, 100, 0, 10);
    release(rig, ACQUIRED_THREAD, 200, 0, 20);
    acquire(rig, ACQUIRED_THREAD, 2, 200, 0, 30);
    close_tick(rig);
    assert_int_equal(balance(rig, METRIC_UNJOINED_THREADS, 1), 0);
    assert_int_equal(balance(rig, METRIC_UNJOINED_THREADS, 2), 1);
}

static void a_large_heap_is_kept_in_small_parts(void **state)
{
    struct rig *rig = *state;
    const struct allocation_table *table = &rig->live.tables[ACQUIRED_BLOCK];

    for (uint64_t i = 0; i < LARGE_BLOCK_COUNT; i++)
        acquire(rig, ACQUIRED_BLOCK, 1, i * 48, 1, 10);
    for (size_t i = 0; i < table->parts.count; i++)
        assert_in_range(table->parts.items[i].capacity, 0, LARGE_BLOCK_COUNT / 8);
    for (uint64_t i = 0; i < LARGE_BLOCK_COUNT; i++)
        if (i % 100)
            release(rig, ACQUIRED_BLOCK, i * 48, 0, 20);
    close_tick(rig);
    assert_int_equal(balance(rig, METRIC_LIVE_COUNT, 1), LARGE_BLOCK_COUNT / 100);
    live_allocations_release_all(&rig->live, &rig->totals, false);
    close_tick(rig);
    assert_int_equal(balance(rig, METRIC_LIVE_COUNT, 1), 0);
}

#define RIGGED(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int run_live_allocations_tests(void)
{
    const struct CMUnitTest tests[] = {
        RIGGED(mappings_agree_with_a_model_of_pages),
        RIGGED(blocks_and_each_ticks_peak_agree_with_a_model),
        RIGGED(a_large_heap_is_kept_in_small_parts),
        RIGGED(a_late_release_ends_nothing_younger_than_itself),
        RIGGED(a_thread_may_detach_itself_before_its_creation_is_reported),
    };

    return cmocka_run_group_tests_name("live allocations", tests, NULL, NULL);
}
