/* Where a pool lies in the process. Chunks are taken lowest first, so only its start is mapped, and
 * that grows on demand.
 *
 * A thread may write to a pool long after that has stopped, so none is ever unmapped. Private pages
 * take its place, and pools take turns at two addresses. */
#ifndef DPROF_HOOKS_POOL_POOL_MAPPING_H
#define DPROF_HOOKS_POOL_POOL_MAPPING_H

#include "abi/pool.h"

/* One thread at a time opens and closes. The first returns NULL on failure. */
const struct pool *pool_mapping_open(int fd, size_t size_bytes);
/* Gives back the latest pool. */
void pool_mapping_close(void);
/* Sees to it that so many of the pool's chunks are mapped. */
bool pool_mapping_reach(const struct pool *pool, uint32_t chunk_count);

#endif
