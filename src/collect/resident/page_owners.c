#include "collect/resident/page_owners.h"

/* A page's owner is one of these, or else a site, times two, plus one for a file's page. */
enum {
    OWNER_NONE = 0,    /* it is absent, or was there from the start */
    OWNER_UNKNOWN = 1, /* it is new, and no sample has claimed it yet */
    PAGES = PAGEMAP_GROUP_PAGES,
};

struct owner_run {
    uint32_t end; /* the page after its last */
    uint32_t owner;
};

struct page_group {
    struct page_bits tracked;
    VEC(struct owner_run) runs; /* the pages after the last have no owner */
    bool came_whole;
};

struct claim {
    uint32_t site;
    uint32_t distance;
};

static void expand(const struct page_group *group, uint32_t pages[PAGES])
{
    uint32_t page = 0;

    vec_for_each (const struct owner_run, run, &group->runs)
        while (page < run->end)
            pages[page++] = run->owner;
    memset(pages + page, 0, (PAGES - page) * sizeof *pages);
}

static void compress(struct page_group *group, const uint32_t pages[PAGES])
{
    vec_free(&group->runs);
    for (uint32_t end = 1; end <= PAGES; end++)
        if (end < PAGES ? pages[end] != pages[end - 1] : pages[end - 1] != OWNER_NONE)
            vec_push(&group->runs, (struct owner_run){end, pages[end - 1]});
}

static void account(struct page_owners *owners, const struct page_visit *visit, uint32_t owner,
                    int64_t page_count)
{
    if (owner <= OWNER_UNKNOWN)
        return;
    *(owner % 2 ? &owners->file_count : &owners->anonymous_count) += page_count;
    if (visit->change)
        visit->change(visit->context, owner / 2, page_count);
}

static void account_changes(struct page_owners *owners, const struct page_visit *visit,
                            const uint32_t old[PAGES], const uint32_t new[PAGES])
{
    for (int64_t first = 0, end = 1; first < PAGES; end++) {
        if (end < PAGES && old[end] == old[first] && new[end] == new[first])
            continue;
        if (old[first] != new[first]) {
            account(owners, visit, old[first], first - end);
            account(owners, visit, new[first], end - first);
        }
        first = end;
    }
}

/* Goes through the group from one edge, and offers each unknown page the last label passed. */
static void make_claims(const struct page_visit *visit, const uint32_t pages[PAGES],
                        const struct page_label *const labels[PAGES], bool is_downwards,
                        struct claim claims[PAGES])
{
    struct page_label last = {.site = visit->edge_sites[is_downwards]};
    uint32_t distance = PAGES;
    bool is_joined = true;

    for (size_t i = 0; i < PAGES; i++, distance++) {
        size_t page = is_downwards ? PAGES - 1 - i : i;

        if (labels[page]) {
            last = *labels[page];
            distance = 0;
        }
        is_joined = labels[page] || (is_joined && pages[page] == OWNER_UNKNOWN);
        if (last.site && (labels[page] || pages[page] == OWNER_UNKNOWN) &&
            (is_joined || distance < 2 * last.period) &&
            (!claims[page].site || distance < claims[page].distance))
            claims[page] = (struct claim){last.site, distance};
    }
}

/* A fault on a page that is gone again, or that has been there all along, says nothing of growth.
 */
static void apply_labels(struct page_visit *visit, uint32_t pages[PAGES])
{
    const struct page_label *labels[PAGES] = {0};
    struct claim claims[PAGES] = {0};

    for (size_t i = 0; i < visit->label_count; i++)
        if (pages[visit->labels[i].page % PAGES] != OWNER_NONE)
            labels[visit->labels[i].page % PAGES] = &visit->labels[i];
    make_claims(visit, pages, labels, false, claims);
    make_claims(visit, pages, labels, true, claims);
    for (size_t page = 0; page < PAGES; page++)
        if (claims[page].site)
            pages[page] = claims[page].site * 2 + page_bits_has(&visit->states.file, page);
    visit->edge_sites[0] = claims[0].site;
    visit->edge_sites[1] = claims[PAGES - 1].site;
}

static struct page_bits find_old_pages(const struct page_visit *visit)
{
    struct page_bits old = visit->states.present;

    for (size_t i = 0; i < visit->label_count; i++) {
        const struct page_label *label = &visit->labels[i];
        uint64_t end = label->page % PAGES + 1;

        for (uint64_t page = end - MIN(end, label->period); page < end; page++)
            old.words[page / 64] &= ~(UINT64_C(1) << page % 64);
    }
    return old;
}

/* A page that another mapping has too adds nothing to the machine's memory. It may be the page of
 * zeroes, which a write will replace. */
static bool track(struct page_owners *owners, struct page_group *group,
                  const struct page_visit *visit, struct page_bits *old)
{
    bool has_changed = false;

    *old = visit->is_first ? find_old_pages(visit) : group->tracked;
    for (size_t i = 0; i < PAGEMAP_GROUP_WORDS; i++) {
        uint64_t now =
            visit->states.present.words[i] & (old->words[i] | visit->states.exclusive.words[i]);

        owners->tracked_count +=
            __builtin_popcountll(now) - __builtin_popcountll(group->tracked.words[i]);
        has_changed |= now != old->words[i];
        group->tracked.words[i] = now;
    }
    return has_changed;
}

static void update_owners(struct page_owners *owners, struct page_group *group,
                          struct page_visit *visit, const struct page_bits *was_tracked)
{
    uint32_t old[PAGES];
    uint32_t new[PAGES];

    expand(group, old);
    for (size_t page = 0; page < PAGES; page++)
        new[page] = !page_bits_has(&group->tracked, page) ? OWNER_NONE
                    : page_bits_has(was_tracked, page)    ? old[page]
                                                          : OWNER_UNKNOWN;
    apply_labels(visit, new);
    account_changes(owners, visit, old, new);
    compress(group, new);
}

static bool is_full(const struct page_bits *bits)
{
    uint64_t all = UINT64_MAX;

    for (size_t i = 0; i < PAGEMAP_GROUP_WORDS; i++)
        all &= bits->words[i];
    return all == UINT64_MAX;
}

void page_owners_visit(struct page_owners *owners, struct page_visit *visit)
{
    struct page_group *group = map_get_pointer(&owners->groups, visit->group);
    struct page_bits was_tracked;

    if (!group) {
        group = memory_zeroed(1, sizeof *group);
        map_put(&owners->groups, visit->group, (uintptr_t)group);
        group->came_whole = is_full(&visit->states.present);
    }
    if (visit->needs_whole && !group->came_whole)
        visit->edge_sites[0] = visit->edge_sites[1] = 0;
    if (track(owners, group, visit, &was_tracked) || visit->label_count || visit->edge_sites[0] ||
        visit->edge_sites[1])
        update_owners(owners, group, visit, &was_tracked);
    if (!memcmp(&group->tracked, &(struct page_bits){0}, sizeof group->tracked)) {
        map_remove(&owners->groups, visit->group);
        free(group);
    }
}

bool page_owners_know(const struct page_owners *owners, uint64_t group)
{
    return map_get(&owners->groups, group) != 0;
}

uint32_t page_owners_find_huge(const struct page_owners *owners, uint64_t group)
{
    const struct page_group *found = map_get_pointer(&owners->groups, group);

    return found && found->came_whole && found->runs.count == 1 && found->runs.items->end == PAGES
               ? found->runs.items->owner / 2
               : 0;
}

static struct page_group *group_at(const struct page_owners *owners, size_t slot)
{
    return (struct page_group *)(uintptr_t)owners->groups.slots[slot].value;
}

void page_owners_list(const struct page_owners *owners, u64_vec *groups)
{
    groups->count = 0;
    for (size_t i = 0; i < owners->groups.capacity; i++)
        if (group_at(owners, i))
            vec_push(groups, owners->groups.slots[i].key);
}

void page_owners_renumber(struct page_owners *owners,
                          void (*renumber)(void *context, uint32_t *site), void *context)
{
    for (size_t i = 0; i < owners->groups.capacity; i++) {
        struct page_group *group = group_at(owners, i);

        for (size_t j = 0; group && j < group->runs.count; j++) {
            uint32_t *owner = &group->runs.items[j].owner;
            uint32_t site = *owner / 2;

            if (site)
                renumber(context, &site);
            *owner = site * 2 + *owner % 2;
        }
    }
}

void page_owners_clear(struct page_owners *owners,
                       void (*change)(void *context, uint32_t site, int64_t page_count),
                       void *context)
{
    struct page_visit visit = {.change = change, .context = context};

    for (size_t i = 0; i < owners->groups.capacity; i++) {
        struct page_group *group = group_at(owners, i);
        int64_t start = 0;

        if (!group)
            continue;
        vec_for_each (const struct owner_run, run, &group->runs) {
            account(owners, &visit, run->owner, start - run->end);
            start = run->end;
        }
        vec_free(&group->runs);
        free(group);
    }
    map_free(&owners->groups);
    *owners = (struct page_owners){0};
}
