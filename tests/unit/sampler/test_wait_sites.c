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

static const struct code_frame frames[2];
static const struct sample reader = {.frames = frames, .frame_count = 2, .is_whole = true};

static void find_on(struct wait_sites *sites, const char *subject, uint64_t descriptor)
{
    struct wait_cause cause = {.kind = WAIT_IO, .medium = MEDIUM_DESCRIPTOR};

    wait_sites_note_sight(sites, wait_sites_add(sites, &reader, &cause, subject), descriptor);
}

TEST(samples_get_only_the_name_of_their_own_descriptor)
{
    struct wait_sites sites = {0};
    struct wait_site *sampled = wait_sites_add_unexplained_call(&sites, &reader, 3);

    find_on(&sites, "pipe", 4);
    assert_int_equal(wait_sites_stand_in(&sites, sampled)->cause.kind, WAIT_IO);
    assert_string_equal(wait_sites_stand_in(&sites, sampled)->subject, "");
    find_on(&sites, "socket", 3);
    find_on(&sites, "pipe", 4);
    assert_string_equal(wait_sites_stand_in(&sites, sampled)->subject, "socket");
    wait_sites_free(&sites);
}

TEST(samples_of_several_descriptors_get_no_name)
{
    struct wait_sites sites = {0};
    struct wait_site *sampled = wait_sites_add_unexplained_call(&sites, &reader, 3);

    wait_sites_add_unexplained_call(&sites, &reader, 4);
    find_on(&sites, "pipe", 4);
    assert_int_equal(wait_sites_stand_in(&sites, sampled)->cause.kind, WAIT_IO);
    assert_string_equal(wait_sites_stand_in(&sites, sampled)->subject, "");
    wait_sites_free(&sites);
}

int run_wait_sites_tests(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_sweep_keeps_an_explanation_with_its_wakers),
        cmocka_unit_test(samples_get_only_the_name_of_their_own_descriptor),
        cmocka_unit_test(samples_of_several_descriptors_get_no_name)};

    return cmocka_run_group_tests_name("wait sites", tests, NULL, NULL);
}
