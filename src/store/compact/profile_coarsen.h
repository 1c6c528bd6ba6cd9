/* Shrinks a profile's history, by merging old slices into longer ones. */
#ifndef DPROF_STORE_COMPACT_PROFILE_COARSEN_H
#define DPROF_STORE_COMPACT_PROFILE_COARSEN_H

#include "store/profile.h"

static inline size_t profile_history_budget_bytes(const struct profile *profile)
{
    return profile->cap_bytes / 4;
}

/* Returns false if the history is over its budget even as a single slice. */
bool profile_coarsen(struct profile *profile);
/* Doubles the length of all slices but the newest, which keep up to `spared_bytes`. The profile
 * must have a slice. */
void profile_coarsen_further(struct profile *profile, size_t spared_bytes);

#endif
