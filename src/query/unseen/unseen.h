/* What a view can't see. Each view is about some aspects of the target. Checks compare those with
 * what the kernel measured and with what is known of the target, and each gap is one sentence. */
#ifndef DPROF_QUERY_UNSEEN_UNSEEN_H
#define DPROF_QUERY_UNSEEN_UNSEEN_H

#include "query/unseen/gap.h"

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
