/* Weights a thread's CPU samples by how far into a run they fall. A run lasts from a wake-up to the
 * next wait.
 *
 * Switch records tell exactly how much time each phase of the runs took. Samples miss that by
 * chance, and also because a late timer tends to fire in a system call. So a phase whose samples
 * are behind gets heavier ones, until it has caught up. A zeroed structure is empty. */
#ifndef DPROF_SAMPLER_ESTIMATES_RUN_PHASES_H
#define DPROF_SAMPLER_ESTIMATES_RUN_PHASES_H

#include <stdint.h>

struct run_phases {
    int64_t *owed_ns;    /* to each phase; NULL before the first sample */
    int64_t period_ns;   /* of the latest */
    uint64_t sampled_ns; /* how far into the present run that was, or 0 */

    /* Sums over the latest runs: */
    double length_ns;
    double square_length;
    double sampled_length_ns;
    double sampled_count;
};

void run_phases_note_run(struct run_phases *phases, uint64_t length_ns);
/* `run_ns` is the thread's CPU time since it last woke. Returns the sample's new weight. */
uint64_t run_phases_weigh(struct run_phases *phases, uint64_t run_ns, uint64_t weight_ns);
/* Later samples there make up for that time, such as a weight that is taken back. */
void run_phases_owe(struct run_phases *phases, uint64_t run_ns, uint64_t time_ns);
/* By how much the weights are behind, and will catch up. */
int64_t run_phases_owed_ns(const struct run_phases *phases);
void run_phases_free(struct run_phases *phases);

#endif
