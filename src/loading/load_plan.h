/* Whether an inspected process can take the hooks, and the addresses that the stub needs there.
 * Each error starts with the name that it is given. */
#ifndef DPROF_LOADING_LOAD_PLAN_H
#define DPROF_LOADING_LOAD_PLAN_H

#include "abi/stub_call.h"
#include "loading/hook_library.h"
#include "loading/inspection.h"

struct load_plan {
    struct stub_call call;    /* without what belongs to a thread, or a request */
    uint64_t lock_timeout_ns; /* for the loader's lock; the caller sets it */
    uint64_t stub_start;
    uint64_t stub_end;
    bool needs_first_thread;
    const struct hook_library *library; /* NULL if the process has it, and its stub */
};

/* `libraries` are the 64-bit and the 32-bit one, which it reads if need be. */
bool load_plan_make(struct load_plan *plan, const struct inspection *inspection,
                    struct hook_library libraries[2], const char *name, struct error *error);
/* For preloaded hooks, which are known to wake unharmed under that many seccomp filters. */
bool load_plan_check_waking(pid_t pid, uint32_t harmless_count, const char *name,
                            struct error *error);

#endif
