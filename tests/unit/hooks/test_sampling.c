/* The hooks' sampling, on a simulated clock. */
#include "../unit.h"

#include <stdlib.h>

#include "base/memory.h"
#include "hooks/heap/sampling.h"
#include "store/snapshot/tick_writer.h"

enum {
    CYCLES_PER_US = 1000,
    EVENT_NS = 200,
};

struct site {
    size_t stratum;
    size_t size_bytes;
    unsigned percent;
    uint64_t count;
    uint64_t events;
    double estimate;
};

struct simulation {
    struct sampling sampling;
    struct strata strata;
    uint64_t seed;
    uint64_t now_ns;
    uint64_t skipped;
};

static void allocate(struct simulation *simulation, struct site *site)
{
    site->count++;
    if (simulation->now_ns >= simulation->sampling.planned_timestamp + TICK_NS)
        sampling_plan(&simulation->sampling, &simulation->strata, simulation->skipped,
                      simulation->now_ns);
    if (sampling_skips(&simulation->strata, site->stratum, site->size_bytes)) {
        simulation->skipped++;
        return;
    }

    uint32_t weight =
        sampling_take(&simulation->sampling, &simulation->strata, site->stratum, site->size_bytes);

    sampling_charge(&simulation->sampling, simulation->now_ns, simulation->now_ns + EVENT_NS);
    site->events++;
    site->estimate += weight ? weight / (double)hook_block_cost(site->size_bytes) : 1;
}

/* The sites' percentages add up to 100. */
static void simulate(struct simulation *simulation, struct site *sites, uint64_t count,
                     uint64_t interval_ns)
{
    for (uint64_t i = 0; i < count; i++, simulation->now_ns += interval_ns) {
        struct site *site = sites;

        for (unsigned draw = random_below(&simulation->seed, 100); draw >= site->percent; site++)
            draw -= site->percent;
        allocate(simulation, site);
    }
}

static struct simulation *start(uint64_t seed)
{
    struct simulation *simulation = memory_zeroed(1, sizeof *simulation);

    simulation->seed = seed << 32;
    sampling_init(&simulation->sampling, 1000, CYCLES_PER_US, hash_mix(seed, 1) % 1000);
    simulation->now_ns = 1000;
    return simulation;
}

static void assert_close(const struct site *site, double percent)
{
    assert_near(100 * site->estimate / (double)site->count, 100, percent);
}

TEST(sites_that_share_a_stratum_get_fair_estimates_for_about_one_percent_of_the_time)
{
    for (uint64_t seed = 1; seed <= 3; seed++) {
        struct simulation *simulation = start(seed);
        struct site sites[] = {{.stratum = 1, .size_bytes = 8, .percent = 50},
                               {.stratum = 1, .size_bytes = 300, .percent = 29},
                               {.stratum = 1, .size_bytes = 2000, .percent = 1},
                               {.stratum = 2, .size_bytes = 100, .percent = 20}};
        uint64_t events = 0;

        simulate(simulation, sites, 3000000, 1000);
        for (size_t i = 0; i < ARRAY_COUNT(sites); i++) {
            assert_close(&sites[i], sites[i].stratum == 2 ? 0.5 : 5);
            events += sites[i].events;
        }
        assert_in_range(events * EVENT_NS, simulation->now_ns / 1000, simulation->now_ns / 100);
        free(simulation);
    }
}

TEST(a_quiet_site_and_huge_blocks_stay_exact_beside_a_busy_site)
{
    struct simulation *simulation = start(1);
    struct site busy = {.stratum = 1, .size_bytes = 64, .percent = 100};
    struct site quiet = {.stratum = 2, .size_bytes = 10};
    struct site huge = {.stratum = 1, .size_bytes = 1 << 20};

    for (int i = 0; i < 40; i++) {
        simulate(simulation, &busy, 50000, 200);
        allocate(simulation, &quiet);
        allocate(simulation, &huge);
    }
    assert_true(busy.events < busy.count / 50);
    assert_int_equal(quiet.events, 40);
    assert_int_equal(huge.events, 40);
    assert_close(&quiet, 0);
    assert_close(&huge, 0);
    free(simulation);
}

TEST(a_thread_that_calms_down_becomes_exact_again)
{
    struct simulation *simulation = start(1);
    struct site site = {.stratum = 7, .size_bytes = 64, .percent = 100};

    simulate(simulation, &site, 2000000, 100);
    simulate(simulation, &site, 300, 1000000);
    assert_true(simulation->skipped > 1900000);
    simulation->sampling.skipped_count = simulation->skipped = 0;
    simulate(simulation, &site, 5000, 1000000);
    assert_int_equal(simulation->skipped, 0);
    free(simulation);
}

int run_sampling_tests(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(
            sites_that_share_a_stratum_get_fair_estimates_for_about_one_percent_of_the_time),
        cmocka_unit_test(a_quiet_site_and_huge_blocks_stay_exact_beside_a_busy_site),
        cmocka_unit_test(a_thread_that_calms_down_becomes_exact_again),
    };

    return cmocka_run_group_tests_name("sampling", tests, NULL, NULL);
}
