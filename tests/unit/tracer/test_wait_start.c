#include "../unit.h"

#include <pthread.h>
#include <unistd.h>

#include "base/clock.h"
#include "tracer/restart/wait_start.h"

#define LENGTH_NS NS_PER_S
#define NOTED_START_NS UINT64_C(12345)

static int orders[2];
static int answers[2];

/* Blocks once for each order. */
static void *obey(void *unused)
{
    pid_t tid = gettid();
    char order;

    while (write(answers[1], &tid, sizeof tid) == sizeof tid && read(orders[0], &order, 1) == 1)
        continue;
    return unused;
}

static pid_t await_block(void)
{
    struct blocked_call call;
    pid_t tid = 0;

    assert_int_equal(read(answers[0], &tid, sizeof tid), sizeof tid);
    while (procfs_read_call(getpid(), tid, &call) != CALL_BLOCKED ||
           call.arguments[0] != (uint64_t)orders[0])
        usleep(1000);
    return tid;
}

static void block_again(void)
{
    assert_int_equal(write(orders[1], "", 1), 1);
    await_block();
}

TEST(a_restart_is_remembered_for_the_next_wait_alone)
{
    static struct wait_starts starts;
    pthread_t thread;

    assert_int_equal(pipe(orders), 0);
    assert_int_equal(pipe(answers), 0);
    assert_int_equal(pthread_create(&thread, NULL, obey, NULL), 0);

    pid_t tid = await_block();

    wait_start_note_restart(&starts, tid, NOTED_START_NS, LENGTH_NS);
    block_again();
    assert_int_equal(wait_start_find(&starts, getpid(), tid, LENGTH_NS), NOTED_START_NS);
    assert_int_not_equal(wait_start_find(&starts, getpid(), tid, 2 * LENGTH_NS), NOTED_START_NS);
    block_again();
    assert_int_not_equal(wait_start_find(&starts, getpid(), tid, LENGTH_NS), NOTED_START_NS);
    close(orders[1]);
    assert_int_equal(pthread_join(thread, NULL), 0);
}

static double watch_for(struct sched_clock_watch *watch, uint64_t from_ms, uint64_t length_ms,
                        uint64_t missed_ms, uint64_t stolen_ticks)
{
    sched_clock_note(watch, 1, (struct sched_clock_reading){0, from_ms * NS_PER_MS, {980, 20}});
    sched_clock_note(watch, 1,
                     (struct sched_clock_reading){(length_ms - missed_ms) * NS_PER_MS,
                                                  (from_ms + length_ms) * NS_PER_MS,
                                                  {1000, 20 + stolen_ticks}});
    return sched_clock_missed_share(watch);
}

TEST(a_clock_is_trusted_as_far_as_it_has_lately_kept_time)
{
    struct sched_clock_watch watch = {0};

    assert_near(watch_for(&watch, 1000, 5, 0, 0), 0.5, 0.001);
    assert_near(watch_for(&watch, 10000, 100, 0, 0), 0.02, 0.001);
    assert_near(watch_for(&watch, 20000, 100, 30, 0), 0.3, 0.001);
    assert_near(watch_for(&watch, 30000, 100, 0, 5), 0.25, 0.001);
}

int run_wait_start_tests(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_restart_is_remembered_for_the_next_wait_alone),
        cmocka_unit_test(a_clock_is_trusted_as_far_as_it_has_lately_kept_time)};

    return cmocka_run_group_tests_name("wait start", tests, NULL, NULL);
}
