/* What the two back ends implement, and the help that they share. */
#ifndef DPROF_SAMPLER_BACKEND_BACKEND_H
#define DPROF_SAMPLER_BACKEND_BACKEND_H

#include "base/clock.h"
#include "sampler/sampler.h"
#include "unwind/unwinder.h"

/* A longer delay means that dprof was held up. */
#define BACKEND_GAP_NS (300 * NS_PER_MS)

static inline uint64_t backend_period_ns(const struct sampler *sampler)
{
    return NS_PER_S / sampler->frequency_hz;
}

/* Each sets `ops`, `backend` and `frequency_hz`. The target holds the processes already. */
bool perf_sampler_start(struct sampler *sampler, const struct sampler_config *config,
                        struct error *error);
bool ptrace_sampler_start(struct sampler *sampler, const struct sampler_config *config,
                          struct error *error);

/* Unwinds a thread's user stack into `sampler->frames`, after the first `skipped` of them. */
struct unwind_result backend_unwind(struct sampler *sampler, struct thread *thread,
                                    const struct registers *registers, struct stack_copy stack,
                                    size_t skipped);

void backend_notice(struct sampler *sampler, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
/* Whether the calling thread has used over that share of a core. It is taken over a whole second,
 * since loading one module is no sign of overload. */
bool backend_is_overloaded(struct sampler *sampler, unsigned percent);
/* The watcher's rounds and the chore, which a back end fits in between its own work. */
uint64_t backend_other_work_due_ns(const struct sampler *sampler);
void backend_do_other_work(struct sampler *sampler);
bool backend_has_ended(const struct sampler *sampler);

#endif
