/* Samples whose weight is known only later, as that of a brief thread's is once it has ended. */
#ifndef DPROF_SAMPLER_BACKEND_HELD_SAMPLES_H
#define DPROF_SAMPLER_BACKEND_HELD_SAMPLES_H

#include "sampler/backend/backend.h"

struct held_sample {
    struct sample sample; /* without its thread and frames */
    struct code_frame *frames;
    int cpu;
    uint64_t time_ns;
};

/* A zeroed one is empty. */
struct held_samples {
    VEC(struct held_sample) list;
};

/* Keeps a copy. Its weight only counts in relation to the others'. */
void held_samples_add(struct held_samples *held, const struct sample *sample, int cpu,
                      uint64_t time_ns);
void held_samples_drop_of_cpu(struct held_samples *held, int cpu);
/* Moves all of `source` into `held`, and returns their weight. */
uint64_t held_samples_take(struct held_samples *held, struct held_samples *source);

uint64_t held_samples_weight_ns(const struct held_samples *held);
/* Divides the time among the samples, and delivers and drops them. Returns how much they took. The
 * thread is as in struct sample. */
uint64_t held_samples_deliver(struct held_samples *held, struct sampler *sampler,
                              struct thread *thread, uint64_t time_ns);
void held_samples_free(struct held_samples *held);

#endif
