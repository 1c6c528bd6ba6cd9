/* Random recordings, written and read back. A recording's fingerprint is a sum over its cells of a
 * hash of everything that the cell is about; the writer's side computes it without the store. */
#include "../unit.h"

#include <sys/mman.h>
#include <unistd.h>

#include "base/os/io.h"
#include "store/snapshot/profile_save.h"
#include "store/snapshot/snapshot_load.h"
#include "store/snapshot/tick_writer.h"
#include "store/snapshot/wire.h"

struct shape {
    uint64_t seed;
    size_t tick_count;
    size_t cells_per_tick;
    size_t frame_count; /* to choose from */
    size_t epoch_limit_bytes;
};

struct recording {
    int fd;
    uint64_t fingerprint;
    int64_t cpu_ns;
    VEC(uint64_t) block_ends; /* in the file; every block but the last holds three ticks */
};

static uint64_t hash_text(const char *text)
{
    return hash_bytes(text, strlen(text));
}

/* A frame's number decides its module, offset and symbol. */
static uint64_t add_frame(struct tick_writer *ticks, uint32_t number, uint32_t *stack)
{
    char *path = memory_format("/lib/module%u", number % 3);
    char *name = memory_format("function%u", number / 2);
    uint32_t module = catalog_add_module(&ticks->catalog, path, "", MODULE_KIND_ELF, 0);
    uint32_t frame = catalog_add_frame(&ticks->catalog, module, (uint64_t)number << 33);
    struct location_def location = {.function = catalog_add_string(&ticks->catalog, name),
                                    .line = number};
    uint64_t hash =
        hash_mix(hash_mix(hash_text(path), hash_text(name)), ((uint64_t)number << 33) + number);

    tick_writer_set_symbol(ticks, frame, RANK_LINES,
                           catalog_intern(&ticks->catalog, TABLE_LOCATION, &location));
    *stack = catalog_add_stack(&ticks->catalog, *stack, frame);
    free(path);
    free(name);
    return hash;
}

static void add_random_cell(struct tick_writer *ticks, struct shape *shape, size_t tick,
                            struct recording *recording)
{
    static const enum metric_id metrics[] = {METRIC_CPU, METRIC_CPU, METRIC_GROWTH_BYTES,
                                             METRIC_IO_COUNT};
    struct series_def series = {.metric =
                                    metrics[random_below(&shape->seed, ARRAY_COUNT(metrics))]};
    struct thread_def thread = {.pid = 7, .tid = random_below(&shape->seed, 4)};
    uint64_t detail = series.metric == METRIC_GROWTH_BYTES ? random_below(&shape->seed, 1000) : 0;
    int64_t value = (int64_t)random_below(&shape->seed, 1000) * 1001 * (detail ? -1 : 1);
    uint64_t hash = 0;

    for (uint32_t depth = random_below(&shape->seed, 5) + 1; depth; depth--)
        hash = hash_mix(hash * 3, add_frame(ticks, random_below(&shape->seed, shape->frame_count),
                                            &series.stack));
    series.thread = catalog_intern(&ticks->catalog, TABLE_THREAD, &thread);
    tick_writer_add(ticks, series, detail, value);
    recording->fingerprint +=
        hash_mix(hash + series.metric + (uint64_t)thread.tid * 100, detail + tick * TICK_NS) *
        (uint64_t)value;
    recording->cpu_ns += series.metric == METRIC_CPU ? value : 0;
}

static uint64_t hash_stack(const struct catalog *catalog, uint32_t id)
{
    if (!id)
        return 0;

    const struct frame_def *frame = catalog_frame(catalog, catalog_stack(catalog, id)->frame);
    const struct location_def *location = catalog_location(catalog, frame->location);
    uint64_t names =
        hash_mix(hash_text(catalog_string(catalog, catalog_module(catalog, frame->module)->path)),
                 hash_text(catalog_string(catalog, location->function)));

    return hash_mix(hash_stack(catalog, catalog_stack(catalog, id)->parent) * 3,
                    hash_mix(names, frame->offset + location->line));
}

static uint64_t fingerprint_of(const struct profile *profile)
{
    const struct catalog *catalog = &profile->catalog;
    uint64_t sum = 0;

    for (size_t i = 0; i < profile->slices.count; i++) {
        const struct slice *slice = &profile->slices.items[i];

        for (size_t j = 0; j < slice->cells.count; j++) {
            struct cell cell = slice->cells.items[j];
            const struct series_def *series = catalog_series(catalog, cell.series);
            uint64_t about = hash_stack(catalog, series->stack) + series->metric +
                             (uint64_t)catalog_thread(catalog, series->thread)->tid * 100;

            if (series->metric != METRIC_RATE)
                sum += hash_mix(about, cell.detail + slice->start_ns) * (uint64_t)cell.value;
        }
    }
    return sum;
}

static void write_block(struct tick_writer *ticks, struct snapshot_writer *snapshot,
                        struct recording *recording)
{
    struct error error;

    assert_true(snapshot_writer_append(snapshot, ticks->out.items, ticks->out.count, &error));
    assert_true(snapshot_writer_flush(snapshot, &error));
    ticks->out.count = 0;
    vec_push(&recording->block_ends, snapshot->written_bytes);
}

/* The rate level counts the seconds. */
static struct recording record(struct shape shape)
{
    struct recording recording = {.fd = memfd_create("recording", 0)};
    struct snapshot_writer snapshot;
    struct tick_writer ticks;

    tick_writer_init(&ticks);
    ticks.epoch_limit_bytes = shape.epoch_limit_bytes;
    snapshot_writer_init(&snapshot, recording.fd);
    tick_writer_set_property(&ticks, "command", "random");
    for (size_t tick = 0; tick < shape.tick_count; tick++) {
        for (size_t i = 0; i < shape.cells_per_tick; i++)
            add_random_cell(&ticks, &shape, tick, &recording);
        tick_writer_set_level(&ticks, (struct series_def){.metric = METRIC_RATE},
                              (int64_t)tick / 10 + 1);
        tick_writer_close_tick(&ticks, tick * TICK_NS, (tick + 1) * TICK_NS);
        if (tick_writer_wants_keyframe(&ticks))
            tick_writer_keyframe(&ticks);
        if (tick % 3 == 2)
            write_block(&ticks, &snapshot, &recording);
    }
    tick_writer_end(&ticks);
    write_block(&ticks, &snapshot, &recording);
    snapshot_writer_free(&snapshot);
    tick_writer_free(&ticks);
    return recording;
}

static void free_recording(struct recording *recording)
{
    close(recording->fd);
    vec_free(&recording->block_ends);
}

static size_t count_bytes(const struct profile *profile)
{
    return catalog_bytes(&profile->catalog) + vec_bytes(&profile->series_totals) +
           vec_bytes(&profile->carried) + profile->history_bytes;
}

/* `*most_bytes`, if given, gets the most that the profile held. */
static enum load_status load(int fd, struct profile *profile, size_t cap_bytes,
                             struct time_range range, size_t *most_bytes)
{
    struct snapshot_load loading;
    struct error error;
    enum load_status status;

    lseek(fd, 0, SEEK_SET);
    profile_init(profile, cap_bytes, range);
    snapshot_load_init(&loading, fd, profile);
    while ((status = snapshot_load_step(&loading, &error)) == LOAD_PROGRESS)
        if (most_bytes)
            *most_bytes = MAX(*most_bytes, count_bytes(profile));
    snapshot_load_free(&loading);
    return status;
}

static enum load_status load_whole(int fd, struct profile *profile)
{
    return load(fd, profile, PROFILE_DEFAULT_CAP_BYTES, TIME_RANGE_ALL, NULL);
}

/* Replaces the profile by what is read back after saving it. */
static void save_and_load(struct profile *profile)
{
    struct snapshot_writer snapshot;
    struct error error;

    snapshot_writer_init(&snapshot, memfd_create("saved", 0));
    assert_true(profile_save(profile, &snapshot, &error));
    profile_free(profile);
    assert_int_equal(load_whole(snapshot.fd, profile), LOAD_DONE);
    close(snapshot.fd);
    snapshot_writer_free(&snapshot);
}

TEST(numbers_round_trip)
{
    static const int64_t numbers[] = {0, 1, -1, 127, 128, INT32_MAX, INT64_MAX, INT64_MIN};
    byte_vec bytes = {0};

    for (size_t i = 0; i < ARRAY_COUNT(numbers); i++)
        wire_put_signed(&bytes, numbers[i]);

    struct byte_cursor wire = {bytes.items, bytes.count, false};

    for (size_t i = 0; i < ARRAY_COUNT(numbers); i++) {
        assert_true(wire_get_signed(&wire) == numbers[i]);
        assert_true(!wire.has_failed);
    }
    byte_cursor_leb128(&wire);
    assert_true(wire.has_failed);
    vec_free(&bytes);
}

TEST(random_recordings_round_trip)
{
    for (uint64_t round = 0, seed = 0; round < 60; round++) {
        struct shape shape = {round << 32, random_below(&seed, 40) + 1, random_below(&seed, 30),
                              random_below(&seed, 200) + 1, round % 2 ? 8000 : SIZE_MAX};
        struct recording recording = record(shape);
        struct profile profile;

        assert_int_equal(load_whole(recording.fd, &profile), LOAD_DONE);
        for (int copy = 0; copy < 2; copy++, save_and_load(&profile)) {
            assert_true(profile.is_complete);
            assert_int_equal(profile.slices.count, shape.tick_count);
            assert_int_equal(fingerprint_of(&profile), recording.fingerprint);
            assert_int_equal(profile.metric_totals[METRIC_CPU], recording.cpu_ns);
            assert_int_equal(profile_level(&profile, METRIC_RATE, PROFILE_NO_END),
                             (shape.tick_count + 9) / 10);
            assert_string_equal(session_get(&profile.session, "command"), "random");
        }
        profile_free(&profile);
        free_recording(&recording);
    }
}

/* Enough distinct stacks that saving needs several epochs, and splits ticks between them. */
TEST(a_large_profile_round_trips)
{
    struct recording recording = record((struct shape){1, 4, 30000, 20000, SIZE_MAX});
    struct profile profile;

    assert_int_equal(load_whole(recording.fd, &profile), LOAD_DONE);
    save_and_load(&profile);
    assert_int_equal(profile.slices.count, 4);
    assert_int_equal(fingerprint_of(&profile), recording.fingerprint);
    profile_free(&profile);
    free_recording(&recording);
}

TEST(ranges_partition_a_recording)
{
    struct recording recording = record((struct shape){2, 30, 10, 50, 8000});
    const struct time_range ranges[] = {{0, 13 * TICK_NS}, {13 * TICK_NS, PROFILE_NO_END}};
    struct profile parts[2];

    for (size_t i = 0; i < ARRAY_COUNT(parts); i++)
        assert_int_equal(load(recording.fd, &parts[i], PROFILE_DEFAULT_CAP_BYTES, ranges[i], NULL),
                         LOAD_DONE);
    assert_int_equal(fingerprint_of(&parts[0]) + fingerprint_of(&parts[1]), recording.fingerprint);
    assert_int_equal(parts[0].slices.count, 13);
    assert_int_equal(profile_level(&parts[1], METRIC_RATE, 14 * TICK_NS), 2);
    profile_free(&parts[0]);
    profile_free(&parts[1]);
    free_recording(&recording);
}

/* Returns whether the damage was noticed. */
static bool assert_opens_up_to(const struct recording *recording, uint64_t damage_at)
{
    size_t sound_blocks = vec_count_up_to(recording->block_ends.items, recording->block_ends.count,
                                          sizeof(uint64_t), damage_at);
    struct profile profile;
    enum load_status status = load_whole(recording->fd, &profile);
    bool is_noticed = !profile.is_complete;

    if (is_noticed) {
        assert_int_equal(status, sound_blocks ? LOAD_DONE : LOAD_FAILED);
        assert_int_equal(profile.slices.count, sound_blocks * 3);
        assert_int_equal(profile.session.notices.count, sound_blocks > 0);
    } else {
        assert_int_equal(fingerprint_of(&profile), recording->fingerprint);
    }
    profile_free(&profile);
    return is_noticed;
}

TEST(damage_at_any_byte_spares_what_precedes_it)
{
    struct recording recording = record((struct shape){3, 12, 3, 20, SIZE_MAX});
    size_t unnoticed_count = 0;

    for (uint64_t at = vec_last(&recording.block_ends); at--;) {
        uint8_t byte;

        assert_true(io_read_at(recording.fd, &byte, 1, at));
        for (int bit = 0; bit <= 8; bit++) {
            assert_int_equal(
                pwrite(recording.fd, &(uint8_t){(uint8_t)(byte ^ 1 << bit)}, 1, (off_t)at), 1);
            if (bit < 8)
                unnoticed_count += !assert_opens_up_to(&recording, at);
        }
    }
    /* A few bits of a frame's header mean nothing, and then nothing is lost. */
    assert_in_range(unnoticed_count, 0, 8 * recording.block_ends.count);
    for (uint64_t at = vec_last(&recording.block_ends); at--;) {
        assert_int_equal(ftruncate(recording.fd, (off_t)at), 0);
        assert_true(assert_opens_up_to(&recording, at));
    }
    free_recording(&recording);
}

static void assert_fits(struct shape shape, bool folds)
{
    const size_t cap_bytes = 1 << 20;
    struct recording recording = record(shape);
    struct profile profile;
    size_t most_bytes = 0;

    assert_int_equal(load(recording.fd, &profile, cap_bytes, TIME_RANGE_ALL, &most_bytes),
                     LOAD_DONE);
    assert_in_range(most_bytes, cap_bytes / 8, cap_bytes / 2);
    assert_int_equal(profile.generation > 0, folds);
    for (int copy = 0; copy < 2; copy++, save_and_load(&profile)) {
        assert_int_equal(profile.metric_totals[METRIC_CPU], recording.cpu_ns);
        assert_int_equal(profile_level(&profile, METRIC_RATE, PROFILE_NO_END),
                         shape.tick_count / 10);
        assert_in_range(profile.slices.count, 2, shape.tick_count / 2);
        for (size_t i = 1; i < profile.slices.count; i++)
            assert_int_equal(profile.slices.items[i].start_ns, profile.slices.items[i - 1].end_ns);
        assert_int_equal(vec_last(&profile.slices).start_ns, (shape.tick_count - 1) * TICK_NS);
    }
    profile_free(&profile);
    free_recording(&recording);
}

TEST(history_coarsens_with_totals_intact)
{
    assert_fits((struct shape){4, 6000, 8, 1, SIZE_MAX}, false);
}

TEST(light_stacks_fold_with_totals_intact)
{
    assert_fits((struct shape){5, 6000, 8, 5000, 100000}, true);
}

/* Each thread has a series of every metric, and folding them saves nothing until it drops the
 * thread. */
TEST(a_stream_of_threads_is_folded_seldom)
{
    static const uint32_t metrics[] = {METRIC_CPU,          METRIC_ALLOC_COUNT, METRIC_ALLOC_BYTES,
                                       METRIC_SHORT_LIVED,  METRIC_IO_COUNT,    METRIC_IO_BYTES,
                                       METRIC_IO_TIME,      METRIC_LOCK_WAIT,   METRIC_LOCK_BLAME,
                                       METRIC_LOCK_RELEASED};
    const uint32_t tick_count = 1000;
    const size_t cap_bytes = 4 << 20;
    struct profile profile;
    cell_vec cells = {0};
    uint64_t seed = 6;
    int64_t cpu_ns = 0;

    profile_init(&profile, cap_bytes, TIME_RANGE_ALL);
    for (uint32_t tick = 0; tick < tick_count; tick++) {
        cells.count = 0;
        for (uint32_t tid = tick * 10 + 1; tid <= tick * 10 + 10; tid++) {
            uint32_t thread = catalog_intern(&profile.catalog, TABLE_THREAD,
                                             &(struct thread_def){.pid = 1, .tid = tid});

            for (size_t i = 0; i < ARRAY_COUNT(metrics); i++) {
                uint32_t series =
                    catalog_intern(&profile.catalog, TABLE_SERIES,
                                   &(struct series_def){.metric = metrics[i], .thread = thread});
                int64_t value = 1 + (int64_t)random_below(&seed, 1000);

                vec_push(&cells, (struct cell){series, 0, value});
                cpu_ns += metrics[i] == METRIC_CPU ? value : 0;
            }
        }
        profile_add_tick(&profile, tick * TICK_NS, (tick + 1) * TICK_NS, &cells);
        profile_fit(&profile);
        assert_in_range(catalog_bytes(&profile.catalog), 1, cap_bytes / 4);
    }
    assert_in_range(profile.generation, 1, tick_count / 20);
    assert_int_equal(profile.metric_totals[METRIC_CPU], cpu_ns);
    vec_free(&cells);
    profile_free(&profile);
}

/* Returns the number of epochs in twenty minutes. */
static uint32_t count_epochs(uint32_t series_per_tick)
{
    struct tick_writer ticks;

    tick_writer_init(&ticks);
    for (uint32_t tick = 0; tick < 11999; tick++) {
        for (uint32_t i = 0; i < series_per_tick; i++) {
            struct thread_def thread = {.pid = tick + 1, .tid = i + 1};
            struct series_def series = {.metric = METRIC_CPU,
                                        .thread =
                                            catalog_intern(&ticks.catalog, TABLE_THREAD, &thread)};

            tick_writer_add(&ticks, series, 0, 1);
        }
        tick_writer_close_tick(&ticks, tick * TICK_NS, (tick + 1) * TICK_NS);
        ticks.out.count = 0;
        if (tick_writer_wants_keyframe(&ticks))
            tick_writer_keyframe(&ticks);
    }

    uint32_t count = ticks.epoch;

    tick_writer_free(&ticks);
    return count;
}

static void an_epoch_that_grows_slowly_ends_after_five_minutes(void **state)
{
    (void)state;
    assert_int_equal(count_epochs(0), 1);
    assert_int_equal(count_epochs(6), 4);
}

int run_snapshot_tests(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(numbers_round_trip),
        cmocka_unit_test(random_recordings_round_trip),
        cmocka_unit_test(a_large_profile_round_trips),
        cmocka_unit_test(ranges_partition_a_recording),
        cmocka_unit_test(damage_at_any_byte_spares_what_precedes_it),
        cmocka_unit_test(history_coarsens_with_totals_intact),
        cmocka_unit_test(light_stacks_fold_with_totals_intact),
        cmocka_unit_test(a_stream_of_threads_is_folded_seldom),
        cmocka_unit_test(an_epoch_that_grows_slowly_ends_after_five_minutes),
    };

    return cmocka_run_group_tests_name("snapshot", tests, NULL, NULL);
}
