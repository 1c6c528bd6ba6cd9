#include "../unit.h"

#include "base/clock.h"
#include "sampler/estimates/sampled_wakers.h"

enum {
    TID = 7,
};

/* Two handlers that one loop calls. Each waits, and then replies. */
static const struct code_frame frames[][3] = {{{NULL, 11}, {NULL, 10}, {NULL, 1}},
                                              {{NULL, 12}, {NULL, 10}, {NULL, 1}},
                                              {{NULL, 21}, {NULL, 20}, {NULL, 1}},
                                              {{NULL, 22}, {NULL, 20}, {NULL, 1}}};
static struct wait_site nap = {.stack = {.frames = frames[0], .frame_count = 3}, .stack_hash = 1};
static struct wait_site after_nap = {.stack = {.frames = frames[1], .frame_count = 3}};
static struct wait_site flush = {.stack = {.frames = frames[2], .frame_count = 3}, .stack_hash = 2};
static struct wait_site after_flush = {.stack = {.frames = frames[3], .frame_count = 3}};

static const struct wait_site *find_own_wait(const void *own_wait, pid_t tid)
{
    assert_int_equal(tid, TID);
    return own_wait;
}

static struct waker_clues clues_of(const struct wait_site *own_wait, uint64_t length_ns)
{
    return (struct waker_clues){length_ns, find_own_wait, NULL, own_wait};
}

TEST(a_wakers_own_wait_tells_waits_of_one_length_apart)
{
    struct wait_site site = {0};

    sampled_wakers_add(&site, (struct waker){&after_nap, TID, 1}, clues_of(&nap, NS_PER_MS), 7);
    sampled_wakers_add(&site, (struct waker){&after_flush, TID, 1}, clues_of(&flush, NS_PER_MS), 7);
    assert_ptr_equal(sampled_wakers_guess(&site, clues_of(&nap, NS_PER_MS)).site, &after_nap);
    assert_ptr_equal(sampled_wakers_guess(&site, clues_of(&flush, NS_PER_MS)).site, &after_flush);
}

TEST(a_polled_wait_gets_the_waker_nearest_to_that_threads_wait)
{
    struct wait_site site = {0};
    struct wait_site elsewhere = {.stack = {.frames = frames[0] + 2, .frame_count = 1}};
    struct waker seen = {&after_flush, TID, 1};

    sampled_wakers_add_polled(&site, (struct waker){&after_nap, TID + 1, 1});
    assert_ptr_equal(sampled_wakers_match(&site, seen, &nap), &after_flush);
    sampled_wakers_add_polled(&site, (struct waker){&after_nap, TID, 1});
    assert_ptr_equal(sampled_wakers_match(&site, seen, &nap), &after_nap);
    assert_ptr_equal(sampled_wakers_match(&site, seen, &flush), &after_flush);
    assert_ptr_equal(sampled_wakers_match(&site, seen, &elsewhere), &after_flush);
    assert_null(sampled_wakers_guess(&site, clues_of(&nap, NS_PER_MS)).site);
}

int run_sampled_wakers_tests(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_wakers_own_wait_tells_waits_of_one_length_apart),
        cmocka_unit_test(a_polled_wait_gets_the_waker_nearest_to_that_threads_wait)};

    return cmocka_run_group_tests_name("sampled wakers", tests, NULL, NULL);
}
