#include "../unit.h"

#include "base/clock.h"
#include "sampler/estimates/wait_shares.h"

enum {
    TICKS = 100,
    MAX_MISSING_MS = 30,
};

/* In each tick, a thread has that much stolen, and its CPU samples fall short by that much. */
static double preempted_ms(int64_t stolen_ms, int64_t unsampled_ms)
{
    struct wait_shares shares = {0};
    int64_t room_ns = 0;

    for (int i = 0; i < TICKS; i++) {
        shares.stolen_ns += stolen_ms * (int64_t)NS_PER_MS;
        room_ns += unsampled_ms * (int64_t)NS_PER_MS;
        shares.preempted_ns += wait_shares_take_stolen(&shares, room_ns);
    }
    return (double)shares.preempted_ns / NS_PER_MS;
}

TEST(stolen_time_counts_once)
{
    assert_near(preempted_ms(10, 10), 10 * TICKS, MAX_MISSING_MS);
    assert_near(preempted_ms(10, 4), 4 * TICKS, MAX_MISSING_MS);
    assert_near(preempted_ms(10, 0), 0, 0);
}

TEST(lost_samples_are_not_stolen_time)
{
    assert_near(preempted_ms(0, 50), 0, 0);
    assert_near(preempted_ms(2, 50), 2 * TICKS, MAX_MISSING_MS);
}

TEST(stolen_time_that_samples_have_is_no_unseen_wait)
{
    struct wait_site known = {0};
    struct wait_shares shares = {.blocked_ns = 70};

    wait_shares_of(&shares, &known)->time_ns = 20;
    wait_shares_drop_stolen(&shares, 100);
    assert_int_equal(shares.blocked_ns, 70);
    wait_shares_drop_stolen(&shares, 60);
    assert_int_equal(shares.blocked_ns, 40);
    wait_shares_drop_stolen(&shares, 10);
    assert_int_equal(shares.blocked_ns, 0);
    assert_int_equal(wait_shares_of(&shares, &known)->time_ns, 20);
    wait_shares_free(&shares);
}

TEST(stolen_time_goes_to_claims_and_then_by_holes)
{
    struct wait_shares shares = {0};
    struct wait_site late = {0};
    struct wait_site flush = {0};
    struct wait_site nap = {0};

    wait_shares_of(&shares, &late)->claims_ns[CLAIM_LATE_SAMPLES] = 600;
    wait_shares_of(&shares, &flush)->holes_ns = 50;
    wait_shares_of(&shares, &nap)->holes_ns = -10;
    assert_int_equal(wait_shares_pay_claims(&shares, CLAIM_QUICK_CALLS, 1000), 1000);
    assert_int_equal(wait_shares_pay_claims(&shares, CLAIM_LATE_SAMPLES, 1000), 400);
    assert_int_equal(wait_shares_pay_claims(&shares, CLAIM_LATE_SAMPLES, 400), 400);
    wait_shares_add_delay(&shares, 400);
    assert_int_equal(wait_shares_of(&shares, &late)->time_ns, 600);
    assert_int_equal(wait_shares_of(&shares, &flush)->time_ns, 400);
    assert_int_equal(wait_shares_of(&shares, &nap)->time_ns, 0);
    assert_int_equal(shares.blocked_ns, 0);
    wait_shares_free(&shares);
}

int run_wait_shares_tests(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(stolen_time_counts_once),
        cmocka_unit_test(stolen_time_that_samples_have_is_no_unseen_wait),
        cmocka_unit_test(stolen_time_goes_to_claims_and_then_by_holes),
        cmocka_unit_test(lost_samples_are_not_stolen_time)};

    return cmocka_run_group_tests_name("wait shares", tests, NULL, NULL);
}
