#include "../unit.h"

#include "sampler/estimates/run_phases.h"

enum {
    RUNS = 20000,
    RUN_NS = 400000,
    CALL_FROM_NS = 330000,
    LATE_NS = 15000, /* a timer that is due so long before the call fires in it */
    COST_NS = 30000, /* of a sample */
    PERIOD_NS = 2000000,
    STEADY_RUNS = 2000,
    DRIFT_NS = 2000, /* of the sample, in each of those */
    BRIEF_RUNS = 400000,
    BRIEF_RUN_NS = 64000,
    RETURN_NS = 6000, /* from a wake-up to the end of the call */
    PUT_OFF_NS = 10000,
    SLOW_INTERRUPT_NS = 20000,
};

/* Returns the weight of the samples in the call. */
static double sample_runs(struct run_phases *phases, uint64_t seed, int run_count, uint64_t late_ns,
                          uint64_t cost_ns)
{
    double in_call_ns = 0;

    for (int i = 0; i < run_count; i++) {
        uint64_t at_ns = random_below(&seed, PERIOD_NS);

        at_ns += at_ns < CALL_FROM_NS && at_ns + late_ns >= CALL_FROM_NS ? late_ns : 0;
        if (at_ns < RUN_NS)
            in_call_ns +=
                (double)run_phases_weigh(phases, at_ns, PERIOD_NS) * (at_ns >= CALL_FROM_NS);
        run_phases_note_run(phases, RUN_NS + (at_ns < RUN_NS ? cost_ns : 0));
    }
    return in_call_ns;
}

/* Plain samples would be 21% too high. */
TEST(a_late_timer_moves_little_time_into_a_call)
{
    struct run_phases phases = {0};
    double true_ns = (double)RUNS * (RUN_NS - CALL_FROM_NS);

    assert_near(sample_runs(&phases, 1, RUNS, LATE_NS, 0), true_ns, true_ns / 10);
    run_phases_free(&phases);
}

/* It would be 7% too high if all that cost went to the last phases. */
TEST(the_cost_of_a_sample_goes_where_it_was_taken)
{
    struct run_phases phases = {0};
    double true_ns = 5.0 * RUNS * (RUN_NS - CALL_FROM_NS) * (1 + (double)COST_NS / PERIOD_NS);

    assert_near(sample_runs(&phases, 1, 5 * RUNS, 0, COST_NS), true_ns, true_ns / 33);
    run_phases_free(&phases);
}

/* Each call waits twice, and half of its samples come after it has returned. */
TEST(samples_that_are_put_off_leave_the_call_most_of_its_time)
{
    struct run_phases phases = {0};
    uint64_t seed = 1;
    double true_ns = (double)BRIEF_RUNS * RETURN_NS;
    double in_call_ns = 0;

    for (int i = 0; i < BRIEF_RUNS; i++) {
        uint64_t length_ns = i % 2 ? BRIEF_RUN_NS : RETURN_NS;
        uint64_t at_ns = random_below(&seed, PERIOD_NS);

        if (at_ns < RETURN_NS && random_below(&seed, 2))
            in_call_ns += (double)run_phases_weigh(&phases, at_ns, PERIOD_NS);
        else if (at_ns < length_ns)
            run_phases_weigh(&phases, at_ns < RETURN_NS ? PUT_OFF_NS : at_ns, PERIOD_NS);
        run_phases_note_run(&phases, length_ns);
    }
    assert_near(in_call_ns, true_ns, true_ns / 4);
    run_phases_free(&phases);
}

TEST(the_start_of_a_run_keeps_its_time_if_no_sample_is_that_early)
{
    struct run_phases phases = {0};
    uint64_t seed = 1;
    double true_ns = (double)BRIEF_RUNS * BRIEF_RUN_NS / 2;
    double early_ns = 0;

    for (int i = 0; i < BRIEF_RUNS; i++) {
        uint64_t at_ns = random_below(&seed, PERIOD_NS);

        if (at_ns < BRIEF_RUN_NS / 2)
            early_ns += (double)run_phases_weigh(&phases, SLOW_INTERRUPT_NS, PERIOD_NS);
        else if (at_ns < BRIEF_RUN_NS)
            run_phases_weigh(&phases, at_ns, PERIOD_NS);
        run_phases_note_run(&phases, BRIEF_RUN_NS);
    }
    assert_near(early_ns, true_ns, true_ns / 50);
    run_phases_free(&phases);
}

TEST(runs_that_end_in_the_first_phases_lose_no_time)
{
    struct run_phases phases = {0};
    uint64_t seed = 1;
    double true_ns = (double)BRIEF_RUNS * PUT_OFF_NS;
    double weights_ns = 0;

    for (int i = 0; i < BRIEF_RUNS; i++) {
        uint64_t at_ns = random_below(&seed, PERIOD_NS);

        if (at_ns < PUT_OFF_NS)
            weights_ns += (double)run_phases_weigh(&phases, at_ns, PERIOD_NS);
        run_phases_note_run(&phases, PUT_OFF_NS);
    }
    assert_near(weights_ns, true_ns, true_ns / 100);
    run_phases_free(&phases);
}

/* Runs about as long as the period keep the samples in one phase for a while. */
TEST(samples_that_keep_to_a_phase_lose_no_time)
{
    struct run_phases phases = {0};
    double weights_ns = 0;

    for (uint64_t i = 0; i < STEADY_RUNS; i++) {
        weights_ns += (double)run_phases_weigh(&phases, i * DRIFT_NS % PERIOD_NS, PERIOD_NS);
        run_phases_note_run(&phases, PERIOD_NS);
    }
    assert_near(weights_ns, (double)STEADY_RUNS * PERIOD_NS, (double)STEADY_RUNS * PERIOD_NS / 50);
    run_phases_free(&phases);
}

TEST(later_samples_do_not_stand_for_lost_ones)
{
    struct run_phases phases = {0};

    run_phases_weigh(&phases, 0, PERIOD_NS);
    for (int i = 0; i < RUNS; i++)
        run_phases_note_run(&phases, RUN_NS);
    assert_int_equal(run_phases_owed_ns(&phases), 0);
    assert_int_equal(run_phases_weigh(&phases, 0, PERIOD_NS), PERIOD_NS);
    run_phases_free(&phases);
}

TEST(samples_of_long_runs_keep_their_weight)
{
    struct run_phases phases = {0};

    sample_runs(&phases, 1, 100, 0, 0);
    assert_int_equal(run_phases_weigh(&phases, 2 * (uint64_t)PERIOD_NS, PERIOD_NS), PERIOD_NS);
    run_phases_free(&phases);
}

int run_run_phases_tests(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_late_timer_moves_little_time_into_a_call),
        cmocka_unit_test(the_cost_of_a_sample_goes_where_it_was_taken),
        cmocka_unit_test(samples_that_are_put_off_leave_the_call_most_of_its_time),
        cmocka_unit_test(the_start_of_a_run_keeps_its_time_if_no_sample_is_that_early),
        cmocka_unit_test(runs_that_end_in_the_first_phases_lose_no_time),
        cmocka_unit_test(samples_that_keep_to_a_phase_lose_no_time),
        cmocka_unit_test(later_samples_do_not_stand_for_lost_ones),
        cmocka_unit_test(samples_of_long_runs_keep_their_weight)};

    return cmocka_run_group_tests_name("run phases", tests, NULL, NULL);
}
