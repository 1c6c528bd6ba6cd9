/* Decides how much CPU time each ptrace sample stands for, and accounts for the rest.
 *
 * Finding a thread running earns it the CPU time of one round, and never what it used in earlier
 * bursts that no round saw. The scheduler's figures bound that, and what remains of them is charged
 * without a stack. On a busy machine threads are mostly preempted in system calls, and so are found
 * there too often; a stop in a system call therefore takes only system time. */
#ifndef DPROF_SAMPLER_PTRACE_LEDGER_H
#define DPROF_SAMPLER_PTRACE_LEDGER_H

#include "sampler/arch_registers.h"
#include "sampler/sampler.h"

struct ptrace_ledger {
    struct sampler *sampler;
    uint64_t start_boot_ns;
    int64_t unexplained_ns; /* of the processes' own totals, which include whatever has exited */
};

/* What the thread and its process used before the start is not counted. */
void ptrace_ledger_add(struct ptrace_ledger *ledger, struct thread *thread);
void ptrace_ledger_remove(struct ptrace_ledger *ledger, struct thread *thread);

/* Takes note of a thread's clocks. */
void ptrace_ledger_observe(struct ptrace_ledger *ledger, struct thread *thread,
                           struct run_time time, const struct task_stat *stat, uint64_t interval_ns,
                           bool follows_gap);
/* The weight of a sample that was found `interval_ns` after the round before. It may be 0. */
uint64_t ptrace_ledger_weigh(struct ptrace_ledger *ledger, struct thread *thread,
                             const struct stopped_state *state, uint64_t interval_ns);

/* Charges the time of threads and children that came and went between rounds. */
void ptrace_ledger_settle(struct ptrace_ledger *ledger, bool is_final);

#endif
