#include "../unit.h"

#include "base/clock.h"
#include "sampler/estimates/poll_bias.h"

enum {
    ROUNDS = 1000,
    FINDS_IN_TURN = 10,
};

#define INTERVAL_NS (10 * NS_PER_MS)
#define BRIEF_NS (30 * NS_PER_US)
#define LONGER_NS (600 * NS_PER_US)

static struct wait_site brief = {.stack.frame_count = 2, .stack_hash = 1};
static struct wait_site longer = {.stack.frame_count = 2, .stack_hash = 2};

struct division {
    double brief, longer, unseen;
};

/* Three quarters of the time is in brief waits, which records measure at that site. Polls find them
 * in that many tenths of the rounds, at first and from halfway, and the longer ones in all others.
 */
static struct division divide(struct wait_site *measured_at, int tenths, int later_tenths)
{
    struct poll_bias bias = {0};
    struct division sum = {0};

    poll_bias_note_timed(&bias, &longer, LONGER_NS);
    for (uint64_t time_ns = 0; time_ns < 3 * LONGER_NS; time_ns += BRIEF_NS)
        poll_bias_note_timed(&bias, measured_at, BRIEF_NS);
    for (int i = 0; i < ROUNDS; i++) {
        bool is_brief = i % FINDS_IN_TURN < (i < ROUNDS / 2 ? tenths : later_tenths);

        poll_bias_note_polled(&bias, (int64_t)INTERVAL_NS, INTERVAL_NS * 3 / 4 / BRIEF_NS);

        struct poll_weight weight =
            poll_bias_weigh(&bias, is_brief ? &brief : &longer, INTERVAL_NS);

        *(is_brief ? &sum.brief : &sum.longer) += weight.time_ns / ROUNDS / INTERVAL_NS;
        sum.unseen += weight.unseen_ns / ROUNDS / INTERVAL_NS;
    }
    poll_bias_free(&bias);
    return sum;
}

TEST(stacks_get_their_measured_shares)
{
    for (int tenths = 2; tenths < FINDS_IN_TURN; tenths++) {
        assert_near(divide(&brief, tenths, tenths).brief, 0.75, 0.03);
        assert_near(divide(&brief, tenths, tenths).longer, 0.25, 0.03);
        assert_near(divide(NULL, tenths, tenths).brief, 0.75, 0.03);
    }
}

TEST(a_change_in_what_polls_find_moves_no_time)
{
    assert_near(divide(&brief, 2, 9).brief, 0.75, 0.03);
    assert_near(divide(&brief, 9, 2).brief, 0.75, 0.03);
}

TEST(waits_that_are_never_found_pass_for_no_longer_ones)
{
    assert_near(divide(NULL, 0, 0).unseen, 0.75, 0.03);
    assert_near(divide(NULL, 0, 0).longer, 0.25, 0.03);
}

int run_poll_bias_tests(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(stacks_get_their_measured_shares),
        cmocka_unit_test(a_change_in_what_polls_find_moves_no_time),
        cmocka_unit_test(waits_that_are_never_found_pass_for_no_longer_ones)};

    return cmocka_run_group_tests_name("poll bias", tests, NULL, NULL);
}
