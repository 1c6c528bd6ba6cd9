/* Gets the hooks going in the processes that the target has at one moment, and takes them out again
 * from those and their forks. Hooks that a process has are woken, and others are loaded. For the
 * sampler's thread. */
#ifndef DPROF_INJECT_ATTACHER_H
#define DPROF_INJECT_ATTACHER_H

#include "inject/hook_host.h"
#include "sampler/core/state.h"

struct attacher_sink {
    void (*attached)(void *context, bool sees_heap);
    void (*refused)(void *context, const char *reason);
    void *context;
};

/* The host is open. It and the sampler must outlive the attacher. */
struct attacher *attacher_create(struct hook_host *host, struct sampler *sampler,
                                 const struct attacher_sink *sink);
void attacher_destroy(struct attacher *attacher);

/* Works for a few milliseconds. Returns when it wants to be called again. */
uint64_t attacher_work(struct attacher *attacher);
/* Whether some process has been neither attached nor refused. */
bool attacher_is_busy(const struct attacher *attacher);
/* The longest for which it has kept a thread from its work. */
uint64_t attacher_pause_ns(const struct attacher *attacher);
/* The host's pools must have been stopped. It takes a second at most. */
void attacher_detach(struct attacher *attacher);

#endif
