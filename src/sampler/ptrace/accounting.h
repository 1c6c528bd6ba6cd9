/* Decides how much CPU time each ptrace sample stands for, and accounts for the rest.
 *
 * Finding a thread running gives its sample the CPU time of one round, and never what it used in
 * earlier bursts that no round saw. The scheduler's figures bound that, and what remains of them is
 * charged without a stack. On a busy machine threads are mostly preempted in system calls, and so
 * are found there too often; a stop in a system call therefore takes only system time.
 *
 * A thread that only one round sees stands for others that no round saw. Its sample's weight
 * comes from what the processes' totals leave unexplained. */
#ifndef DPROF_SAMPLER_PTRACE_ACCOUNTING_H
#define DPROF_SAMPLER_PTRACE_ACCOUNTING_H

#include "arch/sampled_registers.h"
#include "sampler/backend/held_samples.h"

struct ptrace_accounting {
    struct sampler *sampler;
    uint64_t start_boot_ns;
    int64_t unexplained_ns; /* of the processes' own totals, which include whatever has exited */
    int64_t unexplained_system_ns; /* the part of that in the kernel */
    struct held_samples brief;
    struct held_samples brief_in_calls;
    uint64_t brief_credit_ns; /* what those may take */
    uint64_t taken_ns;        /* by all other threads */
    uint64_t command_ns;      /* the last total of a launched command that has ended, or 0 */
    bool has_charged;         /* any time of brief threads */
};

/* What the thread and its process used before the start is not counted. */
void ptrace_accounting_add(struct ptrace_accounting *accounting, struct thread *thread);
void ptrace_accounting_remove(struct ptrace_accounting *accounting, struct thread *thread);

/* Takes note of a thread's clocks. */
void ptrace_accounting_observe(struct ptrace_accounting *accounting, struct thread *thread,
                               struct run_time time, const struct task_stat *stat,
                               uint64_t interval_ns, bool follows_gap);
/* The weight of a sample that was found `interval_ns` after the round before. It may be 0. */
uint64_t ptrace_accounting_weigh(struct ptrace_accounting *accounting, struct thread *thread,
                                 const struct stopped_state *state, uint64_t interval_ns);

/* The user time that stops in system calls have left over, if it is much, and all of one burst. */
uint64_t ptrace_accounting_take_backlog(struct ptrace_accounting *accounting,
                                        struct thread *thread);
/* Keeps a weighed sample, in case its thread proves to be brief. */
void ptrace_accounting_hold(struct sample sample, uint64_t interval_ns);

/* Reads the processes' totals, which can't be done once they are reaped. It drops the processes
 * that are gone, and returns whether all were still there. */
bool ptrace_accounting_update(struct ptrace_accounting *accounting);
/* Charges the time of threads and children that came and went between rounds. */
void ptrace_accounting_reconcile(struct ptrace_accounting *accounting, bool is_final);

#endif
