/* Gets a pool that dprof reads: dprof's own, or where that is out of reach, as after a change of
 * user, a new one that is sent to it. It keeps no descriptor, and never waits. */
#ifndef DPROF_HOOKS_CONNECT_H
#define DPROF_HOOKS_CONNECT_H

#include "abi/hook_setting.h"
#include "abi/pool.h"

bool connect_to_dprof(const struct hook_setting *setting, struct pool *pool, bool *has_foreign_ids);

#endif
