/* What hooks connect to: the pool, the setting that names it, and a socket for the pools of
 * processes that can't reach dprof's, and for libraries. One thread uses a host at a time. */
#ifndef DPROF_INJECT_HOOK_HOST_H
#define DPROF_INJECT_HOOK_HOST_H

#include "abi/hook_setting.h"
#include "base/error.h"
#include "base/os/account.h"
#include "base/vec.h"
#include "inject/robust_pools.h"
#include "target/modules/offered_files.h"

struct hook_config {
    uint64_t flags; /* as in struct hook_setting */
    size_t pool_bytes;
};

/* Mapped until the receiver drops it. */
struct received_pool {
    void *memory;
    size_t size_bytes;
    pid_t pid; /* of the process that made it */
    bool has_foreign_ids;
    struct account user; /* its user, if it came over the socket */
};

struct hook_host {
    uint64_t flags;
    size_t pool_bytes;
    struct robust_pools pools;
    void *environment_room;

    /* While it is open: */
    struct hook_setting setting;
    char setting_text[HOOK_SETTING_BYTES];
    int pool_fd;
    int socket_fd;
    void *memory;                    /* of the pool */
    VEC(int) clients;                /* connections whose pool hasn't come yet */
    VEC(struct received_pool) taken; /* and not yet received */
    struct offered_files libraries;
};

/* Both are for the thread that owns the robust list. The host must stay at its address. A zeroed
 * one can be freed. */
void hook_host_init(struct hook_host *host, const struct hook_config *config);
void hook_host_free(struct hook_host *host);

/* Each opening has a new pool and setting. */
bool hook_host_open(struct hook_host *host, struct error *error);
/* Returns dprof's environment with the hooks added, which lasts as long as the host. Otherwise it
 * returns NULL, and the error says why the command goes without. */
char *const *hook_host_open_for(struct hook_host *host, char *const *command, struct error *error);
/* Lets no more processes connect. */
void hook_host_stop_listening(struct hook_host *host);
void hook_host_close(struct hook_host *host);

/* Accepts a pool that a process couldn't send. The caller closes the descriptor. */
bool hook_host_take(struct hook_host *host, int fd, pid_t pid, bool has_foreign_ids);
/* Takes in the pools and libraries that have been sent. It never blocks. `context` is the host. */
void hook_host_listen(void *context);
/* Never blocks. Returns false when no more pools are waiting. */
bool hook_host_receive(struct hook_host *host, struct received_pool *pool);
void hook_host_drop(struct hook_host *host, const struct received_pool *pool);

#endif
