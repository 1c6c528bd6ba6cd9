/* What has to be known of a process's threads before a signal wakes one of them: when its wait
 * began, and whether it has children. A thread that hasn't run since the last look costs one read.
 */
#ifndef DPROF_SAMPLER_TRACER_SIBLINGS_H
#define DPROF_SAMPLER_TRACER_SIBLINGS_H

#include "base/map.h"
#include "sampler/tracer/wait_start.h"

/* A zeroed one is empty. */
struct siblings {
    VEC(struct sibling *) list;
    struct map by_tid;
    struct wait_starts *wait_starts;
    uint64_t next_pruning_ns;
};

/* `tids` are threads of the process. Its first is left out. */
void siblings_look(struct siblings *siblings, pid_t pid, const pid_vec *tids);
/* Whether a thread after the first could now be harmed by its own SIGCHLD. It follows a look. */
bool siblings_have_busy_parent(const struct siblings *siblings, pid_t pid, const pid_vec *tids);
/* For a thread that a signal has woken and stopped. It is late by two gaps between looks at most.
 */
uint64_t siblings_wait_start(const struct siblings *siblings, pid_t tid);

#endif
