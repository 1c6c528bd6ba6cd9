/* Which site made each of a process's pages resident.
 *
 * The kernel says which pages are there, and sampled faults say only whose they are. So amounts are
 * exact at any sampling rate and page size, and a page that is given back stops counting. A new
 * page goes to the nearest sample that is within twice its period, or that other new pages join it
 * to. A zeroed structure is empty. */
#ifndef DPROF_COLLECT_RESIDENT_PAGE_OWNERS_H
#define DPROF_COLLECT_RESIDENT_PAGE_OWNERS_H

#include "base/map.h"
#include "base/vec.h"
#include "procfs/memory/pagemap.h"

struct page_label {
    uint64_t page; /* its number */
    uint32_t site; /* not 0, and below 2^30 */
    uint32_t period;
};

struct page_owners {
    struct map groups;     /* by their numbers */
    int64_t tracked_count; /* of pages, with or without an owner */
    /* Of those that have one: */
    int64_t anonymous_count;
    int64_t file_count;
};

struct page_visit {
    uint64_t group;
    struct page_states states;
    bool is_first; /* its pages may be older than the recording, unless a sample is near */
    const struct page_label *labels; /* in the group, by page and then by time */
    size_t label_count;
    /* The sites of the new pages that adjoin the group below and above, or 0. The visit replaces
     * them by those of its own first and last page, if it gives those an owner. */
    uint32_t edge_sites[2];
    bool needs_whole; /* those count only if the group is a new huge page */

    void (*change)(void *context, uint32_t site, int64_t page_count);
    void *context;
};

void page_owners_visit(struct page_owners *owners, struct page_visit *visit);
bool page_owners_know(const struct page_owners *owners, uint64_t group);
/* The site of a group whose pages all came at once, as those of a huge page do; or 0. */
uint32_t page_owners_find_huge(const struct page_owners *owners, uint64_t group);
/* Replaces the list with the numbers of the groups that have been seen with pages. */
void page_owners_list(const struct page_owners *owners, u64_vec *groups);
/* Passes each site to a function that may renumber it. */
void page_owners_renumber(struct page_owners *owners,
                          void (*renumber)(void *context, uint32_t *site), void *context);
/* Reports every page as given back, unless `change` is NULL, and leaves the structure empty. */
void page_owners_clear(struct page_owners *owners,
                       void (*change)(void *context, uint32_t site, int64_t page_count),
                       void *context);

#endif
