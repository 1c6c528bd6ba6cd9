#include "../unit.h"

#include "sampler/estimates/past_waits.h"

enum {
    SITES = 3,
    WAITS = 20000,
    STEP_NS = 1000,
};

static double sum_since(const struct past_waits *past, const struct wait_site *site,
                        uint64_t from_ns)
{
    double sum_ns = 0;

    for (size_t i = 0; i < past->count; i++) {
        const struct past_wait *wait = &past->list[i];

        if (wait->site == site && wait->to_ns > from_ns)
            sum_ns += (double)(wait->to_ns - MAX(wait->from_ns, from_ns)) * past_wait_share(wait);
    }
    return sum_ns;
}

/* The sites take turns, and the nth waits for n tenths of its step. */
TEST(old_waits_keep_their_sums)
{
    static struct past_waits past;
    static struct wait_site sites[SITES];

    for (uint64_t i = 0; i < WAITS; i++)
        past_waits_add(&past,
                       (struct past_wait){.site = &sites[i % SITES],
                                          .from_ns = i * STEP_NS,
                                          .to_ns = i * STEP_NS + (i % SITES + 1) * STEP_NS / 10});
    for (uint64_t steps = 200; steps <= WAITS; steps *= 10) {
        for (size_t i = 0; i < SITES; i++) {
            double expected_ns = (double)(steps * (i + 1)) * STEP_NS / 10 / SITES;

            assert_near(sum_since(&past, &sites[i], (WAITS - steps) * STEP_NS), expected_ns,
                        expected_ns / 20);
        }
    }
}

TEST(a_wait_that_no_round_found_has_no_length)
{
    static struct past_waits past;
    static struct wait_site site;

    for (uint64_t i = 1; i <= WAITS; i++)
        past_waits_add(&past, (struct past_wait){.site = &site,
                                                 .from_ns = i * STEP_NS,
                                                 .to_ns = i % 2 ? 0 : (i + 1) * STEP_NS});
    assert_near(sum_since(&past, &site, 0), (double)WAITS * STEP_NS / 2,
                (double)WAITS * STEP_NS / 20);
}

int run_past_waits_tests(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(old_waits_keep_their_sums),
                                       cmocka_unit_test(a_wait_that_no_round_found_has_no_length)};

    return cmocka_run_group_tests_name("past waits", tests, NULL, NULL);
}
