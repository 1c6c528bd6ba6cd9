#include "../unit.h"

#include "sampler/estimates/wait_lengths.h"

enum {
    DRAWS = 100,
};

static struct timed_wait wait_after(uint64_t earlier_run_ns, uint64_t length_ns)
{
    return (struct timed_wait){.run_ns = NS_PER_MS,
                               .earlier_run_ns = earlier_run_ns,
                               .length_ns = length_ns,
                               .end_ns = NS_PER_S};
}

static void assert_guesses(struct wait_lengths *lengths, struct timed_wait wait,
                           const struct wait_site *site)
{
    for (int i = 0; i < DRAWS; i++)
        assert_ptr_equal(wait_lengths_guess(lengths, wait), site);
}

TEST(the_run_before_the_last_tells_like_waits_apart)
{
    struct wait_lengths lengths = {0};
    struct wait_site flush = {0};
    struct wait_site nap = {0};

    wait_lengths_add(&lengths, &flush, wait_after(NS_PER_MS, 3 * NS_PER_MS), 1);
    assert_guesses(&lengths, wait_after(NS_PER_US, 3 * NS_PER_MS), &flush);
    wait_lengths_add(&lengths, &nap, wait_after(NS_PER_US, 3 * NS_PER_MS), 1);
    assert_guesses(&lengths, wait_after(NS_PER_US, 3 * NS_PER_MS), &nap);
    assert_guesses(&lengths, wait_after(NS_PER_MS, 3 * NS_PER_MS), &flush);
    wait_lengths_free(&lengths);
}

TEST(the_stack_of_the_last_wait_tells_like_waits_apart)
{
    struct wait_lengths lengths = {0};
    struct wait_site sites[2] = {0};
    struct timed_wait wait = wait_after(0, NS_PER_MS);

    for (size_t i = 0; i < ARRAY_COUNT(sites); i++) {
        wait.earlier_stack = 1 + i;
        wait_lengths_add(&lengths, &sites[i], wait, 1);
    }
    for (size_t i = 0; i < ARRAY_COUNT(sites); i++) {
        wait.earlier_stack = 1 + i;
        assert_guesses(&lengths, wait, &sites[i]);
    }
    assert_int_equal(lengths.doubtful_ns, 0);
    wait.earlier_stack = 1 + ARRAY_COUNT(sites);
    assert_non_null(wait_lengths_guess(&lengths, wait));
    assert_int_equal(lengths.doubtful_ns, NS_PER_MS);
    wait_lengths_free(&lengths);
}

TEST(a_forgotten_site_leaves_its_lengths_to_others)
{
    struct wait_lengths lengths = {0};
    struct wait_site unknown = {0};
    struct wait_site flush = {0};

    wait_lengths_add(&lengths, &unknown, wait_after(0, 2 * NS_PER_MS), 9);
    wait_lengths_add(&lengths, &unknown, wait_after(0, 4 * NS_PER_MS), 9);
    wait_lengths_add(&lengths, &flush, wait_after(0, 4 * NS_PER_MS), 1);
    assert_guesses(&lengths, wait_after(0, 2 * NS_PER_MS), &unknown);
    wait_lengths_forget(&lengths, &unknown);
    assert_guesses(&lengths, wait_after(0, 2 * NS_PER_MS), &flush);
    assert_guesses(&lengths, wait_after(0, 4 * NS_PER_MS), &flush);
    wait_lengths_free(&lengths);
}

int run_wait_lengths_tests(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_run_before_the_last_tells_like_waits_apart),
        cmocka_unit_test(the_stack_of_the_last_wait_tells_like_waits_apart),
        cmocka_unit_test(a_forgotten_site_leaves_its_lengths_to_others)};

    return cmocka_run_group_tests_name("wait lengths", tests, NULL, NULL);
}
