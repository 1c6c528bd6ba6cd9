#include "sampler/sampler.h"

#include "base/clock.h"
#include "procfs/permission.h"
#include "sampler/backend/cpu_account.h"
#include "sampler/faults/fault_samples.h"
#include "sampler/offcpu/offcpu_sampler.h"
#include "sampler/sched/sched_trace.h"
#include "sampler/syscalls/syscall_trace.h"

static const struct backend_ops *const backends[] = {
    [BACKEND_PERF] = &perf_backend, [BACKEND_PTRACE] = &ptrace_backend};

/* Whether the process was gone when the end of a launched command was noticed. */
static bool *ends_before_command(const struct process *process)
{
    return process->slots[PROCESS_SLOT_COMMAND];
}

static void on_found(void *context, struct thread *thread)
{
    struct sampler *sampler = context;

    if (sampler->ops)
        sampler->ops->thread_found(sampler, thread);
}

static void on_renamed(void *context, struct thread *thread)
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

        *ends_before_command(process) =
            !procfs_read_stat(process->pid, process->pid, &stat) ||
            (stat.is_exiting && target_thread(&sampler->target, process->pid));
    }
}

static void on_removed(void *context, struct thread *thread)
{
    struct sampler *sampler = context;

    if (!sampler->ops)
        return;
    cpu_account_note_end(sampler, thread);
    sampler->ops->thread_removed(sampler, thread);
    cpu_account_free(thread);
    if (!sampler->offcpu)
        return;

    uint64_t end_ns = thread->end_ns ? thread->end_ns : clock_now_ns();

    if (sampler->has_command_ended && !*ends_before_command(thread->process))
        sampler->last_survivor = thread->process->pid;
    if (thread->process->pid == sampler->launched_pid && !sampler->has_command_ended)
        note_end_in_command(sampler, thread);
    if (sampler->before_thread_ends)
        sampler->before_thread_ends(sampler->ending_context);
    if (sampler->on_thread_end && sampler->follows_mappings)
        sampler->on_thread_end(sampler->end_context, thread);
    offcpu_forget(sampler->offcpu, thread, sampler->is_paused ? 0 : end_ns);
    sampler->sink.ended(sampler->sink.context, thread, end_ns);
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

static bool try_backend(struct sampler *sampler, enum sampler_backend backend,
                        const struct sampler_config *config, struct error *error)
{
    sampler->ops = backends[backend];
    sampler->backend_name = sampler->ops->name;
    sampler->follows_mappings = sampler->ops->follows_mappings;
    if (!sampler->ops->start(sampler, config, error))
        sampler->ops = NULL;
    return sampler->ops != NULL;
}

static bool start_backend(struct sampler *sampler, const struct sampler_config *config,
                          struct error *error)
{
    struct error perf_error;

    if (config->backend != BACKEND_AUTO)
        return try_backend(sampler, config->backend, config, error);
    if (try_backend(sampler, BACKEND_PERF, config, &perf_error))
        return true;
    if (!find_processes(sampler, config, error))
        return false;
    if (!try_backend(sampler, BACKEND_PTRACE, config, error)) {
        if (strcmp(error->message, perf_error.message) != 0)
            error_format(error, "%s. The other way is closed too: %s", perf_error.message,
                         error->message);
        return false;
    }
    sampler_notice(sampler, "sampling with ptrace, because %s", perf_error.message);
    return true;
}

/* The threads are found before it is known which back end can start, so there is room for any. */
static void init_target(struct sampler *sampler)
{
    struct target *target = &sampler->target;

    *target = (struct target){
        .process_slot_bytes = {[PROCESS_SLOT_ACCOUNT] = sizeof(struct process_account),
                               [PROCESS_SLOT_COMMAND] = sizeof(bool)},
        .thread_slot_bytes = {[THREAD_SLOT_ACCOUNT] = sizeof(struct thread_account),
                              [THREAD_SLOT_FAULTS] = fault_samples_thread_bytes(),
                              [THREAD_SLOT_OFFCPU] = sizeof(struct offcpu_thread),
                              [THREAD_SLOT_SINK] = sampler->sink.thread_bytes},
        .on_found = on_found,
        .on_renamed = on_renamed,
        .on_removed = on_removed,
        .context = sampler};
    for (size_t i = BACKEND_AUTO + 1; i < ARRAY_COUNT(backends); i++) {
        size_t *process_bytes = &target->process_slot_bytes[PROCESS_SLOT_BACKEND];
        size_t *thread_bytes = &target->thread_slot_bytes[THREAD_SLOT_BACKEND];

        *process_bytes = MAX(*process_bytes, backends[i]->process_bytes);
        *thread_bytes = MAX(*thread_bytes, backends[i]->thread_bytes);
    }
}

static bool start_sources(struct sampler *sampler, struct error *error)
{
    bool has_perf = sampler->ops == &perf_backend;

    sampler->sink.started(sampler->sink.context, sampler->start_ns);
    sampler->offcpu = offcpu_create(sampler);
    if (sampler->traces_calls && !has_perf)
        return error_set(error, "`-c syscalls` needs root, and the perf back end");
    if (sampler->traces_calls && !syscall_trace_start(sampler, error))
        return false;
    if (sampler->samples_waits && has_perf)
        sched_trace_start(sampler);
    else
        sampler->lack_of_wakers = "that takes root and perf events";
    sampler->samples_faults = has_perf;
    if (has_perf)
        fault_samples_start(sampler);
    else
        sampler->lack_of_faults = "that takes perf events";
    return true;
}

struct sampler *sampler_create(const struct sampler_config *config, const struct sample_sink *sink,
                               struct error *error)
{
    struct sampler *sampler = memory_zeroed(1, sizeof *sampler);

    sampler->sink = *sink;
    sampler->samples_waits = config->samples_waits;
    sampler->traces_calls = config->traces_calls;
    sampler->tracer = config->tracer;
    sampler->launched_pid = config->is_launched ? config->pids[0] : 0;
    init_target(sampler);
    sampler->start_ns = clock_now_ns();
    if (find_processes(sampler, config, error) && start_backend(sampler, config, error) &&
        start_sources(sampler, error))
        return sampler;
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
    for (size_t i = 0; i < sampler->target.threads.count; i++)
        cpu_account_free(sampler->target.threads.items[i]);
    target_free(&sampler->target);
    lineage_free(&sampler->lineage);
    free(sampler);
}

enum sampler_status sampler_run_until(struct sampler *sampler, uint64_t deadline_ns, int wake_fd)
{
    return sampler->ops->run_until(sampler, deadline_ns, wake_fd);
}

void sampler_finish(struct sampler *sampler)
{
    sampler->ops->finish(sampler);
}

void sampler_pause(struct sampler *sampler, bool discards)
{
    sampler->is_muted = discards;
    if (!discards)
        sampler_flush(sampler, clock_now_ns(), true);
    sampler->ops->pause(sampler);
    sampler->is_paused = sampler->is_muted = true;
}

void sampler_resume(struct sampler *sampler)
{
    sampler->ops->resume(sampler);
    offcpu_skip(sampler->offcpu);
    sampler->is_paused = sampler->is_muted = false;
}

void sampler_flush(struct sampler *sampler, uint64_t end_ns, bool is_final)
{
    if (sampler->is_paused)
        return;
    if (sampler->ops->flush)
        sampler->ops->flush(sampler, end_ns, is_final);
    offcpu_flush(sampler->offcpu, end_ns, is_final);
}

bool sampler_ends_with(const struct sampler *sampler, pid_t pid)
{
    const struct process *process = target_process(&sampler->target, pid);

    if (!sampler->has_command_ended ||
        (process ? *ends_before_command(process) : pid != sampler->last_survivor))
        return false;
    vec_for_each_value (const struct thread *, thread, &sampler->target.threads)
        if (thread->process->pid != pid && procfs_is_alive(thread->process->pid, thread->tid))
            return false;
    return true;
}

uint64_t sampler_preempted_ns(const struct sampler *sampler, pid_t tid, uint64_t from_ns,
                              uint64_t to_ns)
{
    const struct thread *thread = target_thread(&sampler->target, tid);

    return thread && sampler->offcpu ? offcpu_preempted_ns(thread, from_ns, to_ns) : 0;
}

size_t sampler_count_uncovered(const struct sampler *sampler)
{
    return cpu_account_count_uncovered(&sampler->target);
}
