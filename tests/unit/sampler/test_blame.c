#include "../unit.h"

#include "base/clock.h"
#include "sampler/estimates/blame.h"

enum {
    THREADS = 4,
    WAITS = 6,
    ROUNDS = 300,
    MAX_PERIOD = 8191,
};

#define SPAN_NS (10 * NS_PER_MS)

struct scene {
    struct past_wait waits[THREADS][WAITS]; /* the latest first */
    double blamed_ns[THREADS];
};

static struct wait_site lock = {.cause = {.medium = MEDIUM_FUTEX, .address = 64}};
static struct wait_site unlock;

static bool find_wait(void *context, pid_t tid, size_t age, struct past_wait *found)
{
    const struct scene *scene = context;

    if (age >= WAITS || !scene->waits[tid][age].site)
        return false;
    *found = scene->waits[tid][age];
    return true;
}

static void charge(void *context, const struct blame_share *share)
{
    struct scene *scene = context;

    scene->blamed_ns[share->tid] += share->own_wait ? 0 : (double)share->time_ns;
}

/* Its ends, its waker and its weight are as polls and sampled wake-ups can give them. */
static struct past_wait draw_wait(uint64_t *seed, uint64_t to_ns)
{
    return (struct past_wait){.site = &lock,
                              .from_ns = to_ns - random_below(seed, 2) * SPAN_NS / 2,
                              .to_ns = to_ns,
                              .unseen_ns = random_below(seed, 2) * SPAN_NS,
                              .waker = {&unlock, (pid_t)random_below(seed, THREADS),
                                        (double)random_below(seed, MAX_PERIOD)},
                              .sum_share = (double)random_below(seed, 5) / 2};
}

TEST(handovers_neither_add_blame_nor_lose_it)
{
    uint64_t seed = 1;

    for (int round = 0; round < ROUNDS; round++) {
        struct scene scene = {0};
        struct past_wait wait = draw_wait(&seed, WAITS * SPAN_NS);
        double sum_ns = 0;

        for (size_t i = 0; i < THREADS; i++)
            for (size_t age = 0; age < WAITS; age++)
                scene.waits[i][age] = draw_wait(&seed, WAITS * SPAN_NS - age * SPAN_NS / 4);
        wait.waker.weight = 2;
        wait.sum_share = 0; /* only a waker's older waits are sums */
        blame_divide(&(struct blame_threads){find_wait, charge, &scene}, &wait);
        for (size_t i = 0; i < THREADS; i++)
            sum_ns += scene.blamed_ns[i];
        assert_near(sum_ns, 2.0 * (double)(wait.to_ns - wait.from_ns + wait.unseen_ns), NS_PER_US);
    }
}

TEST(a_waiter_that_hands_a_lock_on_answers_for_its_own_hold)
{
    struct scene scene = {.waits[1][0] = {&lock, 0, 8 * SPAN_NS, 0, {&unlock, 2, 1}, 0}};
    struct waker holder =
        blame_divide(&(struct blame_threads){find_wait, charge, &scene},
                     &(struct past_wait){&lock, SPAN_NS, 10 * SPAN_NS, 0, {&unlock, 1, 1}, 0});

    assert_int_equal(holder.tid, 2);
    assert_near(scene.blamed_ns[1], 2 * SPAN_NS, 1);
    assert_near(scene.blamed_ns[2], 7 * SPAN_NS, 1);
}

int run_blame_tests(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(handovers_neither_add_blame_nor_lose_it),
        cmocka_unit_test(a_waiter_that_hands_a_lock_on_answers_for_its_own_hold)};

    return cmocka_run_group_tests_name("blame", tests, NULL, NULL);
}
