/* What ticks before a profile's kept range leave to it: the latest levels, and whatever was
 * acquired and not released, by the time of its birth. */
#ifndef DPROF_STORE_PROFILE_CARRY_H
#define DPROF_STORE_PROFILE_CARRY_H

#include "store/profile.h"

/* Takes the cells of a tick with that start, which are in normal form. */
void profile_carry(struct profile *profile, uint64_t start_ms, const cell_vec *cells);
/* Brings all that was carried into normal form. */
void profile_carry_settle(struct profile *profile);

#endif
