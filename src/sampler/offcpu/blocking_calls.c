#include "sampler/offcpu/blocking_calls.h"

#include "base/clock.h"
#include "base/vec.h"

/* Wider margins would take in more of other calls, and more noise. */
#define BEFORE_WAIT_NS (70 * NS_PER_US)
#define AFTER_WAIT_NS (20 * NS_PER_US)
/* Only a call that starts disk I/O does much work itself. Beside others, more than this is likely
 * to be another call's, such as that of a write before a read. */
#define LIGHT_CALL_NS (10 * NS_PER_US)
#define FAR_MEMORY_NS ((double)(2 * NS_PER_S))
#define FAR_PRIOR_NS ((double)(10 * NS_PER_MS))
#define MAX_BALANCE_NS ((double)(20 * NS_PER_MS))

void blocking_calls_note_sample(struct blocking_calls *calls, uint64_t on_cpu_ns,
                                uint64_t weight_ns)
{
    calls->sampled_ns += weight_ns;
    calls->latest_at_ns = calls->run_ns + on_cpu_ns;
    *(calls->latest_at_ns < AFTER_WAIT_NS ? &calls->early_ns : &calls->latest_ns) = weight_ns;
}

void blocking_calls_note_preemption(struct blocking_calls *calls, uint64_t on_cpu_ns)
{
    calls->run_ns += on_cpu_ns;
}

void blocking_calls_note_wait(struct blocking_calls *calls, uint64_t on_cpu_ns)
{
    uint64_t run_ns = calls->run_ns + on_cpu_ns;
    uint64_t near_ns = MIN(run_ns, BEFORE_WAIT_NS + AFTER_WAIT_NS);
    uint64_t near_sampled_ns =
        calls->early_ns + (run_ns < calls->latest_at_ns + BEFORE_WAIT_NS ? calls->latest_ns : 0);

    calls->wait_count++;
    calls->near.run_ns += (double)near_ns;
    calls->near.sampled_ns += (double)near_sampled_ns;
    calls->far.run_ns += (double)(run_ns - near_ns);
    calls->far.sampled_ns += (double)(calls->sampled_ns - near_sampled_ns);
    calls->run_ns = calls->sampled_ns = calls->early_ns = calls->latest_ns = 0;
}

/* Only what the margins lack beyond the rest counts, since other calls leave holes everywhere. */
struct call_time blocking_calls_take(struct blocking_calls *calls, uint64_t limit_ns)
{
    struct sampled_time *far = &calls->far;
    double user_share = MIN((far->sampled_ns + FAR_PRIOR_NS) / (far->run_ns + FAR_PRIOR_NS), 1);
    double fading = FAR_MEMORY_NS / MAX(far->run_ns, FAR_MEMORY_NS);
    double due_ns = calls->balance_ns + calls->near.run_ns * user_share - calls->near.sampled_ns;
    double taken_ns = MIN(MAX(due_ns, 0), (double)limit_ns);
    struct call_time time = {taken_ns, MIN(taken_ns, (double)(calls->wait_count * LIGHT_CALL_NS))};

    calls->balance_ns = MAX(MIN(due_ns - taken_ns, MAX_BALANCE_NS), -MAX_BALANCE_NS);
    calls->near = (struct sampled_time){0};
    *far = (struct sampled_time){far->run_ns * fading, far->sampled_ns * fading};
    calls->wait_count = 0;
    return time;
}
