/* What every back end keeps to reconcile its samples with the kernel's figures of CPU time. */
#ifndef DPROF_SAMPLER_BACKEND_CPU_ACCOUNT_H
#define DPROF_SAMPLER_BACKEND_CPU_ACCOUNT_H

#include "sampler/backend/held_samples.h"

struct thread_account {
    uint64_t run_ns;    /* its run time that is recorded, or that precedes the recording */
    uint64_t system_ns; /* the part of that in the kernel */
    bool is_uncovered;  /* it can't be sampled */
    struct held_samples held;
    struct held_samples returns; /* from system calls, whose time is still to be charged */
};

struct process_account {
    uint64_t total_ns;         /* its CPU time with that of its reaped children, as last read */
    bool is_counted_by_parent; /* which may have left the target */

    /* The kernel drops the CPU time of children whose parent ignores SIGCHLD or has set
     * SA_NOCLDWAIT. /proc doesn't show that flag, so both are known by their effect: */
    bool autoreaps;         /* its children's time doesn't go into its total */
    uint64_t reaped_faults; /* as in struct task_stat */
    uint64_t reaped_ns;     /* when that value was first read */
    uint64_t next_check_ns;
};

static inline struct thread_account *thread_account(const struct thread *thread)
{
    return thread->slots[THREAD_SLOT_ACCOUNT];
}

static inline struct process_account *process_account(const struct process *process)
{
    return process->slots[PROCESS_SLOT_ACCOUNT];
}

/* For a thread that is being removed. It keeps the parent's `autoreaps` up to date, and sets the
 * sampler's `autoreaping_parent` once a brief child's time has been dropped. */
void cpu_account_note_end(struct sampler *sampler, const struct thread *thread);
void cpu_account_free(const struct thread *thread);
size_t cpu_account_count_uncovered(const struct target *target);

/* By how much the value exceeds the base, or 0. */
static inline uint64_t excess(uint64_t value, uint64_t base)
{
    return value - MIN(base, value);
}

#endif
