#include "collect/resident/page_survey.h"

#include <unistd.h>

#include "base/clock.h"
#include "base/os/io.h"
#include "procfs/maps.h"

enum {
    LEAST_DRIFT_BYTES = 128 * 1024,
    DRIFT_FRACTION = 1024, /* of RSS */
    VAST_GROUPS = 4096,
    VAST_FACTOR = 16, /* times RSS */
    SHARING_GROUPS = 64,
};

struct reading {
    struct page_survey *survey;
    const struct survey_turn *turn;
    int fd;
};

static uint64_t group_bytes(void)
{
    return PAGEMAP_GROUP_PAGES * (uint64_t)getpagesize();
}

static void add_mapping(void *context, const struct maps_line *line)
{
    const struct reading *reading = context;
    struct page_survey *survey = reading->survey;
    struct group_range range = {line->start / group_bytes(), (line->end - 1) / group_bytes() + 1};

    if (!line->is_readable || (int64_t)line->start < 0)
        return;
    if (range.end - range.first > VAST_GROUPS &&
        (line->end - line->start) / VAST_FACTOR > (uint64_t)reading->turn->rss_bytes)
        vec_push(&survey->vast, range);
    else if (survey->unread.count && vec_last(&survey->unread).end >= range.first)
        vec_last(&survey->unread).end = range.end;
    else
        vec_push(&survey->unread, range);
}

static struct reading start_reading(struct page_survey *survey, const struct survey_turn *turn)
{
    struct reading reading = {survey, turn, pagemap_open(turn->tid)};

    if (!survey->has_mappings && reading.fd >= 0)
        procfs_read_maps(turn->tid, add_mapping, &reading);
    survey->has_mappings = true;
    return reading;
}

static bool is_unread(const struct page_survey *survey, uint64_t group)
{
    const struct group_range *unread = vec_floor(&survey->unread, group);
    const struct group_range *vast = vec_floor(&survey->vast, group);

    return ((unread && group < unread->end) || (vast && group < vast->end)) &&
           !page_owners_know(&survey->owners, group);
}

/* Returns the visit as page_owners_visit leaves it. */
static struct page_visit visit_group(const struct reading *reading, struct page_visit visit)
{
    visit.is_first = is_unread(reading->survey, visit.group);
    visit.change = reading->turn->change;
    visit.context = reading->turn->context;
    if (!pagemap_read(reading->fd, visit.group * PAGEMAP_GROUP_PAGES, PAGEMAP_GROUP_PAGES,
                      &visit.states))
        return (struct page_visit){0};
    page_owners_visit(&reading->survey->owners, &visit);
    return visit;
}

/* Follows new pages out of a group, for as long as they go on, but not into the group `limit`.
 * Returns their site if they reach that, or else 0. */
static uint32_t spread(const struct reading *reading, struct page_visit visit, bool is_upwards,
                       uint64_t limit)
{
    for (uint32_t site; (site = visit.edge_sites[is_upwards]);) {
        struct page_visit next = {.group = is_upwards ? visit.group + 1 : visit.group - 1,
                                  .needs_whole = visit.needs_whole};

        if (next.group == limit)
            return site;
        if (clock_now_ns() > reading->turn->deadline_ns)
            break;
        next.edge_sites[!is_upwards] = site;
        visit = visit_group(reading, next);
    }
    return 0;
}

/* A group's own labels come before its neighbours', but they may all be of other memory. */
void page_survey_follow(struct page_survey *survey, const struct survey_turn *turn,
                        const struct page_label *labels, size_t count)
{
    struct reading reading = start_reading(survey, turn);
    uint32_t site_below = 0;

    for (size_t first = 0, end = 0; first < count && clock_now_ns() < turn->deadline_ns;
         first = end) {
        uint64_t group = labels[first].page / PAGEMAP_GROUP_PAGES;

        while (end < count && labels[end].page / PAGEMAP_GROUP_PAGES == group)
            end++;

        struct page_visit visit =
            visit_group(&reading, (struct page_visit){.group = group,
                                                      .labels = labels + first,
                                                      .label_count = end - first,
                                                      .edge_sites = {site_below}});

        if (!site_below)
            spread(&reading, visit, false, UINT64_MAX);
        site_below = spread(&reading, visit, true,
                            end < count ? labels[end].page / PAGEMAP_GROUP_PAGES : UINT64_MAX);
    }
    io_close(&reading.fd);
}

static int64_t untracked_bytes(const struct page_survey *survey, int64_t rss_bytes)
{
    return rss_bytes - survey->owners.tracked_count * getpagesize();
}

bool page_survey_wants_sweep(const struct page_survey *survey, int64_t rss_bytes)
{
    return !survey->has_mappings || survey->unread.count || survey->sweep.count ||
           llabs(untracked_bytes(survey, rss_bytes) - survey->settled_bytes) >
               MAX(LEAST_DRIFT_BYTES, rss_bytes / DRIFT_FRACTION);
}

/* A huge page takes one fault, which is rarely the sampled one. So it goes to its neighbour's site.
 */
static void revisit(const struct reading *reading, uint64_t group)
{
    const struct page_owners *owners = &reading->survey->owners;

    visit_group(reading, (struct page_visit){.group = group});

    uint32_t site = page_owners_find_huge(owners, group);
    struct page_visit huge = {.group = group, .edge_sites = {site, site}, .needs_whole = true};

    for (int is_upwards = 0; site && is_upwards <= 1; is_upwards++)
        if (!page_owners_know(owners, is_upwards ? group + 1 : group - 1))
            spread(reading, huge, is_upwards, UINT64_MAX);
}

void page_survey_sweep(struct page_survey *survey, const struct survey_turn *turn)
{
    struct reading reading = start_reading(survey, turn);

    if (!survey->unread.count && !survey->sweep.count)
        page_owners_list(&survey->owners, &survey->sweep);
    while (survey->unread.count && clock_now_ns() < turn->deadline_ns) {
        struct group_range *range = &vec_last(&survey->unread);

        visit_group(&reading, (struct page_visit){.group = range->end - 1});
        survey->unread.count -= --range->end == range->first;
    }
    while (survey->sweep.count && clock_now_ns() < turn->deadline_ns)
        revisit(&reading, survey->sweep.items[--survey->sweep.count]);
    survey->settled_bytes = untracked_bytes(survey, turn->rss_bytes);
    io_close(&reading.fd);
}

/* The groups are listed in the order of their hashes, so the first few are a fair sample. */
double page_survey_measure_sharing(const struct page_survey *survey, pid_t tid)
{
    AUTO_FREE u64_vec groups = {0};
    struct page_states states;
    int fd = pagemap_open(tid);
    double all = 0;
    double shared = 0;

    page_owners_list(&survey->owners, &groups);
    for (size_t i = 0; i < MIN(groups.count, SHARING_GROUPS); i++) {
        pagemap_read(fd, groups.items[i] * PAGEMAP_GROUP_PAGES, PAGEMAP_GROUP_PAGES, &states);
        for (size_t j = 0; j < PAGEMAP_GROUP_WORDS; j++) {
            uint64_t anonymous = states.present.words[j] & ~states.file.words[j];

            all += __builtin_popcountll(anonymous);
            shared += __builtin_popcountll(anonymous & ~states.exclusive.words[j]);
        }
    }
    io_close(&fd);
    return all > 0 ? shared / all : 0;
}

void page_survey_clear(struct page_survey *survey, const struct survey_turn *turn)
{
    page_owners_clear(&survey->owners, turn->change, turn->context);
    vec_free(&survey->unread);
    vec_free(&survey->vast);
    vec_free(&survey->sweep);
    *survey = (struct page_survey){.has_mappings = true};
}
