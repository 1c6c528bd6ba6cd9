#include "../unit.h"

#include <math.h>

#include "base/hash.h"
#include "sampler/estimates/blocking_calls.h"

enum {
    RUNS = 20000,
    RUNS_PER_TICK = 200,
    CPUS = 3,
    SEEDS = 20,
    PERIOD_NS = 1900000,
    USER_NS = 300000,      /* on average */
    BRIEF_USER_NS = 32000, /* which fills a phase */
    DRIFT_NS = 3000,
    OVERLAP_NS = 5000,
    COSTLY_OVERLAP_NS = 25000,
};

struct simulation {
    struct blocking_calls calls;
    uint64_t left_ns[CPUS];
    uint64_t call_ns;   /* at the end of each run */
    uint64_t spread_ns; /* of the time in user mode */
    uint64_t other_ns;  /* in the kernel, in the middle of each */
    uint64_t overlap_ns;
    uint64_t stolen_ns; /* in the first run */
    double light_ns;    /* of the estimate, what waits for no disk could explain */
};

static uint64_t simulate_run(struct simulation *simulation, int cpu, uint64_t user_ns)
{
    uint64_t call_from_ns = user_ns + simulation->other_ns;
    uint64_t run_ns = call_from_ns + simulation->call_ns;
    uint64_t at_ns = simulation->left_ns[cpu];

    for (; at_ns < run_ns + DRIFT_NS; at_ns += PERIOD_NS) {
        if (at_ns < call_from_ns && at_ns - user_ns / 3 >= simulation->other_ns)
            blocking_calls_note_sample(&simulation->calls, cpu, at_ns, PERIOD_NS);
    }
    simulation->left_ns[cpu] = at_ns - run_ns - DRIFT_NS;
    blocking_calls_note_wait(&simulation->calls, cpu, run_ns);
    return run_ns + simulation->overlap_ns;
}

static double estimate_calls_ns(struct simulation *simulation, uint64_t seed)
{
    uint64_t counted_ns = 0;
    double sum_ns = 0;

    if (simulation->stolen_ns)
        simulate_run(simulation, 0, simulation->stolen_ns);
    for (uint64_t i = 1; i <= RUNS; i++) {
        uint64_t random = hash_mix(seed, i);

        counted_ns += simulate_run(simulation, (int)(random % CPUS),
                                   USER_NS - simulation->spread_ns / 2 +
                                       random / CPUS % (simulation->spread_ns + 1));
        if (i % RUNS_PER_TICK)
            continue;
        blocking_calls_note_run_time(&simulation->calls, counted_ns);

        struct call_time time = blocking_calls_take(&simulation->calls, counted_ns);

        sum_ns += time.all_ns;
        simulation->light_ns += time.other_ns;
        counted_ns = 0;
    }
    blocking_calls_free(&simulation->calls);
    return sum_ns;
}

static double error_ns(uint64_t spread_ns, uint64_t seed)
{
    struct simulation simulation = {
        .call_ns = 50000, .spread_ns = spread_ns, .overlap_ns = OVERLAP_NS};

    return estimate_calls_ns(&simulation, seed) -
           (double)RUNS * (double)(simulation.call_ns + OVERLAP_NS);
}

/* The bound is half the standard error of plain samples. */
TEST(calls_get_the_beats_that_they_hid)
{
    double sum_ns = 0;

    for (uint64_t seed = 1; seed <= SEEDS; seed++)
        sum_ns += error_ns(USER_NS / 2, seed);
    assert_near(sum_ns / SEEDS, 0, 20e6);
}

TEST(runs_of_like_lengths_leave_little_to_chance)
{
    double sum_ns = 0;

    for (uint64_t seed = 1; seed <= SEEDS; seed++)
        sum_ns += fabs(error_ns(USER_NS / 30, seed));
    assert_near(sum_ns / SEEDS, 0, 20e6);
}

TEST(any_wait_gets_all_of_a_costly_switch)
{
    struct simulation simulation = {.spread_ns = USER_NS / 2, .overlap_ns = COSTLY_OVERLAP_NS};

    estimate_calls_ns(&simulation, 1);
    assert_near(simulation.light_ns, (double)RUNS * COSTLY_OVERLAP_NS, 20e6);
}

TEST(stolen_time_hides_the_cost_of_few_switches)
{
    struct simulation simulation = {
        .spread_ns = USER_NS / 2, .overlap_ns = COSTLY_OVERLAP_NS, .stolen_ns = 300000000};

    assert_near(estimate_calls_ns(&simulation, 1), (double)RUNS * COSTLY_OVERLAP_NS, 50e6);
}

/* Here as much is stolen in each run as its switch adds to the scheduler's total. */
TEST(steadily_stolen_time_leaves_switches_what_the_timers_show)
{
    struct simulation simulation = {.spread_ns = USER_NS / 2};

    assert_near(estimate_calls_ns(&simulation, 1), (double)RUNS * DRIFT_NS, 20e6);
}

TEST(tails_are_a_small_part_and_are_taken_once)
{
    struct simulation simulation = {.call_ns = 50000};

    for (int i = 0; i < RUNS_PER_TICK; i++)
        simulate_run(&simulation, 0, USER_NS);

    double found_ns = blocking_calls_take(&simulation.calls, UINT32_MAX).all_ns;
    double tails_ns = blocking_calls_take_tails(&simulation.calls, UINT32_MAX).all_ns;

    assert_true(tails_ns > 0);
    assert_true(tails_ns <= found_ns / 6);
    assert_near(blocking_calls_take_tails(&simulation.calls, UINT32_MAX).all_ns, 0, 1);
    blocking_calls_free(&simulation.calls);
}

TEST(what_a_limit_holds_back_is_taken_once)
{
    struct simulation simulation = {.call_ns = 50000, .spread_ns = USER_NS / 2};
    struct simulation twin = simulation;

    for (int i = 0; i < RUNS_PER_TICK; i++) {
        simulate_run(&simulation, 0, USER_NS);
        simulate_run(&twin, 0, USER_NS);
    }

    double all_ns = blocking_calls_take(&twin.calls, UINT32_MAX).all_ns;

    assert_true(all_ns > 3000);
    assert_int_equal(blocking_calls_take_unpaid(&twin.calls, INT32_MAX), 0);
    blocking_calls_take(&simulation.calls, 1000);
    assert_int_equal(blocking_calls_take_unpaid(&simulation.calls, 2000), 2000);
    assert_near((double)blocking_calls_take_unpaid(&simulation.calls, INT32_MAX), all_ns - 3000, 1);
    assert_int_equal(blocking_calls_take_unpaid(&simulation.calls, INT32_MAX), 0);
    blocking_calls_free(&simulation.calls);
    blocking_calls_free(&twin.calls);
}

TEST(kernel_time_far_from_waits_is_left_alone)
{
    struct simulation simulation = {
        .spread_ns = USER_NS / 2, .other_ns = 100000, .overlap_ns = OVERLAP_NS};

    assert_true(estimate_calls_ns(&simulation, 1) < (double)RUNS * OVERLAP_NS);
}

/* The timer's next beat is that far into a new run. */
static struct blocking_calls start_run(enum sample_cover cover, uint64_t beat_ns)
{
    struct blocking_calls calls = {.cover = cover};

    blocking_calls_note_sample(&calls, 0, USER_NS, PERIOD_NS);
    blocking_calls_note_wait(&calls, 0, USER_NS + PERIOD_NS - beat_ns);
    return calls;
}

static uint64_t skipped_ns(enum sample_cover cover, uint64_t late_ns)
{
    struct blocking_calls calls = start_run(cover, USER_NS);
    uint64_t time_ns =
        blocking_calls_note_sample(&calls, 0, USER_NS + late_ns, PERIOD_NS).skipped_ns;

    blocking_calls_free(&calls);
    return time_ns;
}

TEST(a_late_sample_stands_for_the_beats_that_it_skipped)
{
    assert_int_equal(skipped_ns(COVERS_KERNEL, PERIOD_NS / 2), 0);
    assert_int_equal(skipped_ns(COVERS_KERNEL, UINT64_C(3) * PERIOD_NS), 3 * PERIOD_NS);
    assert_int_equal(skipped_ns(COVERS_USER, 7 * PERIOD_NS / 2), 3 * PERIOD_NS);
}

TEST(a_sample_on_the_beat_after_a_long_call_is_not_late)
{
    assert_int_equal(skipped_ns(COVERS_USER, 3 * PERIOD_NS - DRIFT_NS), 0);
    assert_int_equal(skipped_ns(COVERS_USER, 3 * PERIOD_NS + DRIFT_NS), 0);
}

/* Every tenth run has time stolen as it starts, and the others spend that phase in other code. */
TEST(time_that_is_stolen_early_in_a_run_stays_there)
{
    struct blocking_calls calls = {.cover = COVERS_KERNEL};
    uint64_t beat_ns = 0;
    double all_stolen_ns = 0;
    double found_ns = 0;

    for (uint64_t i = 1; i <= RUNS; i++) {
        uint64_t stolen_ns = hash_mix(1, i) % 10 ? 0 : 3 * USER_NS;
        uint64_t run_ns = stolen_ns + USER_NS + hash_mix(2, i) % (USER_NS / 10);

        for (; beat_ns < run_ns; beat_ns += PERIOD_NS) {
            struct timed_sample sample =
                blocking_calls_note_sample(&calls, 0, MAX(beat_ns, stolen_ns), PERIOD_NS);

            found_ns += beat_ns < stolen_ns ? (double)sample.weight_ns : 0;
        }
        beat_ns -= run_ns;
        all_stolen_ns += (double)stolen_ns;
        blocking_calls_note_wait(&calls, 0, run_ns);
    }
    assert_near(found_ns, all_stolen_ns, all_stolen_ns / 20);
    blocking_calls_free(&calls);
}

/* Returns the samples' weight in user mode, as a share of the truth. Runs take turns between that
 * and a brief stay in the kernel, which ends in a wait. */
static double share_found_in_user_mode(bool is_preempted)
{
    struct blocking_calls calls = {.cover = COVERS_KERNEL};
    uint64_t beat_ns = 0;
    uint64_t from_ns = 0;
    double user_ns = 0;
    double found_ns = 0;

    for (uint64_t i = 0; i < UINT64_C(10) * RUNS; i++) {
        bool is_user = i % 2 == 0;
        uint64_t length_ns = is_user ? BRIEF_USER_NS + hash_mix(1, i) % DRIFT_NS : DRIFT_NS;

        for (; beat_ns < DRIFT_NS + length_ns; beat_ns += PERIOD_NS) {
            struct timed_sample sample = blocking_calls_note_sample(
                &calls, 0, from_ns + MAX(beat_ns, DRIFT_NS) - DRIFT_NS, PERIOD_NS);

            found_ns += is_user && beat_ns >= DRIFT_NS ? (double)sample.weight_ns : 0;
        }
        beat_ns -= DRIFT_NS + length_ns;
        user_ns += is_user ? (double)length_ns : 0;
        if (is_user && is_preempted)
            blocking_calls_note_preemption(&calls, 0, length_ns);
        else
            blocking_calls_note_wait(&calls, 0, from_ns + length_ns);
        from_ns = is_user && is_preempted ? length_ns : 0;
    }
    blocking_calls_free(&calls);
    return found_ns / user_ns;
}

TEST(samples_that_were_due_in_a_switch_take_no_time_from_others)
{
    assert_near(share_found_in_user_mode(false), 1, 0.02);
    assert_near(share_found_in_user_mode(true), 1, 0.02);
}

TEST(a_hole_belongs_to_the_wait_that_it_is_next_to)
{
    static const struct {
        uint64_t beat_ns;
        bool is_early;
        bool is_late;
    } cases[] = {
        {USER_NS / 30, true, false}, {USER_NS / 2, false, false}, {USER_NS * 9 / 10, false, true}};

    for (size_t i = 0; i < ARRAY_COUNT(cases); i++) {
        struct blocking_calls calls = start_run(COVERS_USER, cases[i].beat_ns);
        struct near_holes holes = blocking_calls_note_wait(&calls, 0, USER_NS);

        assert_int_equal(holes.early_ns > 0, cases[i].is_early);
        assert_int_equal(holes.late_ns > 0, cases[i].is_late);
        blocking_calls_free(&calls);
    }
}

int run_blocking_calls_tests(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(calls_get_the_beats_that_they_hid),
        cmocka_unit_test(runs_of_like_lengths_leave_little_to_chance),
        cmocka_unit_test(any_wait_gets_all_of_a_costly_switch),
        cmocka_unit_test(stolen_time_hides_the_cost_of_few_switches),
        cmocka_unit_test(steadily_stolen_time_leaves_switches_what_the_timers_show),
        cmocka_unit_test(tails_are_a_small_part_and_are_taken_once),
        cmocka_unit_test(what_a_limit_holds_back_is_taken_once),
        cmocka_unit_test(a_late_sample_stands_for_the_beats_that_it_skipped),
        cmocka_unit_test(a_sample_on_the_beat_after_a_long_call_is_not_late),
        cmocka_unit_test(time_that_is_stolen_early_in_a_run_stays_there),
        cmocka_unit_test(samples_that_were_due_in_a_switch_take_no_time_from_others),
        cmocka_unit_test(a_hole_belongs_to_the_wait_that_it_is_next_to),
        cmocka_unit_test(kernel_time_far_from_waits_is_left_alone)};

    return cmocka_run_group_tests_name("blocking calls", tests, NULL, NULL);
}
