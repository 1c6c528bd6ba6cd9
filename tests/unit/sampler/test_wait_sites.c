#include "../unit.h"

#include "sampler/blocked/wait_sites.h"

static struct wait_site *add(struct wait_sites *sites, const char *subject)
{
    return wait_sites_add(sites, &(struct sample){0}, &(struct wait_cause){.kind = WAIT_SLEEP},
                          subject);
}

TEST(a_sweep_keeps_an_explanation_with_its_wakers)
{
    struct wait_sites sites = {0};
    struct wait_site *unexplained = wait_sites_add_unexplained(&sites, &(struct sample){0});

    unexplained->explanation = add(&sites, "explanation");
    unexplained->explanation->wakers[1].site = add(&sites, "waker");
    unexplained->explanation->sampled_wakers[0].site = add(&sites, "sampled waker");
    add(&sites, "forgotten");
    wait_sites_sweep(&sites);
    assert_int_equal(sites.by_key.count, 5);
    wait_sites_mark(unexplained);
    wait_sites_sweep(&sites);
    assert_int_equal(sites.by_key.count, 4);
    assert_string_equal(unexplained->explanation->wakers[1].site->subject, "waker");
    wait_sites_sweep(&sites);
    assert_int_equal(sites.by_key.count, 0);
    wait_sites_free(&sites);
}

int run_wait_sites_tests(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_sweep_keeps_an_explanation_with_its_wakers)};

    return cmocka_run_group_tests_name("wait sites", tests, NULL, NULL);
}
