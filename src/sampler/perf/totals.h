/* Follows the CPU time of the target's processes by the kernel's own accounts, which include what
 * perf events can't count: the end of each exit, and part of each context switch. The sum may fall
 * short for a while, but never counts a child twice. */
#ifndef DPROF_SAMPLER_PERF_TOTALS_H
#define DPROF_SAMPLER_PERF_TOTALS_H

#include "target/target.h"

struct process_totals {
    uint64_t base_ns;     /* the sum at the start */
    uint64_t departed_ns; /* of processes that have ended, and whose parent isn't in the target */
    uint64_t next_ns;     /* reading them again before then would cost too much */
};

void perf_totals_start(struct process_totals *totals, struct target *target);
/* The process is about to leave the target. */
void perf_totals_note_end(struct process_totals *totals, const struct target *target,
                          struct process *process);
/* The time used since the start. */
uint64_t perf_totals_read(struct process_totals *totals, struct target *target);

#endif
