/* The order in which the hook feed hands out records, and how it follows threads and processes. A
 * consumer of the tests' own keeps a log, beside those of the resources. Times are in ms. */
#include "../unit.h"

#include <stdio.h>

#include "abi/lock_entry.h"
#include "collect/consumers.h"
#include "collect/feed/hook_feed.h"
#include "feed_rig.h"

enum {
    HOOK_LOGGED = 60, /* no resource has this type */
    BLOCK_BYTES = 100,
};

static struct feed_rig *rig;
static struct rig_thread *a, *b; /* of program 1 */
static u64_vec applied;          /* each record's amount */
/* Such as "t2=5 p1=7": a thread, by its distance from RIG_PID, or a program has ended, after so
 * many records. */
static char ends[256];
static size_t threads_at_attach; /* that the feed knew */

static void log_record(struct consumer *self, struct feed_thread *thread)
{
    vec_push(&applied, thread->record.fields.amount);
    ++*(unsigned *)consumer_thread(self, thread);
    ++*(unsigned *)consumer_process(self, thread->process);
}

static void log_end(char kind, unsigned number, const unsigned *count)
{
    size_t length = strlen(ends);

    snprintf(ends + length, sizeof ends - length, "%s%c%u=%u", length ? " " : "", kind, number,
             *count);
}

static void log_thread_end(struct consumer *self, struct feed_thread *thread)
{
    log_end('t', (unsigned)(thread->tid - RIG_PID), consumer_thread(self, thread));
}

static void log_process_end(struct consumer *self, struct feed_process *process)
{
    log_end('p', process->owner.process, consumer_process(self, process));
}

static void log_switch(struct consumer *self, bool is_on)
{
    threads_at_attach = is_on ? self->feed->threads.count : 0;
}

static const struct consumer_ops logger = {
    .record_types = RECORD_BIT(HOOK_LOGGED),
    .size_bytes = sizeof(struct consumer),
    .state_bytes = {.process = sizeof(unsigned), .thread = sizeof(unsigned)},
    .apply = log_record,
    .switch_hooks = log_switch,
    .end_thread = log_thread_end,
    .end_process = log_process_end,
};

static int set_up(void **state __attribute__((unused)))
{
    const struct consumer_ops *consumers[32] = {&logger};

    for (size_t i = 0; all_consumers[i]; i++)
        consumers[i + 1] = all_consumers[i];
    rig = rig_create(consumers);
    a = rig_start(rig, 1, RIG_PID, RIG_PID);
    b = rig_start(rig, 1, RIG_PID, RIG_PID + 1);
    rig_drain(rig);
    ends[0] = '\0';
    return 0;
}

static int tear_down(void **state __attribute__((unused)))
{
    rig_destroy(rig);
    vec_free(&applied);
    return 0;
}

static struct hook_record *put(struct rig_thread *thread, uint64_t timestamp, uint64_t amount)
{
    return rig_put(thread, .type = HOOK_LOGGED, .timestamp = timestamp, .amount = amount);
}

static void allocate(struct rig_thread *thread, uint64_t address, uint64_t time_ms)
{
    rig_put(thread, .type = HOOK_ACQUIRE, .timestamp = rig_at(rig, time_ms), .address = address,
            .amount = BLOCK_BYTES);
}

static void name_file(struct rig_thread *thread, const char *path, uint64_t time_ms)
{
    rig_put_with(
        thread,
        (struct hook_record){
            .type = HOOK_NAME, .kind = NAMING_LINK, .detail = 3, .timestamp = rig_at(rig, time_ms)},
        path, strlen(path) + 1);
}

static void write_file(struct rig_thread *thread, uint64_t size_bytes, uint64_t time_ms)
{
    rig_put(thread, .type = HOOK_IO, .kind = HOOK_IO_WRITE, .detail = 3,
            .timestamp = rig_at(rig, time_ms), .amount = size_bytes);
}

static void announce_exec(struct rig_thread *thread, enum program_kind kind, uint64_t time_ms)
{
    rig_put_with(thread,
                 (struct hook_record){.type = HOOK_PROGRAM,
                                      .kind = (uint8_t)kind,
                                      .detail = true,
                                      .timestamp = rig_at(rig, time_ms)},
                 "next", sizeof "next");
}

static int64_t total(enum metric_id metric)
{
    return rig_sum(rig, metric, .thread = NULL);
}

TEST(records_of_all_threads_come_in_the_order_of_their_timestamps)
{
    enum {
        THREAD_COUNT = 13,
        RECORD_COUNT = 20000
    };
    uint64_t seed = 1;

    for (pid_t i = 2; i < THREAD_COUNT; i++)
        rig_start(rig, 1 + (uint32_t)i % 2, RIG_PID + i % 2 * 100, RIG_PID + 100 + i);
    for (uint64_t i = 0; i < RECORD_COUNT; i++)
        put(&rig->threads[random_below(&seed, THREAD_COUNT)], rig->origin_ns + i, i);
    rig_drain(rig);
    assert_int_equal(applied.count, RECORD_COUNT);
    for (uint64_t i = 0; i < RECORD_COUNT; i++)
        assert_int_equal(applied.items[i], i);
}

TEST(a_block_that_another_thread_frees_is_not_live)
{
    allocate(b, 64, 1);
    rig_put(a, .type = HOOK_RELEASE, .timestamp = rig_at(rig, 2), .address = 64);
    allocate(b, 128, 3);
    rig_tick(rig);
    assert_int_equal(total(METRIC_GROWTH_BYTES), BLOCK_BYTES);
}

TEST(a_record_beyond_the_horizon_waits_for_earlier_ones)
{
    uint64_t soon_ns = clock_now_ns() + 2;

    put(a, soon_ns, 2);
    rig_drain(rig);
    assert_int_equal(applied.count, 0);
    put(b, soon_ns - 1, 1);
    rig_advance_clock(2);
    rig_drain(rig);
    assert_int_equal(applied.count, 2);
    assert_int_equal(applied.items[0], 1);
}

TEST(a_timestamp_far_in_the_future_does_not_hold_up_its_thread)
{
    put(a, clock_now_ns() + 3600 * NS_PER_S, 1);
    put(a, rig_at(rig, 1), 2);
    rig_drain(rig);
    assert_int_equal(applied.count, 2);
}

TEST(a_stack_goes_with_the_records_that_follow_it)
{
    rig_put_stack(a, RIG_CODE + 1);
    allocate(a, 64, 1);
    rig_put_stack(b, RIG_CODE + 2);
    allocate(b, 128, 2);
    rig_tick(rig);
    allocate(a, 192, 3);
    rig_put_stack(a, RIG_CODE + 3);
    allocate(a, 256, 4);
    rig_tick(rig);
    assert_int_equal(rig_sum(rig, METRIC_ALLOC_COUNT, .address = RIG_CODE + 1), 2);
    assert_int_equal(rig_sum(rig, METRIC_ALLOC_COUNT, .address = RIG_CODE + 2), 1);
    assert_int_equal(rig_sum(rig, METRIC_ALLOC_COUNT, .address = RIG_CODE + 3), 1);
}

TEST(each_dropped_event_is_counted_once)
{
    a->slot->dropped = 3;
    rig->pool.header->slotless_events = 10;
    rig_tick(rig);
    b->slot->dropped = 100;
    rig_exit(b);
    rig_tick(rig);
    assert_int_equal(total(METRIC_DROPPED), 113);
}

TEST(after_a_lost_release_no_older_block_of_that_process_is_live)
{
    struct rig_thread *other = rig_start(rig, 2, RIG_PID + 2, RIG_PID + 2);

    allocate(a, 64, 1);
    allocate(other, 64, 1);
    rig_tick(rig);
    allocate(a, 128, 2);
    b->slot->dropped_releases = 1;
    rig_tick(rig);
    assert_int_equal(rig_sum(rig, METRIC_LIVE_COUNT, .thread = a), 0);
    assert_int_equal(rig_sum(rig, METRIC_LIVE_COUNT, .thread = other), 1);
    assert_true(rig_has_notice(rig, "releases were lost"));
    rig_advance_clock(1);
    rig_put(a, .type = HOOK_ACQUIRE, .timestamp = clock_now_ns(), .address = 192);
    rig_tick(rig);
    assert_int_equal(rig_sum(rig, METRIC_LIVE_COUNT, .thread = a), 1);
}

TEST(records_of_unknown_types_are_skipped)
{
    rig_put(a, .type = 0);
    rig_put(a, .type = HOOK_LOGGED + 64);
    rig_put(a, .type = UINT8_MAX);
    put(a, 0, 7);
    rig_drain(rig);
    assert_int_equal(applied.count, 1);
    assert_int_equal(applied.items[0], 7);
}

TEST(a_record_of_a_wrong_size_stays_within_its_chunk)
{
    put(a, 1, 1)->size_bytes = 0;
    put(a, 2, 2)->size_bytes = UINT16_MAX;
    put(a, 3, 3);
    put(b, 4, 4);
    rig_drain(rig);
    assert_int_equal(applied.count, 3);
    assert_memory_equal(applied.items, ((uint64_t[]){1, 2, 4}), 3 * sizeof(uint64_t));
}

TEST(records_with_values_out_of_range_add_nothing)
{
    rig_put(a, .type = HOOK_ACQUIRE, .kind = UINT8_MAX, .timestamp = 1, .amount = BLOCK_BYTES);
    rig_put(a, .type = HOOK_IO, .kind = HOOK_IO_OTHER, .detail = 3);
    rig_put(a, .type = HOOK_LOCK_BEGIN, .detail = 1,
            .amount = (uint64_t)rig->pool.chunk_count * LOCK_ENTRIES_PER_CHUNK);
    rig_put(a, .type = HOOK_WAIT, .detail = 1);
    rig_tick(rig);
    assert_int_equal(total(METRIC_GROWTH_BYTES), 0);
    assert_int_equal(total(METRIC_IO_COUNT), 0);
    assert_int_equal(total(METRIC_LOCK_CONTENDED), 0);
}

/* Sums that were left open would keep ids of a catalog that is gone. */
TEST(io_that_was_not_asked_for_is_summed_in_its_own_tick)
{
    rig->host.setting.flags &= ~(uint64_t)COLLECTED_IO;
    write_file(a, 20, 1);
    rig_tick(rig);
    assert_int_equal(total(METRIC_IO_BYTES), 20);
}

/* Finding threads takes time, and I/O during that time would hide as many unattributed bytes. */
TEST(consumers_hear_of_an_attach_before_its_threads_are_found)
{
    rig_start(rig, 2, RIG_PID + 2, RIG_PID + 2);
    feed_reader_count_attached(rig->feed, SLOT_SEES_HEAP);
    rig_drain(rig);
    assert_int_equal(threads_at_attach, 2);
}

TEST(a_thread_ends_after_its_last_record_and_frees_its_slot)
{
    put(b, 1, 0);
    put(b, 2, 0);
    rig_exit(b);
    rig_drain(rig);
    assert_string_equal(ends, "t1=2");
    assert_ptr_equal(rig_start(rig, 1, RIG_PID, RIG_PID + 2)->slot, b->slot);
}

TEST(a_killed_process_ends_after_its_threads)
{
    put(a, 1, 0);
    put(b, 2, 0);
    put(b, 3, 0);
    rig_kill(a);
    rig_kill(b);
    rig_drain(rig);
    assert_string_equal(ends, "t0=1 t1=2 p1=3");
}

TEST(a_block_outlives_its_thread_and_is_left_behind_by_its_process)
{
    allocate(b, 64, 1);
    rig_exit(b);
    rig_tick(rig);
    assert_int_equal(total(METRIC_GROWTH_BYTES), BLOCK_BYTES);
    rig_exit(a);
    rig_tick(rig);
    assert_int_equal(total(METRIC_GROWTH_BYTES), 0);
    assert_int_equal(rig_sum(rig, METRIC_LEFT_BYTES, .thread = b), BLOCK_BYTES);
}

TEST(threads_beyond_the_first_2000_share_a_row)
{
    for (pid_t i = 2; i < 2010; i++) {
        struct rig_thread *thread = rig_start(rig, 1, RIG_PID, RIG_PID + i);

        allocate(thread, 64 * (uint64_t)i, 1);
        rig_exit(thread);
    }
    rig_tick(rig);
    assert_int_equal(rig_sum(rig, METRIC_ALLOC_COUNT, .thread = &rig->threads[1999]), 1);
    assert_int_equal(rig_sum(rig, METRIC_ALLOC_COUNT, .thread = &rig->threads[2000]), 0);
    assert_int_equal(total(METRIC_ALLOC_COUNT), 2008);
}

TEST(a_child_has_the_descriptors_that_its_parent_had_at_the_fork)
{
    name_file(a, "/before", 1);
    rig_put(a, .type = HOOK_FORK, .timestamp = rig_at(rig, 2), .amount = 77);
    name_file(a, "/after", 3);
    rig_put(a, .type = HOOK_FORK, .timestamp = rig_at(rig, 4), .amount = 78);
    rig_tick(rig);

    struct rig_thread *younger = rig_start(rig, 2, RIG_PID + 2, RIG_PID + 2);
    struct rig_thread *older = rig_start(rig, 3, RIG_PID + 3, RIG_PID + 3);

    rig_put(younger, .type = HOOK_FORKED, .timestamp = rig_at(rig, 5), .amount = 78);
    write_file(younger, 20, 6);
    rig_put(older, .type = HOOK_FORKED, .timestamp = rig_at(rig, 7), .amount = 77);
    write_file(older, 1, 8);
    rig_tick(rig);
    assert_int_equal(rig_sum(rig, METRIC_IO_BYTES, .object = "/before"), 1);
    assert_int_equal(rig_sum(rig, METRIC_IO_BYTES, .object = "/after"), 20);
}

TEST(a_child_frees_only_its_own_copy_of_a_block)
{
    allocate(a, 64, 1);
    rig_put(rig_start(rig, 2, RIG_PID + 2, RIG_PID + 2), .type = HOOK_RELEASE,
            .timestamp = rig_at(rig, 2), .address = 64);
    rig_tick(rig);
    assert_int_equal(total(METRIC_GROWTH_BYTES), BLOCK_BYTES);
}

TEST(a_closed_descriptor_reaches_both_the_heap_and_io)
{
    name_file(a, "/file", 1);
    rig_put(a, .type = HOOK_ACQUIRE, .kind = ACQUIRED_DESCRIPTOR, .timestamp = rig_at(rig, 1),
            .address = 3);
    write_file(a, 1, 2);
    rig_put(b, .type = HOOK_RELEASE, .kind = ACQUIRED_DESCRIPTOR, .timestamp = rig_at(rig, 3),
            .address = 3, .amount = 1);
    write_file(a, 20, 4);
    rig_tick(rig);
    assert_int_equal(total(METRIC_OPEN_FDS), 0);
    assert_int_equal(rig_sum(rig, METRIC_IO_BYTES, .object = "/file"), 1);
}

TEST(an_exec_ends_the_old_program_and_leaves_no_leak)
{
    allocate(a, 64, 1);
    put(b, rig_at(rig, 2), 0);
    announce_exec(a, PROGRAM_NATIVE, 3);
    allocate(rig_start(rig, 2, RIG_PID, RIG_PID), 128, 4);
    rig_tick(rig);
    assert_string_equal(ends, "t1=1 t0=0 p1=1");
    assert_int_equal(total(METRIC_GROWTH_BYTES), BLOCK_BYTES);
    assert_int_equal(total(METRIC_LEFT_BYTES), 0);
    assert_false(rig_has_notice(rig, "can't be seen"));
}

TEST(an_exec_of_a_program_without_hooks_is_reported_and_ends_the_blocks)
{
    allocate(a, 64, 1);
    announce_exec(a, PROGRAM_STATIC, 2);
    rig_tick(rig);
    rig_tick(rig);
    assert_int_equal(total(METRIC_GROWTH_BYTES), 0);
    assert_true(rig_has_notice(rig, "a heap can't be seen: next is linked statically"));
}

TEST(an_exec_that_fails_changes_nothing)
{
    allocate(a, 64, 1);
    announce_exec(a, PROGRAM_STATIC, 2);
    rig_tick(rig);
    announce_exec(a, PROGRAM_MISSING, 3);
    rig_tick(rig);
    rig_tick(rig);
    assert_int_equal(total(METRIC_GROWTH_BYTES), BLOCK_BYTES);
    assert_false(rig_has_notice(rig, "can't be seen"));
}

#define RIGGED(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int run_hook_feed_tests(void)
{
    const struct CMUnitTest tests[] = {
        RIGGED(records_of_all_threads_come_in_the_order_of_their_timestamps),
        RIGGED(a_block_that_another_thread_frees_is_not_live),
        RIGGED(a_record_beyond_the_horizon_waits_for_earlier_ones),
        RIGGED(a_timestamp_far_in_the_future_does_not_hold_up_its_thread),
        RIGGED(a_stack_goes_with_the_records_that_follow_it),
        RIGGED(each_dropped_event_is_counted_once),
        RIGGED(after_a_lost_release_no_older_block_of_that_process_is_live),
        RIGGED(records_of_unknown_types_are_skipped),
        RIGGED(a_record_of_a_wrong_size_stays_within_its_chunk),
        RIGGED(records_with_values_out_of_range_add_nothing),
        RIGGED(io_that_was_not_asked_for_is_summed_in_its_own_tick),
        RIGGED(consumers_hear_of_an_attach_before_its_threads_are_found),
        RIGGED(a_thread_ends_after_its_last_record_and_frees_its_slot),
        RIGGED(a_killed_process_ends_after_its_threads),
        RIGGED(a_block_outlives_its_thread_and_is_left_behind_by_its_process),
        RIGGED(threads_beyond_the_first_2000_share_a_row),
        RIGGED(a_child_has_the_descriptors_that_its_parent_had_at_the_fork),
        RIGGED(a_child_frees_only_its_own_copy_of_a_block),
        RIGGED(a_closed_descriptor_reaches_both_the_heap_and_io),
        RIGGED(an_exec_ends_the_old_program_and_leaves_no_leak),
        RIGGED(an_exec_of_a_program_without_hooks_is_reported_and_ends_the_blocks),
        RIGGED(an_exec_that_fails_changes_nothing),
    };

    return cmocka_run_group_tests_name("hook feed", tests, NULL, NULL);
}
