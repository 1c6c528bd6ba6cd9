/* Shrinks a profile's catalog, by folding its lightest series into "[other]". */
#ifndef DPROF_STORE_COMPACT_PROFILE_FOLD_H
#define DPROF_STORE_COMPACT_PROFILE_FOLD_H

#include "store/profile.h"

/* Starts a generation, whose catalog has only what cells refer to, and as much as fits. */
void profile_fold(struct profile *profile, size_t budget_bytes);

#endif
