#include "../unit.h"

#include "sampler/estimates/run_phases.h"

enum {
    RUNS = 20000,
    RUN_NS = 400000,
    CALL_FROM_NS = 330000,
    LATE_NS = 15000, /* a timer that is due so long before the call fires in it */
    PERIOD_NS = 2000000,
};

/* Returns the weight of the samples in the call. */
static double sample_runs(struct run_phases *phases, uint64_t seed, int run_count)
{
    double in_call_ns = 0;

    for (int i = 0; i < run_count; i++) {
        uint64_t at_ns = random_below(&seed, PERIOD_NS);

        at_ns += at_ns < CALL_FROM_NS && at_ns + LATE_NS >= CALL_FROM_NS ? LATE_NS : 0;
        if (at_ns < RUN_NS)
            in_call_ns +=
                (double)run_phases_weigh(phases, at_ns, PERIOD_NS) * (at_ns >= CALL_FROM_NS);
        run_phases_note_run(phases, RUN_NS);
    }
    return in_call_ns;
}

/* Plain samples would be 21% too high. */
TEST(a_late_timer_moves_little_time_into_a_call)
{
    struct run_phases phases = {0};
    double true_ns = (double)RUNS * (RUN_NS - CALL_FROM_NS);

    assert_near(sample_runs(&phases, 1, RUNS), true_ns, true_ns / 10);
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

    sample_runs(&phases, 1, 100);
    assert_int_equal(run_phases_weigh(&phases, 2 * (uint64_t)PERIOD_NS, PERIOD_NS), PERIOD_NS);
    run_phases_free(&phases);
}

int run_run_phases_tests(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_late_timer_moves_little_time_into_a_call),
                                       cmocka_unit_test(later_samples_do_not_stand_for_lost_ones),
                                       cmocka_unit_test(samples_of_long_runs_keep_their_weight)};

    return cmocka_run_group_tests_name("run phases", tests, NULL, NULL);
}
