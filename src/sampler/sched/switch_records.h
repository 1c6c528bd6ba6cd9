/* The events that write a record at each context switch, which later threads and children inherit.
 *
 * Even an event that is off slows a switch. So when the records cost over their share of the
 * budget, all the events are closed, and threads are polled until the target is calmer. */
#ifndef DPROF_SAMPLER_SCHED_SWITCH_RECORDS_H
#define DPROF_SAMPLER_SCHED_SWITCH_RECORDS_H

#include "sampler/perf/source.h"
#include "sampler/sched/load.h"

struct switch_records {
    struct perf_source *source;
    struct perf_stream *stream;
    struct offcpu_state *state;
    const struct sched_load *load;
    event_fds fds;
    bool is_open;
    bool is_refused; /* by the kernel */
    bool has_overflowed;
    struct sched_credit credit;
    uint64_t covered_change_count; /* of the target, when all its threads had been tried */
    uint64_t next_cover_ns;
    uint64_t opened_ns;
    uint64_t closed_until_ns;
    uint64_t rest_ns; /* how long they stay closed next time */
};

/* The first four members must be set. */
void switch_records_init(struct switch_records *records);
/* The records up to `drained_ns` have been handled. */
void switch_records_run(struct switch_records *records, double share, uint64_t drained_ns);
void switch_records_close(struct switch_records *records, uint64_t drained_ns);
void switch_records_note_start(struct switch_records *records, const struct thread *parent,
                               struct thread *thread, uint64_t time_ns);

#endif
