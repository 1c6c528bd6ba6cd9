/* Estimates the CPU time that a thread spends in the calls in which it waits, as far as that can't
 * be sampled. That time lies right before and after the waits, and leaves a hole in the samples
 * there. The timer's beat is followed through the thread's switches, so the hole is measured
 * against the samples that were due, and not against chance. A zeroed structure is empty. */
#ifndef DPROF_SAMPLER_ESTIMATES_BLOCKING_CALLS_H
#define DPROF_SAMPLER_ESTIMATES_BLOCKING_CALLS_H

#include <stdbool.h>

#include "base/clock.h"
#include "base/vec.h"
#include "sampler/estimates/run_phases.h"

/* Only a call that starts disk I/O does much work itself. Beside others, more than this and the
 * switch is likely to be another call's, such as that of a write before a read. */
#define BLOCKING_CALLS_LIGHT_NS ((double)(10 * NS_PER_US))

/* Weighted moments of one run, which lasts from a wake-up to the next wait. */
struct run_marks {
    uint64_t all_ns;
    struct run_mark {
        uint64_t at_ns; /* how long the thread had run by then */
        uint64_t weight_ns;
    } first, latest; /* the latter is set from the second on */
};

struct sampled_time {
    double holes_ns;   /* the weight of the timer's beats in it that gave no sample */
    double sampled_ns; /* and of those that gave one */
};

struct sample_timer {
    uint32_t period_ns;
    uint32_t left_ns;
    uint32_t switch_count; /* since its last sample */
    struct run_mark hole;  /* its last beat, if that gave no sample; else of no weight */
    bool is_hole_near;     /* to a wait */
};

enum sample_cover {
    COVERS_USER,
    COVERS_KERNEL,    /* too, so there are no holes */
    COVERS_UNORDERED, /* likewise, but samples don't come in order with the switches */
};

struct blocking_calls {
    enum sample_cover cover;         /* its user sets that */
    struct run_phases phases;        /* they weight samples and holes alike */
    VEC(struct sample_timer) timers; /* for each CPU */
    int32_t drift_ns; /* how much longer they run at each switch than the records say */

    /* Of the present run: */
    uint64_t followed_ns;
    struct run_marks holes; /* the beats that gave no sample */
    struct run_marks samples;

    struct sampled_time near; /* to a wait, and not yet in the balance */
    uint64_t wait_count;      /* likewise */
    struct sampled_time far;  /* lately */
    double near_holes_ns;     /* likewise */
    double balance_ns;
    double tails_ns; /* that can still be taken */

    /* Without records, a wait is taken to be like those that had them: */
    uint64_t polled_count; /* not yet in the balance */
    double measured_ns;    /* lately, as is the next */
    double measured_count;

    /* The scheduler counts a part of each switch as CPU time, and the records as waiting. */
    double excess_ns;      /* of the former over the records' time on a CPU, in this batch */
    uint64_t switch_count; /* likewise */
    uint32_t batch_count;
    double overlap_ns; /* for each switch, lately */
};

struct timed_sample {
    uint64_t weight_ns;  /* for its phase */
    uint64_t skipped_ns; /* of the beats that it came too late for, since the CPU was stolen */
    bool follows_wait;
};

/* Those of a run that are near the wait before it, and near the one after it. */
struct near_holes {
    uint64_t early_ns;
    uint64_t late_ns;
};

/* `run_ns` is the thread's CPU time since it last woke. */
struct timed_sample blocking_calls_note_sample(struct blocking_calls *calls, int cpu,
                                               uint64_t run_ns, uint64_t weight_ns);
void blocking_calls_note_preemption(struct blocking_calls *calls, int cpu, uint64_t run_ns);
struct near_holes blocking_calls_note_wait(struct blocking_calls *calls, int cpu, uint64_t run_ns);
void blocking_calls_note_polled_waits(struct blocking_calls *calls, uint64_t count);
/* For CPU time that the scheduler has counted while there were records. */
void blocking_calls_note_run_time(struct blocking_calls *calls, uint64_t time_ns);

struct call_time {
    double all_ns;
    double other_ns; /* the most of that which waits can explain, if none was for a disk */
};

/* The time since the last call, up to a limit. */
struct call_time blocking_calls_take(struct blocking_calls *calls, uint64_t limit_ns);
/* Starting disk I/O now and then takes far longer than usual, which leaves no hole near a wait. So
 * those calls get a little more, out of time that nothing else explains. */
struct call_time blocking_calls_take_tails(struct blocking_calls *calls, uint64_t limit_ns);
/* Of the time that the limits have held back. The scheduler's total lacks what a hypervisor steals,
 * while samples and holes both have it. */
int64_t blocking_calls_take_unpaid(struct blocking_calls *calls, int64_t limit_ns);
/* The part of the latest holes that lay near waits. */
double blocking_calls_share_of_holes(const struct blocking_calls *calls);
void blocking_calls_free(struct blocking_calls *calls);

#endif
