/* Offers the hooks to a command that dprof starts: finds the libraries, makes the pool and the
 * command's environment, and receives the pools of processes that can't reach dprof's. */
#ifndef DPROF_SAMPLER_HOOK_HOST_H
#define DPROF_SAMPLER_HOOK_HOST_H

#include <sys/types.h>

#include "abi/hook_setting.h"
#include "abi/program_kind.h"
#include "base/error.h"
#include "base/vec.h"

struct hook_config {
    uint64_t flags; /* as in struct hook_setting */
    size_t pool_bytes;
};

struct hook_host {
    struct hook_setting setting;
    char setting_text[HOOK_SETTING_BYTES];
    int pool_fd;
    int socket_fd;
    void *memory; /* of the pool */
    size_t pool_bytes;
    char *library;
    void *environment_room;
    VEC(int) callers; /* connections whose pool hasn't come yet */
};

/* Mapped; the receiver unmaps it. */
struct received_pool {
    void *memory;
    size_t size_bytes;
    bool has_foreign_ids;
};

/* On failure the error says why the command's heap can't be seen, and the host is closed. */
bool hook_host_open(struct hook_host *host, const struct hook_config *config, const char *command,
                    struct error *error);
void hook_host_close(struct hook_host *host);
/* dprof's own, with the hooks added. It lasts as long as the host. */
char *const *hook_host_environment(struct hook_host *host);
/* Never blocks. Returns false when no more pools are waiting. */
bool hook_host_receive(struct hook_host *host, struct received_pool *pool);
/* Says why a program of that kind goes without hooks. */
void hook_host_explain(enum program_kind kind, const char *name, struct error *error);

#endif
