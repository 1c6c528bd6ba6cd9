#include "sampler/ptrace/captures.h"

#include <sys/stat.h>

#include "preflight/program_kind.h"
#include "procfs/files.h"
#include "sampler/core/stack_walk.h"
#include "sampler/offcpu/offcpu_sampler.h"
#include "sampler/ptrace/thread.h"
#include "tracer/probe.h"

enum {
    MAX_STACK_BYTES = 512 * 1024,
    MAX_FAILURES = 10,
};

static void note_outcome(struct ptrace_captures *captures, struct thread *thread,
                         const struct tracer_reply *reply)
{
    bool is_refused = reply->outcome == OUTCOME_REFUSED || reply->outcome == OUTCOME_UNSAFE;
    struct error error;

    ptrace_thread(thread)->failure_count =
        is_refused ? ptrace_thread(thread)->failure_count + 1 : 0;
    thread_account(thread)->is_uncovered = ptrace_thread(thread)->failure_count >= MAX_FAILURES;
    if (ptrace_thread(thread)->failure_count != MAX_FAILURES)
        return;
    if (captures->sampler->tracer->fd < 0)
        error_format(&error, "dprof's process " TRACER_NAME " was killed; start dprof again");
    else if (reply->outcome == OUTCOME_UNSAFE)
        error_format(&error, "stopping one that has children could send their SIGCHLD to a busy "
                             "thread, and cut its system call short; use perf events");
    else
        tracer_explain_error(reply->cause, thread->process->pid, thread->tid, &error);
    sampler_notice(captures->sampler,
                   "some threads are not sampled, and their time shows as " MARKER_UNSAMPLED ": %s",
                   error.message);
}

void ptrace_captures_receive(void *context, const struct tracer_reply *reply, const uint8_t *stack)
{
    struct ptrace_captures *captures = context;
    struct thread *thread = target_thread(&captures->sampler->target, reply->tid);

    if (!thread || !ptrace_thread(thread)->is_requested)
        return;
    ptrace_thread(thread)->is_requested = false;
    captures->requested_count--;
    offcpu_discount_stops(thread, reply->stop_count);
    ptrace_thread(thread)->voluntary_switches += reply->stop_count;
    note_outcome(captures, thread, reply);
    if (reply->outcome != OUTCOME_DONE)
        return;
    vec_push(&captures->list, (struct capture){reply->tid, reply->state, captures->stacks.count,
                                               reply->stack_bytes});
    vec_append(&captures->stacks, stack, reply->stack_bytes);
}

/* LeakSanitizer traces its own process, and fails that if another tracer has a thread just then.
 * Nothing announces an exec. */
static bool has_leak_checker(const struct thread *thread)
{
    struct ptrace_process *own = ptrace_process(thread->process);
    struct stat program;
    const char *path = PROCFS_PATH("%d/exe", thread->tid);

    if (stat(path, &program) == 0 && program.st_ino != own->program_inode) {
        own->program_inode = program.st_ino;
        own->has_leak_checker = program_kind_is_sanitized(path);
    }
    return own->has_leak_checker || thread->process->space.has_sanitizer;
}

void ptrace_captures_request(struct ptrace_captures *captures, struct thread *thread)
{
    struct tracer *tracer = captures->sampler->tracer;
    struct tracer_request request = {.type = TRACER_SAMPLE,
                                     .pid = thread->process->pid,
                                     .tid = thread->tid,
                                     .has_siblings = thread->process->thread_count > 1,
                                     .stack_bytes = ptrace_thread(thread)->stack_bytes};

    if (has_leak_checker(thread)) {
        if (!captures->has_reported_sanitizer)
            sampler_notice(
                captures->sampler,
                "the CPU time of programs with a sanitizer, such as %s, shows as " MARKER_UNSAMPLED
                ", since a ptrace stop can make their leak check fail; use perf events",
                thread->name);
        thread_account(thread)->is_uncovered = captures->has_reported_sanitizer = true;
        return;
    }
    ptrace_thread(thread)->is_requested = tracer_send(tracer, &request);
    captures->requested_count += ptrace_thread(thread)->is_requested;
    if (tracer->fd < 0)
        note_outcome(captures, thread, &(struct tracer_reply){.outcome = OUTCOME_REFUSED});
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
    struct ptrace_thread *own = ptrace_thread(sample->thread);

    own->user_depth = sample->is_whole ? sample->frame_count : 0;
    if (!own->user_depth)
        return;
    own->user_frame = sample->frames[0];
    own->user_callers_hash = hash_frames(sample->frames + 1, sample->frame_count - 1);
}

/* A kernel that preempts lazily can make every stop land in a system call, for a long time. While
 * those calls come from under the callers of the last user sample, that sample is repeated. */
static void repeat_user_sample(struct ptrace_captures *captures, const struct sample *in_call)
{
    struct sampler *sampler = captures->sampler;
    const struct ptrace_thread *own = ptrace_thread(in_call->thread);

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
    sample.weight_ns = ptrace_accounting_take_backlog(captures->accounting, sample.thread);
    if (sample.weight_ns)
        backend_add_sample(sampler, &sample);
}

static void deliver(struct ptrace_captures *captures, struct thread *thread,
                    const struct capture *capture, uint64_t interval_ns)
{
    struct sampler *sampler = captures->sampler;
    const struct registers *registers = &capture->state.registers;
    struct stack_copy stack = {registers->values[ARCH_REGISTER_SP],
                               captures->stacks.items + capture->stack_at, capture->stack_bytes};

    ptrace_thread(thread)->escaped_ns = 0;
    /* Nothing announces a new mapping, so the list is read as often as is cheap. */
    target_reload_maps(
        &sampler->target, thread,
        !address_space_find(&thread->process->space, registers->values[ARCH_REGISTER_PC]));

    struct unwind_result result = sampler_unwind(sampler, thread, registers, stack, 0);
    struct sample sample = sampler_user_sample(sampler, thread, result);

    if (capture->state.is_in_system_call)
        sample.leaf_marker = MARKER_KERNEL;
    sample.weight_ns =
        ptrace_accounting_weigh(captures->accounting, thread, &capture->state, interval_ns);
    if (result.missed_address && capture->stack_bytes == ptrace_thread(thread)->stack_bytes)
        ptrace_thread(thread)->stack_bytes =
            MIN(ptrace_thread(thread)->stack_bytes * 4, MAX_STACK_BYTES);
    if (sample.weight_ns)
        backend_add_sample(sampler, &sample);
    if (capture->state.has_blocked)
        return;
    ptrace_accounting_hold(sample, interval_ns);
    if (capture->state.is_in_system_call)
        repeat_user_sample(captures, &sample);
    else
        remember_user_sample(&sample);
}

/* A thread that is slow to stop is served in a later round. */
void ptrace_captures_finish(struct ptrace_captures *captures, uint64_t interval_ns)
{
    struct target *target = &captures->sampler->target;
    struct tracer *tracer = captures->sampler->tracer;
    uint64_t deadline_ns = clock_now_ns() + TRACER_STOP_TIMEOUT_NS;

    while (captures->requested_count && tracer_take_samples(tracer, deadline_ns))
        continue;
    for (size_t i = 0; tracer->fd < 0 && captures->requested_count && i < target->threads.count;
         i++)
        ptrace_captures_receive(
            captures,
            &(struct tracer_reply){.tid = target->threads.items[i]->tid, .outcome = OUTCOME_MISSED},
            NULL);
    for (size_t i = 0; i < captures->list.count; i++) {
        struct thread *thread = target_thread(target, captures->list.items[i].tid);

        if (thread)
            deliver(captures, thread, &captures->list.items[i], interval_ns);
    }
    captures->list.count = captures->stacks.count = 0;
}
