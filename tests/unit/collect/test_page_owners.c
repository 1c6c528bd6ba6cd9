#include "../unit.h"

#include <sys/mman.h>
#include <unistd.h>

#include "collect/resident/page_survey.h"

enum {
    SITES = 4,
    GROUP = 7,
    FIRST_PAGE = GROUP * PAGEMAP_GROUP_PAGES,
};

struct rig {
    struct page_owners owners;
    struct page_states states;
    int64_t counts[SITES];
};

static void count(void *context, uint32_t site, int64_t page_count)
{
    ((struct rig *)context)->counts[site] += page_count;
}

static void set_pages(struct rig *rig, size_t first, size_t end, bool is_present)
{
    for (size_t page = first; page < end; page++) {
        uint64_t *word = &rig->states.present.words[page / 64];

        *word = (*word & ~(UINT64_C(1) << page % 64)) | (uint64_t)is_present << page % 64;
    }
    rig->states.exclusive = rig->states.present;
}

static void visit(struct rig *rig, struct page_visit visit)
{
    visit.group = GROUP;
    visit.states = rig->states;
    visit.change = count;
    visit.context = rig;
    page_owners_visit(&rig->owners, &visit);
}

static void visit_with(struct rig *rig, struct page_label label)
{
    label.page += FIRST_PAGE;
    visit(rig, (struct page_visit){.labels = &label, .label_count = 1});
}

static void assert_counts(const struct rig *rig, int64_t first, int64_t second)
{
    assert_int_equal(rig->counts[1], first);
    assert_int_equal(rig->counts[2], second);
}

TEST(a_sample_claims_the_new_pages_that_join_it_until_they_go)
{
    struct rig rig = {0};

    set_pages(&rig, 0, 100, true);
    set_pages(&rig, 300, 310, true);
    visit_with(&rig, (struct page_label){50, 1, 7});
    assert_counts(&rig, 100, 0);
    set_pages(&rig, 100, 120, true);
    visit_with(&rig, (struct page_label){119, 2, 7});
    assert_counts(&rig, 100, 20);
    set_pages(&rig, 90, 105, false);
    visit(&rig, (struct page_visit){0});
    assert_counts(&rig, 90, 15);
    page_owners_clear(&rig.owners, count, &rig);
    assert_counts(&rig, 0, 0);
}

TEST(a_fault_on_a_page_that_is_gone_or_old_claims_nothing)
{
    struct rig rig = {0};

    set_pages(&rig, 0, 100, true);
    visit(&rig, (struct page_visit){.is_first = true});
    visit_with(&rig, (struct page_label){50, 1, 7});
    visit_with(&rig, (struct page_label){101, 2, 7});
    assert_counts(&rig, 0, 0);
    page_owners_clear(&rig.owners, NULL, NULL);
}

TEST(only_a_huge_page_takes_the_site_of_a_huge_neighbour)
{
    for (size_t end = PAGEMAP_GROUP_PAGES - 1; end <= PAGEMAP_GROUP_PAGES; end++) {
        bool is_huge = end == PAGEMAP_GROUP_PAGES;
        struct rig rig = {0};

        set_pages(&rig, 0, end, true);
        visit(&rig, (struct page_visit){.edge_sites = {2}, .needs_whole = true});
        assert_counts(&rig, 0, is_huge ? PAGEMAP_GROUP_PAGES : 0);
        assert_int_equal(page_owners_find_huge(&rig.owners, GROUP), is_huge ? 2 : 0);
        page_owners_clear(&rig.owners, NULL, NULL);
    }
}

TEST(the_sites_never_have_more_than_is_resident)
{
    struct rig rig = {0};
    uint64_t seed = 5;

    for (int step = 0; step < 3000; step++) {
        size_t first = random_below(&seed, PAGEMAP_GROUP_PAGES);
        int64_t resident = 0;

        set_pages(&rig, first, first + random_below(&seed, PAGEMAP_GROUP_PAGES - first + 1),
                  random_below(&seed, 2));
        visit_with(&rig, (struct page_label){random_below(&seed, PAGEMAP_GROUP_PAGES),
                                             1 + random_below(&seed, 2), 13});
        for (size_t page = 0; page < PAGEMAP_GROUP_PAGES; page++)
            resident += page_bits_has(&rig.states.present, page);
        assert_int_equal(rig.owners.tracked_count, resident);
        assert_int_equal(rig.counts[1] + rig.counts[2], rig.owners.anonymous_count);
        assert_in_range(rig.counts[1], 0, resident - rig.counts[2]);
    }
    page_owners_clear(&rig.owners, count, &rig);
    assert_counts(&rig, 0, 0);
}

/* Two groups of the test's own memory hold a small area at each end, and a large one in between. */
static void follow_large_area(size_t sampled_page)
{
    size_t page_bytes = (size_t)getpagesize();
    size_t group_bytes = PAGEMAP_GROUP_PAGES * page_bytes;
    char *mapping =
        mmap(NULL, 4 * group_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    char *start = mapping + group_bytes - (uintptr_t)mapping % group_bytes;
    uint64_t first = (uintptr_t)start / page_bytes;
    size_t last = 2 * PAGEMAP_GROUP_PAGES - 2;
    struct page_label labels[] = {
        {first + 1, 1, 7}, {first + sampled_page, 2, 7}, {first + last, 1, 7}};
    struct rig rig = {0};
    struct page_survey survey = {.has_mappings = true};
    struct survey_turn turn = {
        .tid = getpid(), .deadline_ns = UINT64_MAX, .change = count, .context = &rig};

    assert_ptr_not_equal(mapping, MAP_FAILED);
    madvise(mapping, 4 * group_bytes, MADV_NOHUGEPAGE);
    start[page_bytes] = start[last * page_bytes] = 1;
    memset(start + 400 * page_bytes, 1, 200 * page_bytes);
    page_survey_follow(&survey, &turn, labels, ARRAY_COUNT(labels));
    assert_counts(&rig, 2, 200);
    page_survey_clear(&survey, &turn);
    munmap(mapping, 4 * group_bytes);
}

TEST(a_sample_claims_its_pages_in_a_group_that_has_other_samples)
{
    follow_large_area(450);
    follow_large_area(550);
}

int run_page_owners_tests(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_sample_claims_the_new_pages_that_join_it_until_they_go),
        cmocka_unit_test(a_fault_on_a_page_that_is_gone_or_old_claims_nothing),
        cmocka_unit_test(only_a_huge_page_takes_the_site_of_a_huge_neighbour),
        cmocka_unit_test(the_sites_never_have_more_than_is_resident),
        cmocka_unit_test(a_sample_claims_its_pages_in_a_group_that_has_other_samples),
    };

    return cmocka_run_group_tests_name("page owners", tests, NULL, NULL);
}
