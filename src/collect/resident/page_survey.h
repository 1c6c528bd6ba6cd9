/* Decides which of a process's pages to look at: those around new samples at once, and all that are
 * known whenever the kernel's count says that something else has changed. A zeroed one is for a
 * process that may have had pages before the recording. */
#ifndef DPROF_COLLECT_RESIDENT_PAGE_SURVEY_H
#define DPROF_COLLECT_RESIDENT_PAGE_SURVEY_H

#include "collect/resident/page_owners.h"

struct group_range {
    uint64_t first;
    uint64_t end;
};

struct page_survey {
    struct page_owners owners;
    bool has_mappings;              /* the next two have been filled */
    VEC(struct group_range) unread; /* mappings whose old pages are still to be listed */
    VEC(struct group_range) vast;   /* those that are too large and sparse for that */
    u64_vec sweep;                  /* the groups that are still to be visited again */
    int64_t settled_bytes;          /* RSS less the tracked pages, as the last sweep ended */
};

struct survey_turn {
    pid_t tid;
    int64_t rss_bytes;
    uint64_t deadline_ns;
    void (*change)(void *context, uint32_t site, int64_t page_count);
    void *context;
};

/* The labels are in the order of their pages. */
void page_survey_follow(struct page_survey *survey, const struct survey_turn *turn,
                        const struct page_label *labels, size_t count);
bool page_survey_wants_sweep(const struct page_survey *survey, int64_t rss_bytes);
void page_survey_sweep(struct page_survey *survey, const struct survey_turn *turn);
/* The part of the anonymous pages that other processes have too, by a sample of them. */
double page_survey_measure_sharing(const struct page_survey *survey, pid_t tid);
/* Gives back every page, and leaves a survey of a process that has just called exec. The turn needs
 * only its function, which may be NULL. */
void page_survey_clear(struct page_survey *survey, const struct survey_turn *turn);

#endif
