#include "../unit.h"

#include "sampler/blocked/wait_sites.h"
#include "sampler/estimates/preemptions.h"

enum {
    DRAWS = 100,
};

/* How many of the unseen preemptions go to a call in which so many like them were sampled. */
static int count_in_call(int sample_count, bool is_handover)
{
    struct timed_wait wait = {.run_ns = NS_PER_MS, .length_ns = 10 * NS_PER_MS, .end_ns = NS_PER_S};
    struct wait_site call = {.cause = {.kind = WAIT_CPU}};
    struct preemptions preemptions = {0};
    struct wait_sites sites = {0};
    int count = 0;

    for (int i = 0; i < sample_count; i++) {
        preemptions_note_sample(&preemptions, &sites, &call, &wait, is_handover);
        preemptions_add(&preemptions, &call, &wait);
    }
    for (int i = 0; i < DRAWS; i++) {
        struct wait_site *guess = NULL;

        assert_true(preemptions_guess(&preemptions, &wait, is_handover, &guess));
        count += guess == &call;
    }
    preemptions_free(&preemptions);
    wait_sites_free(&sites);
    return count;
}

TEST(a_call_that_was_preempted_once_stands_for_no_others)
{
    assert_int_equal(count_in_call(1, false), 0);
}

TEST(a_call_that_is_preempted_again_and_again_stands_for_most)
{
    assert_in_range(count_in_call(10, false), DRAWS * 3 / 4, DRAWS);
}

TEST(one_handover_stands_for_others)
{
    assert_int_equal(count_in_call(1, true), DRAWS);
}

int run_preemptions_tests(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_call_that_was_preempted_once_stands_for_no_others),
        cmocka_unit_test(a_call_that_is_preempted_again_and_again_stands_for_most),
        cmocka_unit_test(one_handover_stands_for_others)};

    return cmocka_run_group_tests_name("preemptions", tests, NULL, NULL);
}
