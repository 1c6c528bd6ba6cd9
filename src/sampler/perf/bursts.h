/* Finds stacks for threads that end too soon for the usual samples.
 *
 * An inherited event starts with a whole period, so a thread's last part of a period is never
 * sampled, and for a brief thread that is all of it. While threads end often, those that start them
 * get a second set of events, which samples much faster but is only on in short bursts. A thread's
 * burst samples since its last usual one are held until it ends. They then stand for the last parts
 * of all such threads, and share the time that the accounting finds missing. */
#ifndef DPROF_SAMPLER_PERF_BURSTS_H
#define DPROF_SAMPLER_PERF_BURSTS_H

#include "sampler/backend/held_samples.h"
#include "sampler/perf/events.h"

/* A zeroed one is idle. */
struct perf_bursts {
    /* Whether threads end often: */
    unsigned end_count;
    uint64_t counted_since_ns;
    uint64_t wanted_until_ns;
    uint64_t resting_until_ns; /* no set is opened before then */

    event_fds fds;         /* of the sampling events */
    event_fds counter_fds; /* one for each set, which counts between bursts as well */
    struct map sets;       /* from an event's id to the number of its set */
    uint32_t set_count;
    uint32_t closed_count; /* the sets up to this number are closed */
    uint64_t opened_ns;    /* the last of them */
    uint64_t period_ns;
    uint64_t next_ns;
    uint64_t cost_ns; /* of one, smoothed */
    uint64_t random;

    /* What is still to be delivered for threads that have ended: */
    struct held_samples ended;
    uint64_t sampled_ns; /* by all their burst samples, held or not */
    int64_t credit_ns;
    size_t ended_count; /* lately, as is the next */
    uint64_t estimated_ns;
    uint64_t counted_ns; /* the events' totals when that was last worked out */
    uint64_t counted_in_bursts_ns;
};

/* Closes the events. More can be opened later. */
void perf_bursts_close(struct perf_bursts *bursts, struct perf_events *events);

void perf_bursts_note_start(struct perf_bursts *bursts, struct perf_events *events,
                            struct thread *parent, struct thread *thread, uint64_t time_ns);
void perf_bursts_note_end(struct perf_bursts *bursts, struct thread *thread, uint64_t time_ns);

/* When the next burst is due, or UINT64_MAX. */
uint64_t perf_bursts_due_ns(const struct perf_bursts *bursts);
/* Runs a burst if one is due, and returns after it. */
void perf_bursts_run(struct perf_bursts *bursts, struct perf_events *events);

/* Whether a sample of that event is worth unwinding and holding. */
bool perf_bursts_want(const struct perf_bursts *bursts, const struct thread *thread, uint64_t id);
void perf_bursts_hold(const struct perf_bursts *bursts, struct sample sample, int cpu,
                      uint64_t time_ns);
/* The thread has had a usual sample, which stands for its time on that CPU so far. */
void perf_bursts_note_sample(struct thread *thread, int cpu);

/* Delivers the samples of threads that have ended. Returns their weight, at most `missing_ns`. */
uint64_t perf_bursts_deliver(struct perf_bursts *bursts, struct sampler *sampler,
                             uint64_t missing_ns);

#endif
