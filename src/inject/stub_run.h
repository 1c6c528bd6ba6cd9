/* Makes one thread of a running process load and call the hooks, if any is at a safe point. Only
 * one is ever stopped at a time. For the sampler's thread. */
#ifndef DPROF_INJECT_STUB_RUN_H
#define DPROF_INJECT_STUB_RUN_H

#include "inject/safe_point.h"
#include "loading/load_plan.h"

struct stub_run {
    struct sampler *sampler;
    const struct inspection *inspection;
    const struct load_plan *plan;
    size_t *cursor; /* as for safe_point_list */

    /* The results: */
    enum safe_point best_point;
    bool has_entered;
    struct stub_result result; /* with a descriptor of dprof's own, which the caller closes */
    int cause;                 /* the errno with which ptrace was last refused, on that thread */
    pid_t refused_tid;
    uint64_t pause_ns; /* the longest */
};

/* Looks for a safe point for a few milliseconds at most. */
void stub_run_try(struct stub_run *run);

#endif
