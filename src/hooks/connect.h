/* Gets a pool that dprof reads: dprof's own, or where that is out of reach, as after a change of
 * user, a new one that is sent to it. It never waits.
 *
 * A thread may write to a pool long after that has stopped, so none is ever unmapped. Private pages
 * take its place, and pools take turns at two addresses. */
#ifndef DPROF_HOOKS_CONNECT_H
#define DPROF_HOOKS_CONNECT_H

#include "abi/hook_control.h"

struct connection {
    const struct pool *pool;
    size_t size_bytes;
    bool has_foreign_ids;
    int unsent_fd; /* of a new pool that dprof has to fetch, for the caller to close; or -1 */
};

/* Only with `is_asked`, for a dprof that is watching this process, can a pool stay unsent. */
bool connect_to_dprof(const struct hook_request *request, bool is_asked,
                      struct connection *connection);
/* Gives back the latest pool. */
void connect_leave(void);
/* Makes every system call that connecting can, to no lasting effect. */
void connect_rehearse(void);

#endif
