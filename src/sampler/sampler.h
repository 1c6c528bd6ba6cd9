/* Samples the stacks of running processes, through perf events or ptrace.
 *
 * A sampler is created on one thread and then run, to its end, on one other thread. Times are on
 * the monotonic clock. */
#ifndef DPROF_SAMPLER_SAMPLER_H
#define DPROF_SAMPLER_SAMPLER_H

#include "sampler/core/state.h"

/* Starts sampling. Under BACKEND_AUTO it falls back to ptrace, and gives notice of why. */
struct sampler *sampler_create(const struct sampler_config *config, const struct sample_sink *sink,
                               struct error *error);
void sampler_destroy(struct sampler *sampler);
/* Delivers the samples up to the deadline. */
enum sampler_status sampler_run_until(struct sampler *sampler, uint64_t deadline_ns, int wake_fd);
/* Stops sampling, and delivers what is left. */
void sampler_finish(struct sampler *sampler);
/* Nothing is measured in between. With `discards`, nor is anything that came before. */
void sampler_pause(struct sampler *sampler, bool discards);
void sampler_resume(struct sampler *sampler);
/* Delivers the waits and switches up to the end of a tick. */
void sampler_flush(struct sampler *sampler, uint64_t end_ns, bool is_final);
/* Whether the process is the last of those that have outlived a launched command. */
bool sampler_ends_with(const struct sampler *sampler, pid_t pid);
/* How much of that recent time the thread spent preempted, as far as that is known. */
uint64_t sampler_preempted_ns(const struct sampler *sampler, pid_t tid, uint64_t from_ns,
                              uint64_t to_ns);
size_t sampler_count_uncovered(const struct sampler *sampler);

#endif
