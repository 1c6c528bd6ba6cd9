#include "sampler/offcpu/wait_accounting.h"

#include "base/clock.h"
#include "sampler/offcpu/thread.h"

enum {
    CORRECTION_FINDS = 8, /* how many finds an error is spread over */
};

#define STEP_NS NS_PER_MS /* round weights compress better */
#define RUNNABLE_STEP_NS (10 * NS_PER_MS)
#define CLOCK_LAG_NS (20 * NS_PER_MS) /* a running thread's clock lags by less than this */
#define MAX_UNRECORDED_NS (250 * NS_PER_MS)
#define SAMPLE_TIMEOUT_NS (200 * NS_PER_MS)

static uint64_t whole_steps(int64_t time_ns)
{
    return (uint64_t)MAX(time_ns, 0) / STEP_NS * STEP_NS;
}

static void charge_without_stack(const struct sample_sink *sink, struct thread *thread,
                                 enum wait_kind kind, uint64_t time_ns)
{
    struct sample sample = {
        .thread = thread, .leaf_marker = MARKER_UNSAMPLED, .is_whole = true, .weight_ns = time_ns};

    sink->wait(sink->context, &sample, kind, "");
}

static uint64_t take_runnable(struct offcpu_thread *own)
{
    uint64_t taken_ns = own->runnable_ns / RUNNABLE_STEP_NS * RUNNABLE_STEP_NS;

    own->runnable_ns -= taken_ns;
    own->unsampled_ns = 0;
    return taken_ns;
}

/* A thread that is preempted waits where it ran, so CPU samples stand for those stacks too. */
void wait_accounting_note_cpu_sample(const struct sample_sink *sink, struct sample sample)
{
    struct offcpu_thread *own = offcpu_thread(sample.thread);

    own->sampled_ns = own->polled_ns;
    sample.weight_ns = take_runnable(own);
    if (sample.weight_ns)
        sink->wait(sink->context, &sample, WAIT_CPU, "");
}

static void begin_wait(struct blocked_reader *reader, struct thread *thread, uint64_t weight_ns)
{
    const struct sample_sink *sink = &reader->sampler->sink;

    reader->sample.weight_ns = weight_ns;
    sink->begin_wait(sink->context, &reader->sample, reader->reason.kind,
                     reader->reason.subject.name);
    offcpu_thread(thread)->unrecorded_ns -= (int64_t)weight_ns;
    offcpu_thread(thread)->is_provisional = reader->reason.subject.is_provisional;
    offcpu_thread(thread)->has_old_maps = reader->has_old_maps;
}

void wait_accounting_extend(struct blocked_reader *reader, struct thread *thread, uint64_t until_ns)
{
    const struct sample_sink *sink = &reader->sampler->sink;
    struct offcpu_thread *own = offcpu_thread(thread);
    uint64_t time_ns = whole_steps((int64_t)(until_ns - own->recorded_until_ns));

    if (!own->is_blocked || !time_ns)
        return;
    own->recorded_until_ns += time_ns;
    if (sink->extend_wait(sink->context, thread, time_ns))
        own->unrecorded_ns -= (int64_t)time_ns;
    else if ((own->is_blocked = blocked_stack_read(reader, thread)))
        begin_wait(reader, thread, time_ns);
}

void wait_accounting_close(struct blocked_reader *reader, struct thread *thread)
{
    if (offcpu_thread(thread)->runnable_ns >= RUNNABLE_STEP_NS)
        charge_without_stack(&reader->sampler->sink, thread, WAIT_CPU,
                             take_runnable(offcpu_thread(thread)));
}

void wait_accounting_restart(struct thread *thread, uint64_t now_ns)
{
    offcpu_thread(thread)->unrecorded_ns = 0;
    offcpu_thread(thread)->runnable_ns = 0;
    offcpu_thread(thread)->recorded_until_ns = now_ns;
}

static void find_blocked(struct blocked_reader *reader, struct thread *thread, uint64_t now_ns,
                         int64_t credit_ns)
{
    const struct sample_sink *sink = &reader->sampler->sink;
    struct offcpu_thread *own = offcpu_thread(thread);
    int64_t weight_ns = credit_ns + (own->unrecorded_ns - credit_ns) / CORRECTION_FINDS;

    begin_wait(reader, thread, whole_steps(MIN(weight_ns, own->unrecorded_ns)));
    own->recorded_until_ns = MAX(own->recorded_until_ns, now_ns);
    /* One that runs too briefly for CPU samples waits for a CPU as it wakes. */
    if (own->runnable_ns >= RUNNABLE_STEP_NS && now_ns > own->sampled_ns + SAMPLE_TIMEOUT_NS) {
        reader->sample.weight_ns = take_runnable(own);
        sink->wait(sink->context, &reader->sample, WAIT_CPU, "");
    }
}

/* Waits can be too brief for any round to find. The figures also leave out the time that a
 * hypervisor steals, which is told apart by the thread never having slept. */
static void charge_unseen(const struct sample_sink *sink, struct thread *thread,
                          uint64_t elapsed_ns)
{
    struct offcpu_thread *own = offcpu_thread(thread);
    uint64_t unseen_ns = whole_steps(own->unrecorded_ns - (int64_t)elapsed_ns);
    struct task_status status;

    if (own->unsampled_ns > SAMPLE_TIMEOUT_NS && own->runnable_ns >= RUNNABLE_STEP_NS)
        charge_without_stack(sink, thread, WAIT_CPU, take_runnable(own));
    if (unseen_ns < MAX_UNRECORDED_NS || !procfs_read_status(thread->tid, &status))
        return;
    if (status.voluntary_switches > own->voluntary_switches)
        charge_without_stack(sink, thread, WAIT_UNKNOWN, unseen_ns);
    own->voluntary_switches = status.voluntary_switches;
    own->unrecorded_ns -= (int64_t)unseen_ns;
}

static bool may_read_better(const struct thread *thread, uint64_t now_ns)
{
    return offcpu_thread(thread)->is_provisional ||
           (offcpu_thread(thread)->has_old_maps &&
            (now_ns >= thread->process->next_reload_ns ||
             thread->process->reloaded_ns > offcpu_thread(thread)->ran_ns));
}

void wait_accounting_observe(struct blocked_reader *reader, struct thread *thread, uint64_t now_ns,
                             uint64_t elapsed_ns, struct run_time gained)
{
    struct offcpu_thread *own = offcpu_thread(thread);
    bool was_blocked = own->is_blocked;
    bool has_run = gained.run_ns || gained.timeslices || !own->time.timeslices;
    int64_t blocked_ns = (int64_t)(elapsed_ns - gained.run_ns - gained.wait_ns);

    own->unrecorded_ns += blocked_ns;
    own->runnable_ns += gained.wait_ns;
    own->unsampled_ns += gained.run_ns;
    if (has_run)
        own->ran_ns = now_ns;
    if (was_blocked && !has_run && !may_read_better(thread, now_ns))
        return;
    wait_accounting_extend(
        reader, thread,
        MIN(now_ns - elapsed_ns / 2, own->recorded_until_ns + whole_steps(own->unrecorded_ns)));
    own->is_blocked = blocked_stack_read(reader, thread);
    /* Nothing was found before the first wait, so that takes all the time since the last round. */
    if (own->is_blocked)
        find_blocked(reader, thread, now_ns,
                     (int64_t)(was_blocked || own->state_changed_ns ? elapsed_ns / 2 : elapsed_ns));
    if (has_run)
        charge_unseen(&reader->sampler->sink, thread, elapsed_ns);
    if (has_run && (was_blocked || own->is_blocked || blocked_ns > (int64_t)CLOCK_LAG_NS ||
                    (gained.timeslices && own->unrecorded_ns > (int64_t)CLOCK_LAG_NS)))
        own->state_changed_ns = now_ns;
}
