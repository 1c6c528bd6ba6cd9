#include "sampler/perf/kernel_time.h"

#include "arch/sampled_registers.h"
#include "sampler/backend/cpu_account.h"
#include "sampler/offcpu/offcpu_sampler.h"

enum {
    MAX_RETURNS = 256,
    /* A timer that fires on the last steps of a system call is put off until the call has returned,
     * and so gives a sample. The rest of any call takes at least as long as those steps. So with
     * this factor, the caller is never further from its true time than without. */
    CALL_FACTOR = 2,
};

#define STEP_NS (10 * NS_PER_US) /* round weights compress better */

void perf_kernel_time_note_sample(struct sampler *sampler, const struct sample *sample,
                                  const struct registers *registers, uint64_t time_ns, int cpu)
{
    struct held_samples *returns = &thread_account(sample->thread)->returns;
    struct sample in_call = *sample;
    bool follows_wait = offcpu_note_user_sample(sample, time_ns, cpu);

    if (!arch_has_just_returned(registers))
        return;
    offcpu_note_return(sampler->offcpu, sample, registers);
    in_call.leaf_marker = MARKER_KERNEL;
    /* A call that waited is measured by the hole that it leaves. */
    if (!follows_wait && returns->list.count < MAX_RETURNS)
        held_samples_add(returns, &in_call, 0, time_ns);
}

static uint64_t deliver_blocking_calls(struct sampler *sampler, struct thread *thread,
                                       uint64_t limit_ns)
{
    struct offcpu_thread *own = offcpu_thread(thread);
    AUTO_FREE VEC(struct wait_share) waits = {0};
    struct call_time time = blocking_calls_take(&own->blocking_calls, limit_ns);
    double wake_count = 0;
    double disk_count = 0;
    uint64_t delivered_ns = 0;

    vec_for_each (const struct wait_share, share, &own->shares.list) {
        wake_count += share->wake_count;
        disk_count += share->site->cause.kind == WAIT_DISK ? share->wake_count : 0;
        if (share->site->stack.frame_count && share->wake_count > 0)
            vec_push(&waits, *share);
    }
    /* A delivery can add to the thread's own list. */
    vec_for_each (const struct wait_share, share, &waits) {
        struct sample sample = share->site->stack;
        double other_ns = time.other_ns / wake_count;
        double each_ns = share->site->cause.kind == WAIT_DISK
                             ? other_ns + (time.all_ns - time.other_ns) / disk_count
                             : other_ns;

        sample.thread = thread;
        sample.leaf_marker = MARKER_KERNEL;
        sample.weight_ns = (uint64_t)(each_ns * share->wake_count) / STEP_NS * STEP_NS;
        if (sample.weight_ns)
            backend_add_sample(sampler, &sample);
        delivered_ns += sample.weight_ns;
    }
    return delivered_ns;
}

void perf_kernel_time_charge(struct sampler *sampler, struct thread *thread, uint64_t time_ns)
{
    struct held_samples *returns = &thread_account(thread)->returns;

    time_ns -= held_samples_deliver(returns, sampler, thread,
                                    MIN(CALL_FACTOR * held_samples_weight_ns(returns), time_ns));
    time_ns -= deliver_blocking_calls(sampler, thread, time_ns);
    if (time_ns)
        backend_charge(sampler, thread, MARKER_KERNEL, time_ns);
}
