#include "../unit.h"

#include "sampler/estimates/seen_waits.h"

enum {
    DRAWS = 1000,
    LEAST_RIGHT = 980,
};

static struct timed_wait wait_of(uint64_t length_ns)
{
    return (struct timed_wait){.run_ns = NS_PER_MS, .length_ns = length_ns, .end_ns = NS_PER_S};
}

static int count_draws(struct seen_waits *seen, struct timed_wait wait,
                       const struct wait_site *site)
{
    int count = 0;

    for (int i = 0; i < DRAWS; i++)
        count += seen_waits_guess(seen, &wait) == site;
    return count;
}

static void assert_told_apart(struct timed_wait one, struct timed_wait other)
{
    struct seen_waits seen = {0};
    struct wait_site sites[2] = {0};

    seen_waits_add(&seen, &sites[0], &one);
    assert_int_equal(count_draws(&seen, other, &sites[0]), DRAWS);
    seen_waits_add(&seen, &sites[1], &other);
    assert_in_range(count_draws(&seen, one, &sites[0]), LEAST_RIGHT, DRAWS);
    assert_in_range(count_draws(&seen, other, &sites[1]), LEAST_RIGHT, DRAWS);
    seen_waits_free(&seen);
}

TEST(the_wait_before_tells_like_waits_apart)
{
    struct timed_wait plain = wait_of(3 * NS_PER_MS);
    struct timed_wait other = plain;

    other.earlier.run_ns = NS_PER_MS;
    assert_told_apart(plain, other);
    other.earlier = (struct earlier_wait){.stack = 1};
    assert_told_apart(plain, other);
}

TEST(what_other_threads_did_tells_a_lock_from_a_nap_of_its_length)
{
    struct timed_wait nap = wait_of(370 * NS_PER_US);
    struct timed_wait lock = nap;

    nap.others = (struct other_switches){1, nap.end_ns - 10 * NS_PER_US, 7, true};
    lock.others = (struct other_switches){7, lock.end_ns - 10 * NS_PER_US, 7, false};
    assert_told_apart(nap, lock);
}

TEST(waits_that_outlast_the_usual_rounds_are_told_apart_too)
{
    assert_told_apart(wait_of(12 * NS_PER_MS), wait_of(22 * NS_PER_MS));
    assert_told_apart(wait_of(120 * NS_PER_MS), wait_of(220 * NS_PER_MS));
}

TEST(a_guess_is_doubtful_unless_a_seen_wait_was_quite_alike)
{
    struct seen_waits seen = {0};
    struct wait_site site = {0};
    struct timed_wait wait = wait_of(NS_PER_MS);

    seen_waits_add(&seen, &site, &wait);
    assert_ptr_equal(seen_waits_guess(&seen, &wait), &site);
    assert_int_equal(seen.doubtful_ns, 0);
    wait.earlier.stack = 1;
    assert_ptr_equal(seen_waits_guess(&seen, &wait), &site);
    assert_int_equal(seen.doubtful_ns, NS_PER_MS);
    assert_int_equal(count_draws(&seen, wait_of(8 * NS_PER_MS), NULL), DRAWS);
    seen_waits_free(&seen);
}

TEST(waits_that_nothing_tells_apart_are_divided_as_they_were_seen)
{
    struct seen_waits seen = {0};
    struct wait_site common = {0};
    struct wait_site rare = {0};
    struct timed_wait wait = wait_of(NS_PER_MS);

    for (int i = 0; i < 100; i++)
        seen_waits_add(&seen, i % 4 ? &common : &rare, &wait);
    assert_in_range(count_draws(&seen, wait, &rare), DRAWS / 5, DRAWS * 3 / 10);
    seen_waits_free(&seen);
}

/* Rounds find the longer waits of the new phase first. */
TEST(a_phase_that_is_over_gets_no_more_waits)
{
    struct seen_waits seen = {0};
    struct wait_site old = {0};
    struct wait_site new = {0};
    struct timed_wait usual = wait_of(200 * NS_PER_US);
    struct timed_wait longer = wait_of(300 * NS_PER_US);

    for (int i = 0; i < 50; i++)
        seen_waits_add(&seen, &old, &usual);
    for (int i = 0; i < 20; i++)
        seen_waits_add(&seen, &new, &longer);
    assert_in_range(count_draws(&seen, usual, &new), LEAST_RIGHT, DRAWS);
    seen_waits_free(&seen);
}

TEST(a_forgotten_site_leaves_its_waits_to_others)
{
    struct seen_waits seen = {0};
    struct wait_site unknown = {0};
    struct wait_site flush = {0};
    struct timed_wait brief = wait_of(2 * NS_PER_MS);
    struct timed_wait slow = wait_of(4 * NS_PER_MS);

    seen_waits_add(&seen, &unknown, &brief);
    seen_waits_add(&seen, &unknown, &slow);
    seen_waits_add(&seen, &flush, &slow);
    assert_in_range(count_draws(&seen, brief, &unknown), LEAST_RIGHT, DRAWS);
    seen_waits_forget(&seen, &unknown);
    assert_int_equal(count_draws(&seen, brief, &flush), DRAWS);
    assert_int_equal(count_draws(&seen, slow, &flush), DRAWS);
    seen_waits_free(&seen);
}

int run_seen_waits_tests(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_wait_before_tells_like_waits_apart),
        cmocka_unit_test(what_other_threads_did_tells_a_lock_from_a_nap_of_its_length),
        cmocka_unit_test(waits_that_outlast_the_usual_rounds_are_told_apart_too),
        cmocka_unit_test(a_guess_is_doubtful_unless_a_seen_wait_was_quite_alike),
        cmocka_unit_test(waits_that_nothing_tells_apart_are_divided_as_they_were_seen),
        cmocka_unit_test(a_phase_that_is_over_gets_no_more_waits),
        cmocka_unit_test(a_forgotten_site_leaves_its_waits_to_others)};

    return cmocka_run_group_tests_name("seen waits", tests, NULL, NULL);
}
