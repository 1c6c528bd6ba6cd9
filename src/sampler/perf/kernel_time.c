#include "sampler/perf/kernel_time.h"

#include <sys/syscall.h>
#include <unistd.h>

#include "arch/sampled_registers.h"
#include "base/clock.h"
#include "sampler/offcpu/offcpu_sampler.h"
#include "sampler/perf/thread.h"
#include "target/modules/source.h"

enum {
    MAX_RETURNS = 256,
    /* A timer that fires on the last steps of a system call is put off until the call has returned,
     * and so gives a sample. The rest of a call that does little takes about that many times as
     * long as those steps. */
    CALL_FACTOR = 3,
    CLOCK_GAP_FACTOR = 3,
    MAX_OWED_CLAIMS = 4,
    TIMINGS = 5,
    CALLS_PER_TIMING = 20,
};

/* Samples come by chance. So they may claim some time that is still to come, and while a thread
 * gives such samples, some of its time waits for the next. */
#define SLACK_NS (24 * NS_PER_MS)
#define RETURN_MEMORY_NS (2 * NS_PER_S)
#define STEP_NS (10 * NS_PER_US) /* round weights compress better */

static uint64_t time_calls_ns(long number)
{
    uint64_t least_ns = UINT64_MAX;
    struct timespec time;

    for (int i = 0; i < TIMINGS; i++) {
        uint64_t start_ns = clock_now_ns();

        for (int j = 0; j < CALLS_PER_TIMING; j++)
            syscall(number, CLOCK_THREAD_CPUTIME_ID, &time);

        uint64_t length_ns = clock_now_ns() - start_ns;

        least_ns = MIN(least_ns, length_ns);
    }
    return MAX(least_ns, 1);
}

/* A call from the vDSO reads a clock, and what that costs differs much between machines. Few of
 * them give a sample, so it may take a multiple, to make up for gaps. */
static uint64_t call_factor(const struct sample *sample)
{
    static uint64_t clock_factor;

    if (strcmp(sample->frames[0].module->path, MODULE_VDSO) != 0)
        return CALL_FACTOR;
    if (!clock_factor) {
        uint64_t factor = time_calls_ns(SYS_clock_gettime) * CALL_FACTOR * CLOCK_GAP_FACTOR /
                          time_calls_ns(SYS_getppid);

        clock_factor = MAX(factor, CALL_FACTOR);
    }
    return clock_factor;
}

void perf_kernel_time_note_sample(struct sampler *sampler, const struct sample *sample,
                                  const struct registers *registers, uint64_t time_ns,
                                  bool follows_wait)
{
    struct held_samples *returns = &thread_account(sample->thread)->returns;
    struct sample in_call = *sample;

    if (!arch_has_just_returned(registers))
        return;
    offcpu_note_return(sampler->offcpu, sample, registers);
    in_call.leaf_marker = MARKER_KERNEL;
    in_call.weight_ns *= call_factor(sample);
    /* A call that waited is measured by the hole that it leaves. */
    if (follows_wait || returns->list.count == MAX_RETURNS)
        return;
    held_samples_add(returns, &in_call, 0, time_ns);
    perf_thread(sample->thread)->returned_ns = time_ns;
    perf_thread(sample->thread)->claim_ns = in_call.weight_ns;
}

/* For the time beyond that of light calls. What lies next to other waits gets no caller. */
static double weigh_heavy_time(const struct wait_share *share)
{
    return MAX(share->holes_ns, 0) +
           (share->site->cause.kind == WAIT_DISK ? share->wake_count * BLOCKING_CALLS_LIGHT_NS : 0);
}

static uint64_t deliver_blocking_calls(struct sampler *sampler, struct thread *thread,
                                       struct call_time time)
{
    struct offcpu_thread *own = offcpu_thread(thread);
    AUTO_FREE VEC(struct wait_share) waits = {0};
    double wake_count = 0;
    double heavy_ns = 0;
    uint64_t delivered_ns = 0;

    vec_for_each (const struct wait_share, share, &own->shares.list) {
        wake_count += share->wake_count;
        heavy_ns += weigh_heavy_time(share);
        if (share->site->stack.frame_count && share->wake_count > 0)
            vec_push(&waits, *share);
    }
    /* A delivery can add to the thread's own list. */
    vec_for_each (const struct wait_share, share, &waits) {
        struct sample sample = share->site->stack;
        double time_ns = time.other_ns * share->wake_count / wake_count;

        if (share->site->cause.kind == WAIT_DISK)
            time_ns += (time.all_ns - time.other_ns) * weigh_heavy_time(share) / heavy_ns;
        sample.thread = thread;
        sample.leaf_marker = MARKER_KERNEL;
        sample.weight_ns = (uint64_t)time_ns / STEP_NS * STEP_NS;
        if (sample.weight_ns)
            backend_add_sample(sampler, &sample);
        delivered_ns += sample.weight_ns;
    }
    return delivered_ns;
}

/* The latest keeps the claim to what they can't get yet. */
static uint64_t deliver_returns(struct sampler *sampler, struct thread *thread, uint64_t limit_ns)
{
    struct held_samples *returns = &thread_account(thread)->returns;
    uint64_t due_ns = held_samples_weight_ns(returns);
    struct held_samples owed = {0};

    if (due_ns > limit_ns) {
        const struct held_sample *latest = &vec_last(&returns->list);
        struct sample sample = latest->sample;

        sample.frames = latest->frames;
        sample.weight_ns = MIN(due_ns - limit_ns, MAX_OWED_CLAIMS * perf_thread(thread)->claim_ns);
        held_samples_add(&owed, &sample, 0, latest->time_ns);
        sample.thread = thread;
        offcpu_claim_stolen(sampler->offcpu, &sample, CLAIM_QUICK_CALLS,
                            due_ns - limit_ns - sample.weight_ns);
    }

    uint64_t delivered_ns = held_samples_deliver(returns, sampler, thread, MIN(due_ns, limit_ns));

    *returns = owed;
    return delivered_ns;
}

void perf_kernel_time_charge(struct sampler *sampler, struct thread *thread, uint64_t time_ns)
{
    struct perf_thread *own = perf_thread(thread);
    struct blocking_calls *calls = &offcpu_thread(thread)->blocking_calls;

    time_ns += own->spare_kernel_ns;
    time_ns -= deliver_blocking_calls(sampler, thread, blocking_calls_take(calls, time_ns));
    time_ns -= deliver_returns(sampler, thread, time_ns);
    own->spare_kernel_ns =
        own->returned_ns && own->reconciled_ns < own->returned_ns + RETURN_MEMORY_NS
            ? MIN(time_ns, SLACK_NS)
            : 0;
    time_ns -= own->spare_kernel_ns;
    time_ns -= deliver_blocking_calls(sampler, thread, blocking_calls_take_tails(calls, time_ns));
    if (time_ns)
        backend_charge(sampler, thread, MARKER_KERNEL, time_ns);
}

void perf_kernel_time_flush(struct sampler *sampler, struct thread *thread)
{
    perf_thread(thread)->returned_ns = 0;
    if (perf_thread(thread)->spare_kernel_ns)
        perf_kernel_time_charge(sampler, thread, 0);
}
