/* Why a thread is off its CPU, from its state and the system call that it is in. */
#ifndef DPROF_SAMPLER_OFFCPU_WAIT_REASON_H
#define DPROF_SAMPLER_OFFCPU_WAIT_REASON_H

#include "procfs/descriptor_names.h"
#include "procfs/task.h"
#include "sampler/core/sample.h"

struct wait_reason {
    enum wait_kind kind;
    struct descriptor subject; /* or a word such as "timer"; empty if nothing is known */
};

struct wait_site {
    pid_t tid;
    char state;                      /* as in struct task_stat */
    const struct blocked_call *call; /* NULL if it is hidden */
    bool is_compat;                  /* the call came from 32-bit code */
};

void wait_reason_find(struct descriptor_names *names, const struct wait_site *site,
                      struct wait_reason *reason);

#endif
