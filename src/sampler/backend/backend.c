#include "sampler/backend/backend.h"

#include "sampler/offcpu/offcpu_sampler.h"

void backend_add_sample(struct sampler *sampler, const struct sample *sample)
{
    if (sampler->is_muted)
        return;
    sampler->sink.sample(sampler->sink.context, sample);
    offcpu_note_cpu(sampler->offcpu, sample->thread, sample, sample->weight_ns);
}

void backend_extend_sample(struct sampler *sampler, struct thread *thread, uint64_t time_ns)
{
    if (sampler->is_muted)
        return;
    sampler->sink.extend_sample(sampler->sink.context, thread, time_ns);
    offcpu_note_cpu(sampler->offcpu, thread, NULL, time_ns);
}

void backend_charge(struct sampler *sampler, struct thread *thread, const char *marker,
                    uint64_t time_ns)
{
    if (sampler->is_muted)
        return;
    sampler->sink.charge(sampler->sink.context, thread, marker, time_ns);
    offcpu_note_cpu(sampler->offcpu, thread, NULL, time_ns);
}

void backend_add_lost(struct sampler *sampler, uint64_t count, uint64_t time_ns)
{
    if (!sampler->is_muted)
        sampler->sink.lost(sampler->sink.context, count, time_ns);
}

bool backend_is_overloaded(struct sampler *sampler, unsigned percent)
{
    uint64_t now_ns = clock_now_ns();
    uint64_t elapsed_ns = now_ns - MAX(sampler->load_since_ns, sampler->start_ns);

    if (elapsed_ns < NS_PER_S)
        return false;

    uint64_t cpu_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
    bool is_high = (cpu_ns - sampler->load_cpu_ns) * 100 > elapsed_ns * percent;

    sampler->load_since_ns = now_ns;
    sampler->load_cpu_ns = cpu_ns;
    return is_high;
}

uint64_t backend_other_work_due_ns(const struct sampler *sampler)
{
    return MIN(offcpu_due_ns(sampler->offcpu),
               sampler->timer.run ? sampler->timer.due_ns : UINT64_MAX);
}

/* The timer's time is no sign that the sampling rate is too high. */
void backend_do_other_work(struct sampler *sampler)
{
    offcpu_run(sampler->offcpu);
    if (!sampler->timer.run || clock_now_ns() < sampler->timer.due_ns)
        return;

    uint64_t cpu_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);

    sampler->timer.due_ns = sampler->timer.run(sampler->timer.context);
    sampler->load_cpu_ns += clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns;
}

bool backend_has_ended(const struct sampler *sampler)
{
    return !sampler->target.processes.count;
}
