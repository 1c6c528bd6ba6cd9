/* Takes the ptrace back end's samples: stops a thread, copies its stack, and unwinds the copy. */
#include "sampler/ptrace_sampler.h"

#include <errno.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "sampler/ptrace_stop.h"
#include "sampler/refusal.h"
#include "sampler/remote_memory.h"

enum {
    MAX_STACK_BYTES = 512 * 1024,
    MAX_REFUSALS = 10,
};

#define STOP_PATIENCE_NS (200 * NS_PER_MS)
#define STOP_CHECK_NS (10 * NS_PER_MS)

static void capture(struct ptrace_sampler *tracer, const struct thread *thread,
                    const struct stopped_state *state)
{
    struct capture capture = {
        .tid = thread->tid, .state = *state, .stack_at = tracer->stacks.count};

    vec_reserve(&tracer->stacks, capture.stack_at + thread->ptrace.stack_bytes);
    capture.stack_bytes =
        remote_memory_read(thread->tid, state->registers.values[ARCH_REGISTER_SP],
                           tracer->stacks.items + capture.stack_at, thread->ptrace.stack_bytes);
    tracer->stacks.count += capture.stack_bytes;
    vec_push(&tracer->captures, capture);
}

void ptrace_captures_take(struct ptrace_sampler *tracer)
{
    struct sampler *sampler = tracer->sampler;
    struct signalfd_siginfo ignored;
    struct stopped_state state;
    struct task_stat stat;

    while (read(tracer->child_signal_fd, &ignored, sizeof ignored) < 0 && errno == EINTR)
        continue;
    for (struct stop stop; (stop = ptrace_stop_next(sampler->launched_pid)).kind != STOP_NONE;) {
        struct thread *thread = target_thread(&sampler->target, stop.tid);

        if (thread && thread->ptrace.is_interrupted) {
            thread->ptrace.is_interrupted = false;
            tracer->interrupted_count--;
        }
        if (stop.kind == STOP_STOPPED) {
            if (!stop.is_job_control && arch_inspect_stopped(stop.tid, &state) && thread)
                capture(tracer, thread, &state);
            ptrace_stop_release(stop);
            continue;
        }
        if (thread)
            target_keep_thread(&sampler->target, thread, &stat);
        if (stop.tid == sampler->launched_pid)
            break;
    }
}

static void deliver(struct ptrace_sampler *tracer, struct thread *thread,
                    const struct capture *capture)
{
    struct sampler *sampler = tracer->sampler;
    const struct registers *registers = &capture->state.registers;
    struct stack_copy stack = {registers->values[ARCH_REGISTER_SP],
                               tracer->stacks.items + capture->stack_at, capture->stack_bytes};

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
        .weight_ns =
            ptrace_ledger_weigh(&tracer->ledger, thread, &capture->state, tracer->interval_ns),
    };

    if (result.missed_address && capture->stack_bytes == thread->ptrace.stack_bytes)
        thread->ptrace.stack_bytes = MIN(thread->ptrace.stack_bytes * 4, MAX_STACK_BYTES);
    if (sample.weight_ns)
        sampler->sink.sample(sampler->sink.context, &sample);
}

/* A first thread that is ended by another's exec reports nothing, and its id is then untraced. */
static void forget_vanished_stops(struct ptrace_sampler *tracer)
{
    const struct target *target = &tracer->sampler->target;
    struct task_status status;

    for (size_t i = 0; tracer->interrupted_count && i < target->threads.count; i++) {
        struct thread *thread = target->threads.items[i];

        if (thread->ptrace.is_interrupted &&
            (!procfs_read_status(thread->tid, &status) || !status.tracer)) {
            thread->ptrace.is_interrupted = false;
            tracer->interrupted_count--;
        }
    }
}

/* Returns when every interrupted thread has been released. Unwinding waits until then, so that no
 * thread stands still while a module loads. A thread that is slow to stop is served later. */
void ptrace_captures_finish(struct ptrace_sampler *tracer)
{
    struct pollfd child_signal = {.fd = tracer->child_signal_fd, .events = POLLIN};
    uint64_t patience_ns = clock_now_ns() + STOP_PATIENCE_NS;

    while (tracer->interrupted_count && clock_now_ns() < patience_ns) {
        if (clock_poll_until(&child_signal, 1, clock_now_ns() + STOP_CHECK_NS))
            ptrace_captures_take(tracer);
        else
            forget_vanished_stops(tracer);
    }
    for (size_t i = 0; i < tracer->captures.count; i++) {
        struct thread *thread =
            target_thread(&tracer->sampler->target, tracer->captures.items[i].tid);

        if (thread)
            deliver(tracer, thread, &tracer->captures.items[i]);
    }
    tracer->captures.count = tracer->stacks.count = 0;
}

void ptrace_captures_request(struct ptrace_sampler *tracer, struct thread *thread)
{
    int cause = ptrace_stop_interrupt(thread->tid);
    struct error error;

    thread->ptrace.is_interrupted = !cause;
    tracer->interrupted_count += !cause;
    thread->watched.own_turns += !cause;
    thread->watched.sleeps += !cause;
    thread->ptrace.refusals = cause ? thread->ptrace.refusals + 1 : 0;
    thread->is_uncovered = thread->ptrace.refusals >= MAX_REFUSALS;
    if (thread->ptrace.refusals == MAX_REFUSALS) {
        refusal_explain_ptrace(cause, thread->process->pid, thread->tid, &error);
        backend_notice(tracer->sampler,
                       "some threads are not sampled, and their time shows as " MARKER_UNSAMPLED
                       ": %s",
                       error.message);
    }
}
