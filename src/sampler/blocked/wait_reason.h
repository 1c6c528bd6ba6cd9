/* Why a thread is off its CPU, from its state and the system call that it is in. */
#ifndef DPROF_SAMPLER_BLOCKED_WAIT_REASON_H
#define DPROF_SAMPLER_BLOCKED_WAIT_REASON_H

#include "procfs/descriptor_names.h"
#include "procfs/task.h"
#include "sampler/core/wait_site.h"

struct wait_reason {
    struct wait_cause cause;   /* without a futex's identity */
    struct descriptor subject; /* or a word such as "timer"; empty if nothing is known */
    bool may_be_shared;        /* a futex that the call doesn't declare private */
    uint32_t expected;         /* in that futex */
};

struct wait_facts {
    pid_t tid;
    char state;                      /* as in struct task_stat */
    const struct blocked_call *call; /* NULL if it is hidden */
    bool is_compat;                  /* the call came from 32-bit code */
};

/* Without `names`, the wait may be over, so nothing is read from the thread. */
void wait_reason_find(struct descriptor_names *names, const struct wait_facts *facts,
                      struct wait_reason *reason);

#endif
