/* Joins recordings into one profile. Each is seen twice: first all are planned, then all are added.
 *
 * They are laid out by the wall clock, without the times in which none ran. Each keeps its threads
 * and locks apart under a source's name. Parts of one recording share that, and what two of them
 * have in common counts once. A zeroed merger is ready. */
#ifndef DPROF_STORE_COMPACT_MERGER_H
#define DPROF_STORE_COMPACT_MERGER_H

#include "store/profile.h"

struct merged_input {
    char *source;
    uint64_t recording;        /* the same for parts of one; 0 if that can't be told */
    int64_t origin_ns;         /* of its times, on the wall clock */
    struct time_range covered; /* without what an earlier part has */
    int64_t shift_ns;          /* from its times to the merged ones */
    size_t first;              /* the earliest part of its recording */
    bool continues;            /* from where an earlier part ends */
    uint64_t resumed_ns; /* if the next part comes after a gap: its start, in the merged times */
};

struct level_change {
    uint64_t time_ns;
    enum metric_id metric;
    int64_t amount;
};

struct merger {
    VEC(struct merged_input) inputs;
    VEC(struct level_change) changes;
    struct profile *profile;
    bool has_pauses;
    bool has_overlaps;
};

/* `name` is that of the input's file. */
void merger_plan(struct merger *merger, const struct profile *input, const char *name);
/* The profile is empty, and must outlive the merger. */
void merger_start(struct merger *merger, struct profile *profile);
/* `index` counts the calls of merger_plan. */
void merger_add(struct merger *merger, size_t index, const struct profile *input);
void merger_finish(struct merger *merger);
void merger_free(struct merger *merger);

#endif
