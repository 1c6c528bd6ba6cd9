#include "sampler/backend/backend.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/clock.h"
#include "procfs/permission.h"
#include "sampler/offcpu/offcpu_sampler.h"

void backend_notice(struct sampler *sampler, const char *format, ...)
{
    struct error notice;
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(notice.message, sizeof notice.message, format, arguments);
    va_end(arguments);
    sampler->sink.notice(sampler->sink.context, notice.message);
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

/* The chore's time is no sign that the sampling rate is too high. */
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

static void pass_on_name(void *context, struct thread *thread)
{
    const struct sampler *sampler = context;

    sampler->sink.renamed(sampler->sink.context, thread);
    if (sampler->on_rename)
        sampler->on_rename(sampler->rename_context, thread, false);
}

/* The command isn't reaped yet, so an exec that no round saw still shows in its name. */
static void note_end_in_command(struct sampler *sampler, struct thread *thread)
{
    struct task_stat stat;

    if (thread->tid == sampler->launched_pid && procfs_read_stat(thread->tid, thread->tid, &stat))
        target_name_thread(&sampler->target, thread, stat.name);
    sampler->has_command_ended = thread->process->thread_count == 1;
    for (size_t i = 0; sampler->has_command_ended && i < sampler->target.processes.count; i++) {
        struct process *process = sampler->target.processes.items[i];

        process->ends_before_command =
            !procfs_read_stat(process->pid, process->pid, &stat) ||
            (stat.is_exiting && target_thread(&sampler->target, process->pid));
    }
}

static void pass_on_end(void *context, struct thread *thread)
{
    struct sampler *sampler = context;
    uint64_t now_ns = clock_now_ns();

    if (!sampler->offcpu)
        return;
    if (sampler->has_command_ended && !thread->process->ends_before_command)
        sampler->last_survivor = thread->process->pid;
    if (thread->process->pid == sampler->launched_pid && !sampler->has_command_ended)
        note_end_in_command(sampler, thread);
    if (sampler->before_thread_ends)
        sampler->before_thread_ends(sampler->ending_context);
    if (sampler->on_thread_end && sampler->ops->follows_mappings)
        sampler->on_thread_end(sampler->end_context, thread);
    offcpu_forget(sampler->offcpu, thread, sampler->is_paused ? 0 : now_ns);
    sampler->sink.ended(sampler->sink.context, thread, now_ns);
}

static bool find_processes(struct sampler *sampler, const struct sampler_config *config,
                           struct error *error)
{
    for (size_t i = 0; i < config->pid_count; i++) {
        target_find_threads(&sampler->target, config->pids[i]);
        if (!permission_check_process(
                config->pids[i], target_process(&sampler->target, config->pids[i]) != NULL, error))
            return false;
    }
    return true;
}

static bool start_backend(struct sampler *sampler, const struct sampler_config *config,
                          struct error *error)
{
    struct error perf_error;

    if (config->backend == BACKEND_PTRACE)
        return ptrace_sampler_start(sampler, config, error);
    if (perf_sampler_start(sampler, config, &perf_error))
        return true;
    *error = perf_error;
    if (config->backend == BACKEND_PERF || !find_processes(sampler, config, error))
        return false;
    if (!ptrace_sampler_start(sampler, config, error)) {
        if (strcmp(error->message, perf_error.message) != 0)
            error_format(error, "%s. The other way is closed too: %s", perf_error.message,
                         error->message);
        return false;
    }
    backend_notice(sampler, "sampling with ptrace, because %s", perf_error.message);
    return true;
}

struct sampler *sampler_create(const struct sampler_config *config, const struct sample_sink *sink,
                               struct error *error)
{
    struct sampler *sampler = memory_zeroed(1, sizeof *sampler);

    sampler->sink = sampler->unpaused_sink = *sink;
    sampler->tracer = config->tracer;
    sampler->launched_pid = config->is_launched ? config->pids[0] : 0;
    sampler->target =
        (struct target){.on_renamed = pass_on_name, .on_ended = pass_on_end, .context = sampler};
    sampler->stepper = stepper_create();
    sampler->start_ns = clock_now_ns();
    if (find_processes(sampler, config, error) && start_backend(sampler, config, error)) {
        sampler->offcpu = offcpu_create(sampler, config->samples_waits);
        return sampler;
    }
    sampler_destroy(sampler);
    return NULL;
}

void sampler_destroy(struct sampler *sampler)
{
    if (!sampler)
        return;
    if (sampler->ops)
        sampler->ops->destroy(sampler);
    offcpu_destroy(sampler->offcpu);
    target_free(&sampler->target);
    lineage_free(&sampler->lineage);
    stepper_destroy(sampler->stepper);
    free(sampler);
}

static void drop_sample(void *context, const struct sample *sample)
{
    (void)context, (void)sample;
}

static void drop_extension(void *context, struct thread *thread, uint64_t time_ns)
{
    (void)context, (void)thread, (void)time_ns;
}

static void drop_charge(void *context, struct thread *thread, const char *marker, uint64_t time_ns)
{
    (void)context, (void)thread, (void)marker, (void)time_ns;
}

static void drop_lost(void *context, uint64_t count, uint64_t time_ns)
{
    (void)context, (void)count, (void)time_ns;
}

/* The back ends go on balancing their books, and what they find for the pause is dropped. */
static void mute(struct sampler *sampler)
{
    sampler->sink.sample = drop_sample;
    sampler->sink.extend_sample = drop_extension;
    sampler->sink.charge = drop_charge;
    sampler->sink.lost = drop_lost;
}

void sampler_pause(struct sampler *sampler, bool discards)
{
    if (discards)
        mute(sampler);
    else
        sampler_flush(sampler, clock_now_ns(), true);
    sampler->ops->pause(sampler);
    mute(sampler);
    sampler->is_paused = true;
}

void sampler_resume(struct sampler *sampler)
{
    sampler->ops->resume(sampler);
    offcpu_skip(sampler->offcpu);
    sampler->sink = sampler->unpaused_sink;
    sampler->is_paused = false;
}

void sampler_flush(struct sampler *sampler, uint64_t end_ns, bool is_final)
{
    if (!sampler->is_paused)
        offcpu_flush(sampler->offcpu, end_ns, is_final);
}

bool sampler_ends_with(const struct sampler *sampler, pid_t pid)
{
    const struct process *process = target_process(&sampler->target, pid);
    struct task_stat stat;

    if (!sampler->has_command_ended ||
        (process ? process->ends_before_command : pid != sampler->last_survivor))
        return false;
    for (size_t i = 0; i < sampler->target.threads.count; i++) {
        const struct thread *thread = sampler->target.threads.items[i];

        if (thread->process->pid != pid &&
            procfs_read_stat(thread->process->pid, thread->tid, &stat) && !stat.is_exiting)
            return false;
    }
    return true;
}

size_t sampler_count_uncovered(const struct sampler *sampler)
{
    size_t count = 0;

    for (size_t i = 0; i < sampler->target.threads.count; i++)
        count += sampler->target.threads.items[i]->is_uncovered;
    return count;
}
