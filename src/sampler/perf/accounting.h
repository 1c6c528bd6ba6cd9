/* Accounts for the CPU time that samples miss, so that totals are right without them:
 *
 * - Without privilege, the kernel drops samples that land in it. A thread's run time, less its
 *   samples, is then charged to "[kernel]".
 * - A thread's timer stands still during a part of each context switch. With privilege, that is
 *   all that its run time has over its samples, and it is charged in the same way.
 * - A thread without events has its user time charged to "[unsampled]", and the rest likewise.
 * - Each thread starts a new sampling period on each CPU, so one that runs briefly may get no
 *   sample at all. The events' own total shows that time, which goes to the samples of
 *   bursts as far as they account for it, and otherwise to "[unsampled]".
 * - Events are removed before the end of an exit. The processes' own totals show that time, which
 *   goes to "[kernel]". */
#ifndef DPROF_SAMPLER_PERF_ACCOUNTING_H
#define DPROF_SAMPLER_PERF_ACCOUNTING_H

#include "sampler/perf/bursts.h"

struct perf_accounting {
    struct sampler *sampler;
    struct perf_events *events;
    struct perf_bursts *bursts;
    bool has_missed_cpu; /* the target may have run on a CPU without events */

    /* Since the last attach: */
    uint64_t explained_ns;      /* of the events' total: sampled, lost, charged or written off */
    uint64_t exit_allowance_ns; /* the most that threads which exited since then can have hidden */
    uint64_t advanced_ns;       /* charged for periods that live threads have yet to finish */
    uint64_t read_ns;           /* when that total was last read */
    bool has_exits;             /* since then */
    uint64_t stolen_ns;         /* by which samples exceed the threads' run time */
    bool has_charged;           /* any time of brief threads */

    /* For the processes' own totals: */
    uint64_t totals_base_ns; /* their sum when they were started */
    uint64_t departed_ns; /* of processes that have ended, and whose parent isn't in the target */
    uint64_t next_totals_ns;  /* reading them again before then would cost too much */
    uint64_t counted_base_ns; /* the events' total when those were started */
    uint64_t uncounted_ns;    /* charged since then, for time beyond the events' total */
    bool needs_restart;       /* of those totals */

    size_t next_quiet_thread;
    bool has_lost_samples; /* so the threads' own figures no longer compare */
};

/* Starts afresh, after each attach. */
void perf_accounting_start(struct perf_accounting *accounting);
/* Each counts the time that has been run so far as accounted for. */
void perf_accounting_rebase(struct perf_accounting *accounting);
void perf_accounting_rebase_thread(const struct thread *thread);
void perf_accounting_note_exit(struct perf_accounting *accounting, const struct thread *thread,
                               uint64_t time_ns);
/* The process is about to leave the target. */
void perf_accounting_note_process_end(struct perf_accounting *accounting, struct process *process);
/* Records up to `drained_ns` have been handled. */
void perf_accounting_reconcile(struct perf_accounting *accounting, uint64_t drained_ns,
                               bool is_final);

#endif
