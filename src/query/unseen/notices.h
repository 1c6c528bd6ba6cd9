/* What a comparison or a merged snapshot can't know, as notices. A report gets those that bear on
 * it, and the screen, where the view can change, gets all. */
#ifndef DPROF_QUERY_UNSEEN_NOTICES_H
#define DPROF_QUERY_UNSEEN_NOTICES_H

#include "cli/options.h"

void notices_add_for_comparison(const struct profile *old, struct profile *new,
                                const struct options *options);
void notices_add_for_merge(struct profile *profile, const struct options *options);

#endif
