/* Who is blamed for the waiting at a lock, and what counts as a deadlock. Times are in ms. */
#include "../unit.h"

#include <pthread.h>
#include <unistd.h>

#include "abi/lock_entry.h"
#include "collect/consumers.h"
#include "feed_rig.h"

enum {
    THREAD_COUNT = 5,
    LOCK_COUNT = 3, /* their serials start at 1 */
    WAITED = HOLD_IS_WAITED_FOR,
};

#define MS(count) ((int64_t)NS_PER_MS * (count))

static struct feed_rig *rig;
static struct rig_thread *a, *b, *c, *d;
static uint32_t entry_chunk;

static struct lock_entry *entry_of(uint32_t lock)
{
    return (struct lock_entry *)(void *)&rig->pool.chunks[entry_chunk] + lock;
}

static void begin_lock(struct rig_thread *thread, uint32_t lock, uint64_t address)
{
    entry_of(lock)->serial = lock;
    rig_put(thread, .type = HOOK_LOCK_BEGIN, .kind = 16 * ORIGIN_INIT, .detail = lock,
            .address = address, .amount = entry_chunk * LOCK_ENTRIES_PER_CHUNK + lock);
}

static int set_up(void **state __attribute__((unused)))
{
    rig = rig_create(all_consumers);
    for (pid_t i = 0; i < THREAD_COUNT; i++)
        rig_start(rig, 1, RIG_PID, RIG_PID + i);
    a = &rig->threads[0];
    b = &rig->threads[1];
    c = &rig->threads[2];
    d = &rig->threads[3];
    entry_chunk = rig_take_chunk(rig);
    for (uint32_t lock = 1; lock <= LOCK_COUNT; lock++)
        begin_lock(a, lock, lock);
    rig_drain(rig);
    return 0;
}

static int tear_down(void **state __attribute__((unused)))
{
    rig_destroy(rig);
    return 0;
}

static struct hook_record *wait_for(struct rig_thread *thread, uint32_t lock, uint64_t time_ms)
{
    return rig_put(thread, .type = HOOK_WAIT, .detail = lock, .timestamp = rig_at(rig, time_ms));
}

static void wake(struct rig_thread *thread, uint64_t time_ms)
{
    rig_put(thread, .type = HOOK_WAIT_END, .timestamp = rig_at(rig, time_ms));
}

/* These two are for lock 1. */
static void end_hold(struct rig_thread *thread, uint8_t flags, uint64_t from_ms, uint64_t to_ms)
{
    uint64_t length_ns = (to_ms - from_ms) * NS_PER_MS;

    rig_put(thread, .type = HOOK_HOLD, .kind = flags, .detail = 1, .timestamp = rig_at(rig, to_ms),
            .address = length_ns, .amount = length_ns);
}

static void name_holder(struct rig_thread *thread, uint64_t time_ms)
{
    rig_put(thread, .type = HOOK_HOLDER, .detail = 1, .timestamp = rig_at(rig, time_ms));
}

static void hold(struct rig_thread *thread, uint8_t flags, uint64_t from_ms, uint64_t to_ms)
{
    end_hold(thread, flags, from_ms, to_ms);
    name_holder(thread, to_ms);
}

static void own(const struct rig_thread *thread, uint32_t lock, uint64_t since_ns)
{
    *entry_of(lock) = (struct lock_entry){.serial = lock,
                                          .acquired = 1,
                                          .depth = 1,
                                          .since = since_ns,
                                          .owner = thread->slot->ticket};
}

static void end_process(void)
{
    for (size_t i = 0; i < THREAD_COUNT; i++)
        rig_exit(&rig->threads[i]);
    rig_tick(rig);
}

static int64_t sum(enum metric_id metric, const struct rig_thread *thread)
{
    return rig_sum(rig, metric, .thread = thread);
}

TEST(a_holder_is_blamed_for_the_wait_and_the_waking)
{
    wait_for(b, 1, 10);
    rig_put_stack(a, RIG_CODE + 1);
    hold(a, WAITED, 0, 50);
    wake(b, 53);
    rig_tick(rig);
    assert_int_equal(sum(METRIC_LOCK_WAIT, b), MS(43));
    assert_int_equal(rig_sum(rig, METRIC_LOCK_BLAME, .thread = a, .address = RIG_CODE + 1), MS(43));
    assert_int_equal(sum(METRIC_LOCK_HOLD, a), MS(50));
    assert_int_equal(sum(METRIC_LOCK_CONTENDED, b), 1);
}

TEST(each_holder_is_blamed_for_all_who_waited_in_its_turn)
{
    wait_for(b, 1, 10);
    wait_for(c, 1, 20);
    wait_for(d, 1, 30);
    hold(a, WAITED, 0, 100);
    wake(b, 101);
    hold(b, WAITED, 101, 150);
    wake(c, 152);
    hold(c, WAITED, 152, 160);
    wake(d, 163);
    rig_tick(rig);
    assert_int_equal(sum(METRIC_LOCK_BLAME, a), MS(91 + 81 + 71));
    assert_int_equal(sum(METRIC_LOCK_BLAME, b), 2 * MS(51));
    assert_int_equal(sum(METRIC_LOCK_BLAME, c), MS(11));
    assert_int_equal(sum(METRIC_LOCK_BLAME, d), 0);
}

TEST(waiting_at_another_lock_is_not_blamed_on_the_holder)
{
    wait_for(b, 1, 10);
    wait_for(c, 2, 10);
    hold(a, WAITED, 0, 30);
    wake(b, 31);
    wake(c, 40);
    rig_tick(rig);
    assert_int_equal(sum(METRIC_LOCK_BLAME, a), MS(21));
}

TEST(a_reader_is_blamed_only_for_the_waiting_during_its_own_hold)
{
    wait_for(c, 1, 10);
    wait_for(d, 1, 10);
    hold(b, WAITED | HOLD_IS_SHARED, 60, 65);
    hold(a, WAITED | HOLD_IS_SHARED, 0, 100);
    wake(c, 101);
    wake(d, 101);
    rig_tick(rig);
    assert_int_equal(sum(METRIC_LOCK_BLAME, b), 2 * MS(5));
    assert_int_equal(sum(METRIC_LOCK_BLAME, a), 2 * MS(91 - 5));
}

TEST(a_holders_stack_may_come_after_the_waiter_has_woken)
{
    wait_for(b, 1, 10);
    end_hold(a, WAITED, 0, 50);
    wake(b, 55);
    rig_tick(rig);
    rig_put_stack(a, RIG_CODE + 2);
    name_holder(a, 60);
    rig_tick(rig);
    assert_int_equal(rig_sum(rig, METRIC_LOCK_BLAME, .address = RIG_CODE + 2), MS(45));
}

TEST(the_waking_after_a_release_is_not_blamed_on_the_holder_before)
{
    wait_for(b, 1, 5);
    hold(a, WAITED, 0, 20);
    wake(b, 21);
    wait_for(c, 1, 25);
    end_hold(b, WAITED, 21, 50);
    wake(c, 55);
    name_holder(b, 60);
    rig_tick(rig);
    assert_int_equal(sum(METRIC_LOCK_BLAME, a), MS(16));
    assert_int_equal(sum(METRIC_LOCK_BLAME, b), MS(30));
}

TEST(a_late_start_of_a_wait_counts_from_its_timestamp)
{
    wait_for(b, 1, 30);
    rig_drain(rig);
    wait_for(c, 1, 10);
    hold(a, WAITED, 0, 50);
    wake(b, 51);
    wake(c, 51);
    rig_tick(rig);
    assert_int_equal(sum(METRIC_LOCK_BLAME, a), MS(21 + 41));
}

TEST(a_late_end_of_a_wait_counts_up_to_its_timestamp)
{
    wait_for(b, 1, 10);
    wait_for(c, 1, 40);
    rig_drain(rig);
    wake(b, 25);
    hold(a, WAITED, 0, 50);
    wake(c, 51);
    rig_tick(rig);
    assert_int_equal(sum(METRIC_LOCK_BLAME, a), MS(15 + 11));
}

/* The hooks report a wait on a condition variable as a release, and the return as a new hold. */
TEST(a_thread_in_a_condition_wait_is_not_blamed_for_the_holds_of_others)
{
    wait_for(b, 1, 5);
    rig_put_stack(a, RIG_CODE + 1);
    hold(a, WAITED, 0, 20);
    wake(b, 21);
    wait_for(c, 1, 30);
    hold(b, WAITED, 21, 90);
    wake(c, 92);
    rig_put_stack(a, RIG_CODE + 2);
    hold(a, 0, 200, 210);
    rig_tick(rig);
    assert_int_equal(sum(METRIC_LOCK_BLAME, a), MS(16));
    assert_int_equal(sum(METRIC_LOCK_BLAME, b), MS(62));
    assert_int_equal(rig_sum(rig, METRIC_LOCK_HOLD, .address = RIG_CODE + 1), MS(20));
    assert_int_equal(rig_sum(rig, METRIC_LOCK_HOLD, .address = RIG_CODE + 2), MS(10));
}

TEST(a_holder_that_exits_before_its_stack_is_blamed_without_one)
{
    wait_for(b, 1, 10);
    end_hold(a, WAITED, 0, 50);
    rig_exit(a);
    wake(b, 52);
    rig_tick(rig);
    assert_int_equal(rig_sum(rig, METRIC_LOCK_BLAME, .thread = a, .marker = MARKER_UNKNOWN),
                     MS(42));
}

TEST(a_lock_whose_holder_exited_is_blamed_as_still_held_at_the_end)
{
    own(a, 1, rig_at(rig, 0));
    rig_exit(a);
    wait_for(b, 1, 10)->kind = true;
    wake(b, 40);
    rig_tick(rig);
    assert_int_equal(sum(METRIC_LOCK_BLAME, NULL), 0);
    end_process();
    assert_int_equal(rig_sum(rig, METRIC_LOCK_BLAME, .marker = "[still held]"), MS(30));
}

TEST(a_wait_that_no_release_explains_is_not_blamed_on_an_earlier_holder)
{
    hold(a, WAITED, 0, 5);
    wait_for(b, 1, 10);
    wake(b, 40);
    rig_tick(rig);
    assert_int_equal(rig_sum(rig, METRIC_LOCK_BLAME, .marker = MARKER_UNKNOWN), MS(30));
}

TEST(a_wait_is_counted_while_it_lasts)
{
    wait_for(b, 1, 10);
    rig_tick(rig);
    assert_int_equal(sum(METRIC_LOCK_WAIT, b), MS(990));
    rig_advance_clock(MS(100));
    rig_tick(rig);
    assert_int_equal(sum(METRIC_LOCK_WAIT, b), MS(1090));
}

TEST(io_within_a_hold_that_was_waited_for_is_charged_to_the_lock)
{
    rig_put(a, .type = HOOK_LOCK_USE, .detail = 1);
    for (uint64_t end_ms = 15; end_ms <= 45; end_ms += 30)
        rig_put(a, .type = HOOK_IO, .kind = HOOK_IO_SYNC, .detail = 3,
                .timestamp = rig_at(rig, end_ms), .address = MS(7) << HOOK_IO_CACHE_BITS);
    hold(a, WAITED, 20, 50);
    rig_tick(rig);
    assert_int_equal(sum(METRIC_LOCK_IO, a), MS(7));
}

/* Waits, wakes and releases in any order, and across ticks. Returns the waiting. */
static int64_t run_at_random(uint64_t *seed, size_t step_count)
{
    uint64_t start_ns[THREAD_COUNT] = {0};
    int64_t waited_ns = 0;

    for (size_t step = 0; step < step_count + THREAD_COUNT; step++) {
        size_t index = step < step_count ? random_below(seed, THREAD_COUNT) : step - step_count;
        struct rig_thread *thread = &rig->threads[index];
        uint32_t lock = 1 + random_below(seed, LOCK_COUNT);

        rig_advance_clock(1 + random_below(seed, 1000));

        uint64_t now_ns = clock_now_ns();

        if (start_ns[index]) {
            rig_put(thread, .type = HOOK_WAIT_END, .timestamp = now_ns);
            waited_ns += (int64_t)(now_ns - start_ns[index]);
            start_ns[index] = 0;
        } else if (step < step_count && random_below(seed, 2)) {
            rig_put(thread, .type = HOOK_WAIT, .detail = lock,
                    .timestamp = start_ns[index] = now_ns);
        } else {
            rig_put(thread, .type = HOOK_HOLD, .kind = (uint8_t)random_below(seed, 4),
                    .detail = lock, .timestamp = now_ns, .address = random_below(seed, 500));
            if (random_below(seed, 4))
                rig_put(thread, .type = HOOK_HOLDER, .detail = lock, .timestamp = now_ns);
        }
        entry_of(lock)->depth = (uint16_t)random_below(seed, 2);
        if (!random_below(seed, 40))
            rig_tick(rig);
    }
    end_process();
    return waited_ns;
}

static void blame_adds_up_to_the_waiting(void **state)
{
    for (uint64_t round = 0; round < 40; round++) {
        uint64_t seed = round << 32;
        int64_t waited_ns = run_at_random(&seed, 300);

        assert_int_equal(sum(METRIC_LOCK_WAIT, NULL), waited_ns);
        assert_int_equal(sum(METRIC_LOCK_BLAME, NULL), waited_ns);
        tear_down(state);
        set_up(state);
    }
}

/* Each of the first threads owns a lock, and waits for the next one's. Returns the last wait. */
static struct hook_record *wait_in_a_cycle(uint32_t count)
{
    struct hook_record *record = NULL;

    for (uint32_t i = 0; i < count; i++) {
        own(&rig->threads[i], 1 + i, rig_at(rig, 0));
        record = wait_for(&rig->threads[i], 1 + (i + 1) % count, 10);
    }
    return record;
}

TEST(a_cycle_is_a_deadlock_for_its_threads_alone)
{
    wait_in_a_cycle(3);
    wait_for(d, 1, 10);
    rig_tick(rig);
    for (size_t i = 0; i < 3; i++)
        assert_int_equal(sum(METRIC_LOCK_DEADLOCK, &rig->threads[i]), TICK_NS / NS_PER_MS);
    assert_int_equal(sum(METRIC_LOCK_DEADLOCK, d), 0);
}

static void assert_no_deadlock(void)
{
    rig_tick(rig);
    assert_int_equal(sum(METRIC_LOCK_DEADLOCK, NULL), 0);
}

TEST(a_chain_that_ends_at_a_running_thread_is_no_deadlock)
{
    wait_in_a_cycle(3);
    wake(c, 20);
    assert_no_deadlock();
}

TEST(a_cycle_with_a_time_limit_is_no_deadlock)
{
    wait_in_a_cycle(2)->kind = true;
    assert_no_deadlock();
}

TEST(a_cycle_is_no_deadlock_until_it_has_lasted_200_ms)
{
    wait_in_a_cycle(2)->timestamp = clock_now_ns();
    rig_advance_clock(MS(200) - 1);
    rig_tick(rig);
    assert_int_equal(sum(METRIC_LOCK_DEADLOCK, NULL), 0);
    rig_advance_clock(1);
    rig_tick(rig);
    assert_int_not_equal(sum(METRIC_LOCK_DEADLOCK, a), 0);
}

TEST(a_waiter_that_got_its_lock_after_the_horizon_is_no_deadlock)
{
    wait_for(a, 1, 10);
    own(a, 1, clock_now_ns() + 1000 * NS_PER_S);
    assert_no_deadlock();
}

TEST(a_cycle_through_a_reader_is_no_deadlock)
{
    wait_in_a_cycle(2);
    entry_of(1)->depth = 0;
    assert_no_deadlock();
}

TEST(a_cycle_through_a_holder_that_exited_is_no_deadlock)
{
    wait_in_a_cycle(2);
    rig_exit(b);
    assert_no_deadlock();
}

/* The test's own thread plays the owner, so that the feed can read the mutex. */
TEST(a_mutex_that_was_unlocked_past_the_hooks_ends_a_deadlock)
{
    pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    struct rig_thread *self = rig_start(rig, 2, getpid(), getpid());
    uint32_t lock = LOCK_COUNT + 1;

    begin_lock(self, lock, (uintptr_t)&mutex);
    own(self, lock, rig_at(rig, 0));
    wait_for(self, lock, 10);
    pthread_mutex_lock(&mutex);
    rig_tick(rig);
    pthread_mutex_unlock(&mutex);
    assert_int_equal(sum(METRIC_LOCK_DEADLOCK, self), TICK_NS / NS_PER_MS);
    rig_tick(rig);
    assert_int_equal(sum(METRIC_LOCK_DEADLOCK, self), TICK_NS / NS_PER_MS);
}

#define RIGGED(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int run_lock_blame_tests(void)
{
    const struct CMUnitTest tests[] = {
        RIGGED(a_holder_is_blamed_for_the_wait_and_the_waking),
        RIGGED(each_holder_is_blamed_for_all_who_waited_in_its_turn),
        RIGGED(waiting_at_another_lock_is_not_blamed_on_the_holder),
        RIGGED(a_reader_is_blamed_only_for_the_waiting_during_its_own_hold),
        RIGGED(a_holders_stack_may_come_after_the_waiter_has_woken),
        RIGGED(the_waking_after_a_release_is_not_blamed_on_the_holder_before),
        RIGGED(a_late_start_of_a_wait_counts_from_its_timestamp),
        RIGGED(a_late_end_of_a_wait_counts_up_to_its_timestamp),
        RIGGED(a_thread_in_a_condition_wait_is_not_blamed_for_the_holds_of_others),
        RIGGED(a_holder_that_exits_before_its_stack_is_blamed_without_one),
        RIGGED(a_lock_whose_holder_exited_is_blamed_as_still_held_at_the_end),
        RIGGED(a_wait_that_no_release_explains_is_not_blamed_on_an_earlier_holder),
        RIGGED(a_wait_is_counted_while_it_lasts),
        RIGGED(io_within_a_hold_that_was_waited_for_is_charged_to_the_lock),
        RIGGED(blame_adds_up_to_the_waiting),
        RIGGED(a_cycle_is_a_deadlock_for_its_threads_alone),
        RIGGED(a_chain_that_ends_at_a_running_thread_is_no_deadlock),
        RIGGED(a_cycle_with_a_time_limit_is_no_deadlock),
        RIGGED(a_cycle_is_no_deadlock_until_it_has_lasted_200_ms),
        RIGGED(a_waiter_that_got_its_lock_after_the_horizon_is_no_deadlock),
        RIGGED(a_cycle_through_a_reader_is_no_deadlock),
        RIGGED(a_cycle_through_a_holder_that_exited_is_no_deadlock),
        RIGGED(a_mutex_that_was_unlocked_past_the_hooks_ends_a_deadlock),
    };

    return cmocka_run_group_tests_name("lock blame", tests, NULL, NULL);
}
