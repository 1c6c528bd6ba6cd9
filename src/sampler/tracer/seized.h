/* The list of threads that the tracer has seized. */
#ifndef DPROF_SAMPLER_TRACER_SEIZED_H
#define DPROF_SAMPLER_TRACER_SEIZED_H

#include <sys/wait.h>

#include "sampler/tracer/tracee.h"

enum {
    SEIZED_LOOK_OPTIONS = WEXITED | WNOHANG | WNOWAIT | __WALL, /* for waitid */
};

struct seized {
    pid_t child; /* the tracer's own, which is reaped only when dprof says so; or 0 */
    VEC(struct tracee *) list;
    struct tracee_tools tools;
};

static inline bool seized_has_ended(const siginfo_t *report)
{
    return report->si_pid && report->si_code != CLD_TRAPPED;
}

/* There is one in a process, and it stays at its address. SIGCHLD must be blocked. */
void seized_init(struct seized *seized, pid_t child, byte_vec *outbox);
/* Traces a thread without stopping it. Returns 0 or an errno. It waits for an exec to end. */
int seized_take(const struct seized *seized, pid_t tid);
/* The same for all of `tids` but the first thread. Those that weren't traced yet become escorts. */
void seized_take_escorts(struct seized *seized, pid_t pid, const pid_vec *tids);
struct tracee *seized_add(struct seized *seized, pid_t pid, pid_t tid);
/* Returns NULL unless it is traced. */
struct tracee *seized_find(const struct seized *seized, pid_t tid);
/* For one that has ended. Its parent hears of that only after this. */
void seized_reap(const struct seized *seized, pid_t tid);
void seized_drop_released(struct seized *seized);

#endif
