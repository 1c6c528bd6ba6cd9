/* Writes a profile that is in memory as a snapshot. */
#ifndef DPROF_STORE_SNAPSHOT_PROFILE_SAVE_H
#define DPROF_STORE_SNAPSHOT_PROFILE_SAVE_H

#include "store/profile.h"
#include "store/snapshot/snapshot_writer.h"

/* Writes everything so far, and flushes it. The result is complete unless its source was cut. */
bool profile_save(const struct profile *profile, struct snapshot_writer *snapshot,
                  struct error *error);

#endif
