/* What a view can't see. Each view is about some aspects of the target. Checks compare those with
 * what the kernel measured and with what is known of the target, and each gap is one sentence. */
#ifndef DPROF_QUERY_UNSEEN_UNSEEN_H
#define DPROF_QUERY_UNSEEN_UNSEEN_H

#include "query/query.h"

/* A set of aspects has the bits of enum collected, for the resources as a whole, and these for
 * their parts. A view has those of its metric, and can add to them. */
enum aspect {
    ASPECT_STACKS = 1 << 16,
    ASPECT_HEAP = 1 << 17, /* and not mappings, descriptors or threads */
    ASPECT_HELD = 1 << 18, /* how much memory is held, or how that changes */
    ASPECT_LEAKS = 1 << 19,
    ASPECT_LATENCIES = 1 << 20,
    ASPECT_HOLDS = 1 << 21,
    ASPECT_DEADLOCKS = 1 << 22,
};

/* From the most pressing down. */
enum gap_weight {
    GAP_HIDDEN,  /* nothing else on the screen shows it */
    GAP_NOTE,    /* no gap, but a way to misread the rows; it is for people alone */
    GAP_EVIDENT, /* the header, a row or a notice shows it too */
    GAP_BLUR,    /* likewise, and "nothing found" still holds */
};

struct gap {
    char *text;
    enum gap_weight weight;
    bool is_in_summary; /* among its other findings */
};

/* A zeroed structure is empty. */
struct unseen {
    VEC(struct gap) gaps; /* by weight */
};

struct view;

/* Replaces the gaps with those of that view of the engine's last query. */
void unseen_find(struct unseen *unseen, const struct query_engine *engine, const struct view *view);
/* Adds those of the old side of a comparison. One that only a side has names that side. */
void unseen_add_old_side(struct unseen *unseen, const struct query_engine *old,
                         const struct view *view);
void unseen_free(struct unseen *unseen);
/* Whether "nothing found" would mislead. */
bool unseen_is_blind(const struct unseen *unseen);
/* The same for some aspects alone, whatever the query's metric. */
bool unseen_is_blind_to(const struct query_engine *engine, unsigned aspects);
/* Whether a figure for those aspects is too low, with nothing else on the screen to show it. */
bool unseen_hides_some(const struct query_engine *engine, unsigned aspects);

#endif
