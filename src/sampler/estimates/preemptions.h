/* A thread's preemptions: when the latest were, and how much of their time was in system calls.
 *
 * Most can strike anywhere, so CPU samples stand for their stacks. But a call that wakes another
 * thread often loses the CPU to that one, and hardly a CPU sample falls on the spot. A zeroed
 * structure is empty. */
#ifndef DPROF_SAMPLER_ESTIMATES_PREEMPTIONS_H
#define DPROF_SAMPLER_ESTIMATES_PREEMPTIONS_H

#include "sampler/estimates/seen_waits.h"
#include "sampler/estimates/wait_shares.h"

struct preempted_call {
    struct wait_site *site;
    double time_ns;
};

struct preemptions {
    struct preemption_log *latest;
    struct cpu_sample_log *cpu_samples;
    struct seen_waits seen[2]; /* by whether they were handovers */

    /* Lately, while there were records: */
    VEC(struct preempted_call) calls;
    double count;   /* of all preemptions */
    double time_ns; /* likewise */
};

/* `call` is NULL for one that could have struck anywhere, here and below. */
void preemptions_add(struct preemptions *preemptions, struct wait_site *call,
                     const struct timed_wait *wait);
/* How much of that recent time the latest took. */
uint64_t preemptions_overlap_ns(const struct preemptions *preemptions, uint64_t from_ns,
                                uint64_t to_ns);

void preemptions_note_sample(struct preemptions *preemptions, struct wait_sites *sites,
                             struct wait_site *call, const struct timed_wait *wait,
                             bool is_handover);
/* Draws the call of one that wasn't seen. Returns false if none like it has been. */
bool preemptions_guess(struct preemptions *preemptions, const struct timed_wait *wait,
                       bool is_handover, struct wait_site **call);

/* `run_ns` is the thread's CPU time since it last woke. */
void preemptions_note_cpu_sample(struct preemptions *preemptions, struct wait_sites *sites,
                                 const struct sample *sample, uint64_t run_ns);
/* The site of a recent CPU sample that was as far into its run, or NULL. A time slice runs out at
 * some points of a run more often than at others. */
struct wait_site *preemptions_locate(const struct preemptions *preemptions,
                                     const struct timed_wait *wait);

/* For each tick with records. */
void preemptions_fade(struct preemptions *preemptions);
/* Gives the calls their usual share of the unseen time of that many preemptions without records.
 * They get at least their usual time for each, or a few long ones that were measured would take
 * much of it. */
void preemptions_divide(const struct preemptions *preemptions, struct wait_shares *shares,
                        uint64_t count);

void preemptions_mark(const struct preemptions *preemptions);
void preemptions_free(struct preemptions *preemptions);

#endif
