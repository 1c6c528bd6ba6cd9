/* The state that the files of the perf back end share. */
#ifndef DPROF_SAMPLER_PERF_PERF_SAMPLER_H
#define DPROF_SAMPLER_PERF_PERF_SAMPLER_H

#include "sampler/backend/backend.h"
#include "sampler/perf/bursts.h"
#include "sampler/perf/events.h"
#include "sampler/perf/totals.h"

/* Finds the CPU time that samples miss. All of it counts from the last attach. */
struct perf_accounting {
    uint64_t explained_ns;      /* of the events' total: sampled, lost, charged or written off */
    uint64_t exit_allowance_ns; /* the most that threads which exited since then can have hidden */
    uint64_t advanced_ns;       /* charged for periods that live threads have yet to finish */
    uint64_t read_ns;           /* when that total was last read */
    bool has_exits;             /* since then */
    uint64_t stolen_ns;         /* by which samples exceed the threads' run time */
    bool has_charged;           /* any time of brief threads */
    struct process_totals totals;
    uint64_t counted_base_ns; /* the events' total when those were started */
    uint64_t uncounted_ns;    /* charged since then, for time beyond the events' total */
    bool needs_restart;       /* of those totals */
    size_t next_quiet_thread;
    bool needs_rebase; /* samples were lost, so the threads' own figures no longer compare */
};

struct perf_sampler {
    struct sampler *sampler;
    struct perf_events events;
    struct perf_accounting accounting;
    struct perf_bursts bursts;
    struct module *kernel; /* NULL if the kernel hides its addresses */
    uint64_t record_time_ns;
    int record_cpu;
    uint64_t reported_lost; /* of the present events' own count */
    uint64_t early_lost;    /* reported from that count, before the record that says so */

    /* What the records have asked for: */
    bool needs_resync;
    bool needs_longer_stacks;
    bool was_throttled;

    /* For lowering the rate: */
    uint32_t overflow_history; /* a bit for each recent tick */
    uint64_t next_refresh_ns;

    /* For finding new CPUs: */
    size_t next_checked_thread;
    uint64_t next_check_ns;
    pid_t vanished_tid;  /* it has ended, and no record has said so yet */
    bool lacks_cpu;      /* one was refused a ring */
    bool has_missed_cpu; /* the target may have run there, without events */

    uint64_t spare[PERF_RING_MAX_RECORD_BYTES / sizeof(uint64_t)];
};

/* perf_records.c: handles the records up to a time, in order. Returns whether a ring was full. */
bool perf_records_drain(struct perf_sampler *perf, uint64_t until_ns);
/* Reports the losses that no record has told of yet. */
void perf_records_flush_lost(struct perf_sampler *perf);

/* perf_accounting.c */
void perf_accounting_start(struct perf_sampler *perf);
void perf_accounting_note_exit(struct perf_sampler *perf, const struct thread *thread);
/* Records up to `drained_ns` have been handled. */
void perf_accounting_reconcile(struct perf_sampler *perf, uint64_t drained_ns, bool is_final);

#endif
