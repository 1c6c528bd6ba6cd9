/* What a back end implements to sample CPU time, and the functions that it calls. */
#ifndef DPROF_SAMPLER_BACKEND_BACKEND_H
#define DPROF_SAMPLER_BACKEND_BACKEND_H

#include "sampler/core/state.h"

struct backend_ops {
    const char *name;
    bool follows_mappings; /* it hears of each mapping, exec, fork and exit as that happens */
    /* Of its own state, in THREAD_SLOT_BACKEND and PROCESS_SLOT_BACKEND: */
    size_t thread_bytes;
    size_t process_bytes;

    /* Sets `backend`, `frequency_hz` and `start_ns`. The target holds the processes already. If it
     * fails, it leaves nothing to destroy. */
    bool (*start)(struct sampler *sampler, const struct sampler_config *config,
                  struct error *error);
    void (*destroy)(struct sampler *sampler);
    /* A thread has been found in /proc, or is about to leave the target. */
    void (*thread_found)(struct sampler *sampler, struct thread *thread);
    void (*thread_removed)(struct sampler *sampler, struct thread *thread);
    /* Delivers the samples up to the deadline. */
    enum sampler_status (*run_until)(struct sampler *sampler, uint64_t deadline_ns, int wake_fd);
    /* Delivers what it sums for each tick, before the waits are. May be NULL. */
    void (*flush)(struct sampler *sampler, uint64_t end_ns, bool is_final);
    /* Delivers what is due, and then leaves the target alone, or takes it up again. While it is
     * paused, `run_until` only follows which threads there are. */
    void (*pause)(struct sampler *sampler);
    void (*resume)(struct sampler *sampler);
    /* Stops sampling, and delivers what is left. */
    void (*finish)(struct sampler *sampler);
};

extern const struct backend_ops perf_backend;
extern const struct backend_ops ptrace_backend;

/* These deliver CPU time as in struct sample_sink, unless the sampler is muted. */
void backend_add_sample(struct sampler *sampler, const struct sample *sample);
void backend_extend_sample(struct sampler *sampler, struct thread *thread, uint64_t time_ns);
void backend_charge(struct sampler *sampler, struct thread *thread, const char *marker,
                    uint64_t time_ns);
void backend_add_lost(struct sampler *sampler, uint64_t count, uint64_t time_ns);

/* Whether the calling thread has used over that share of a core. It is taken over a whole second,
 * since loading one module is no sign of overload. */
bool backend_is_overloaded(struct sampler *sampler, unsigned percent);
/* The off-CPU sampler's rounds and the timer, which a back end fits in between its own work. */
uint64_t backend_other_work_due_ns(const struct sampler *sampler);
void backend_do_other_work(struct sampler *sampler);
bool backend_has_ended(const struct sampler *sampler);

static inline uint64_t backend_period_ns(const struct sampler *sampler)
{
    return NS_PER_S / sampler->frequency_hz;
}

#endif
