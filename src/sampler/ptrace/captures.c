/* Takes the ptrace back end's samples: has the tracer copy a thread's stack, and unwinds the copy.
 */
#include "sampler/ptrace/ptrace_sampler.h"

#include <stdio.h>
#include <sys/stat.h>

#include "preflight/program_kind.h"
#include "procfs/permission.h"

enum {
    MAX_STACK_BYTES = 512 * 1024,
    MAX_FAILURES = 10,
};

static void note_outcome(struct ptrace_sampler *backend, struct thread *thread,
                         const struct tracer_reply *reply)
{
    bool is_refused = reply->outcome == OUTCOME_REFUSED || reply->outcome == OUTCOME_UNSAFE;
    struct error error;

    thread->ptrace.failure_count = is_refused ? thread->ptrace.failure_count + 1 : 0;
    thread->is_uncovered = thread->ptrace.failure_count >= MAX_FAILURES;
    if (thread->ptrace.failure_count != MAX_FAILURES)
        return;
    if (backend->sampler->tracer->fd < 0)
        error_format(&error, "dprof's process " TRACER_NAME " was killed; start dprof again");
    else if (reply->outcome == OUTCOME_UNSAFE)
        error_format(&error, "stopping one that has children could send their SIGCHLD to a busy "
                             "thread, and cut its system call short; use perf events");
    else
        permission_explain_ptrace(reply->cause, thread->process->pid, thread->tid, &error);
    backend_notice(backend->sampler,
                   "some threads are not sampled, and their time shows as " MARKER_UNSAMPLED ": %s",
                   error.message);
}

void ptrace_captures_receive(void *context, const struct tracer_reply *reply, const uint8_t *stack)
{
    struct ptrace_sampler *backend = context;
    struct thread *thread = target_thread(&backend->sampler->target, reply->tid);

    if (!thread || !thread->ptrace.is_requested)
        return;
    thread->ptrace.is_requested = false;
    backend->requested_count--;
    thread->offcpu.ptrace_timeslices += reply->stop_count;
    thread->offcpu.voluntary_switches += reply->stop_count;
    thread->ptrace.voluntary_switches += reply->stop_count;
    note_outcome(backend, thread, reply);
    if (reply->outcome != OUTCOME_DONE)
        return;
    vec_push(&backend->captures,
             (struct capture){reply->tid, reply->state, backend->stacks.count, reply->stack_bytes});
    vec_append(&backend->stacks, stack, reply->stack_bytes);
}

/* LeakSanitizer traces its own process, and fails that if another tracer has a thread just then.
 * Nothing announces an exec. */
static bool has_leak_checker(const struct thread *thread)
{
    struct process *process = thread->process;
    struct stat program;
    char path[32];

    snprintf(path, sizeof path, "/proc/%d/exe", thread->tid);
    if (stat(path, &program) == 0 && program.st_ino != process->program_inode) {
        process->program_inode = program.st_ino;
        process->has_leak_checker = program_kind_is_sanitized(path);
    }
    return process->has_leak_checker || process->space.has_sanitizer;
}

void ptrace_captures_request(struct ptrace_sampler *backend, struct thread *thread)
{
    struct tracer *tracer = backend->sampler->tracer;
    struct tracer_request request = {.type = TRACER_SAMPLE,
                                     .pid = thread->process->pid,
                                     .tid = thread->tid,
                                     .has_siblings = thread->process->thread_count > 1,
                                     .stack_bytes = thread->ptrace.stack_bytes};

    if (has_leak_checker(thread)) {
        if (!backend->has_reported_sanitizer)
            backend_notice(
                backend->sampler,
                "the CPU time of programs with a sanitizer, such as %s, shows as " MARKER_UNSAMPLED
                ", since a ptrace stop can make their leak check fail; use perf events",
                thread->name);
        thread->is_uncovered = backend->has_reported_sanitizer = true;
        return;
    }
    thread->ptrace.is_requested = tracer_send(tracer, &request);
    backend->requested_count += thread->ptrace.is_requested;
    if (tracer->fd < 0)
        note_outcome(backend, thread, &(struct tracer_reply){.outcome = OUTCOME_REFUSED});
}

static uint64_t hash_frames(const struct code_frame *frames, size_t count)
{
    uint64_t hash = 0;

    for (size_t i = 0; i < count; i++)
        hash = hash_mix(hash_mix(hash, (uintptr_t)frames[i].module), frames[i].offset);
    return hash;
}

static void remember_user_sample(const struct sample *sample)
{
    struct ptrace_thread *own = &sample->thread->ptrace;

    own->user_depth = sample->is_whole ? sample->frame_count : 0;
    if (!own->user_depth)
        return;
    own->user_frame = sample->frames[0];
    own->user_callers_hash = hash_frames(sample->frames + 1, sample->frame_count - 1);
}

/* A kernel that preempts lazily can make every stop land in a system call, for a long time. While
 * those calls come from under the callers of the last user sample, that sample is repeated. */
static void repeat_user_sample(struct ptrace_sampler *backend, const struct sample *in_call)
{
    struct sampler *sampler = backend->sampler;
    const struct ptrace_thread *own = &in_call->thread->ptrace;

    if (!own->user_depth || own->user_depth > in_call->frame_count)
        return;

    struct code_frame *frames = sampler->frames + in_call->frame_count - own->user_depth;
    struct sample sample = {.thread = in_call->thread,
                            .frames = frames,
                            .frame_count = own->user_depth,
                            .is_whole = true};

    if (frames[0].module != own->user_frame.module ||
        hash_frames(frames + 1, own->user_depth - 1) != own->user_callers_hash)
        return;
    frames[0] = own->user_frame;
    sample.weight_ns = ptrace_accounting_take_backlog(&backend->accounting, sample.thread);
    if (sample.weight_ns)
        sampler->sink.sample(sampler->sink.context, &sample);
}

static void deliver(struct ptrace_sampler *backend, struct thread *thread,
                    const struct capture *capture)
{
    struct sampler *sampler = backend->sampler;
    const struct registers *registers = &capture->state.registers;
    struct stack_copy stack = {registers->values[ARCH_REGISTER_SP],
                               backend->stacks.items + capture->stack_at, capture->stack_bytes};

    /* Nothing announces a new mapping, so the list is read as often as is cheap. */
    target_reload_maps(
        &sampler->target, thread,
        !address_space_find(&thread->process->space, registers->values[ARCH_REGISTER_PC]));

    struct unwind_result result = backend_unwind(sampler, thread, registers, stack, 0);
    struct sample sample = {
        .thread = thread,
        .frames = sampler->frames,
        .frame_count = result.count,
        .leaf_marker = capture->state.is_in_system_call ? MARKER_KERNEL
                       : result.count                   ? NULL
                                                        : MARKER_UNKNOWN,
        .is_whole = result.is_whole,
        .weight_ns = ptrace_accounting_weigh(&backend->accounting, thread, &capture->state,
                                             backend->interval_ns),
    };

    if (result.missed_address && capture->stack_bytes == thread->ptrace.stack_bytes)
        thread->ptrace.stack_bytes = MIN(thread->ptrace.stack_bytes * 4, MAX_STACK_BYTES);
    if (sample.weight_ns)
        sampler->sink.sample(sampler->sink.context, &sample);
    if (capture->state.has_blocked)
        return;
    ptrace_accounting_hold(sample, backend->interval_ns);
    if (capture->state.is_in_system_call)
        repeat_user_sample(backend, &sample);
    else
        remember_user_sample(&sample);
}

/* A thread that is slow to stop is served in a later round. */
void ptrace_captures_finish(struct ptrace_sampler *backend)
{
    struct target *target = &backend->sampler->target;
    struct tracer *tracer = backend->sampler->tracer;
    uint64_t timeout_ns = clock_now_ns() + TRACER_STOP_TIMEOUT_NS;

    while (backend->requested_count && tracer_take_samples(tracer, timeout_ns))
        continue;
    for (size_t i = 0; tracer->fd < 0 && backend->requested_count && i < target->threads.count; i++)
        ptrace_captures_receive(
            backend,
            &(struct tracer_reply){.tid = target->threads.items[i]->tid, .outcome = OUTCOME_MISSED},
            NULL);
    for (size_t i = 0; i < backend->captures.count; i++) {
        struct thread *thread = target_thread(target, backend->captures.items[i].tid);

        if (thread)
            deliver(backend, thread, &backend->captures.items[i]);
    }
    backend->captures.count = backend->stacks.count = 0;
}
