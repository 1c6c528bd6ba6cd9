/* Gets a pool that dprof reads: dprof's own, or where that is out of reach, as after a change of
 * user, a new one that is sent to it. It never waits. A process with a limit on its memory
 * may make a small one too. */
#ifndef DPROF_HOOKS_POOL_CONNECT_H
#define DPROF_HOOKS_POOL_CONNECT_H

#include "abi/hook_control.h"

struct connection {
    const struct pool *pool;
    bool has_foreign_ids;
    int unsent_fd; /* of a new pool that dprof has to fetch, for the caller to close; or -1 */
};

/* Only with `is_asked`, for a dprof that is watching this process, can a pool stay unsent. */
bool connect_to_dprof(const struct hook_request *request, bool is_asked,
                      struct connection *connection);
/* Sends dprof a library's file, which the program may delete as soon as it has loaded it. */
void connect_offer_library(const struct hook_setting *setting, struct pool_header *header,
                           const char *path);

#endif
