/* What a comparison or a merged snapshot can't know, as notices. A report gets those that bear on
 * it, and the screen, where the view can change, gets all; for it, `view` is NULL. */
#ifndef DPROF_QUERY_UNSEEN_NOTICES_H
#define DPROF_QUERY_UNSEEN_NOTICES_H

#include "query/table/view.h"

void notices_add_for_comparison(const struct profile *old, struct profile *new,
                                const struct query *query, const struct view *view);
/* An export has no rates. */
void notices_add_for_merge(struct profile *profile, const struct query *query,
                           const struct view *view, bool has_rates);

#endif
