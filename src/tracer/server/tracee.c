#include "tracer/server/tracee.h"

#include <sys/ptrace.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "procfs/remote_memory.h"
#include "tracer/server/stray_signals.h"

enum {
    SIGNAL_BITS = 8,
    INTERRUPTION_STOP = SIGTRAP | PTRACE_EVENT_STOP << SIGNAL_BITS,
    EXEC_STOP = SIGTRAP | PTRACE_EVENT_EXEC << SIGNAL_BITS,
    CALL_STOP = SIGTRAP | 0x80,
    STOPS_PER_CALL = 2,
    GET_RSEQ_CONFIGURATION = 0x420f, /* too new for some C libraries' headers */
};

#define HOLD_TIMEOUT_NS (50 * NS_PER_MS)
#define STUB_POLL_INTERVAL_NS (20 * NS_PER_US)
/* A sampled thread's wait has only just begun, so starting it again costs no more than the stop. */
#define SAMPLE_SLACK_NS (10 * NS_PER_MS)

static bool is_job_control(int status)
{
    return status >> SIGNAL_BITS == PTRACE_EVENT_STOP && status != INTERRUPTION_STOP;
}

static int signal_of(int status)
{
    return status >> SIGNAL_BITS || status == CALL_STOP ? 0 : status;
}

static bool has_request_to(const struct tracee *tracee, enum tracer_request_type type)
{
    return tracee->has_request && tracee->request.type == type;
}

/* If this fails the thread is exiting, and that gets reported in place of a stop. */
static void interrupt(struct tracee *tracee)
{
    if (!tracee->is_interrupted)
        ptrace(PTRACE_INTERRUPT, tracee->tid, NULL, NULL);
    tracee->is_interrupted = true;
}

void tracee_tools_reply(struct tracee_tools *tools, const struct tracer_request *request,
                        struct tracer_reply reply)
{
    reply.type = request->type;
    reply.serial = request->serial;
    reply.tid = request->tid;
    vec_append(&tools->replies, &reply, sizeof reply);
    vec_append(&tools->replies, tools->stack.items, reply.stack_bytes);
}

static void answer(struct tracee *tracee, struct tracer_reply reply)
{
    reply.pause_ns = clock_now_ns() - tracee->since_ns;
    tracee_tools_reply(tracee->tools, &tracee->request, reply);
    tracee->has_request = false;
}

static void miss(struct tracee *tracee)
{
    if (tracee->has_request)
        answer(tracee, (struct tracer_reply){.outcome = OUTCOME_MISSED, .stop_count = 1});
}

static struct tracer_reply describe(const struct tracee *tracee)
{
    const struct user_regs_struct *registers = &tracee->restart.registers;
    struct user_regs_struct present = restart_registers(&tracee->restart);

    return (struct tracer_reply){.state = arch_thread_describe(&present),
                                 .call = arch_thread_call(registers)};
}

/* A followed thread stays in one call, so its stack can be read while it runs. */
static void sample(struct tracee *tracee, uint32_t stop_count)
{
    struct tracer_reply reply = describe(tracee);
    byte_vec *stack = &tracee->tools->stack;

    vec_reserve(stack, tracee->request.stack_bytes);
    reply.stop_count = stop_count;
    reply.stack_bytes = (uint32_t)remote_memory_read(tracee->tid, reply.call.sp, stack->items,
                                                     tracee->request.stack_bytes);
    answer(tracee, reply);
}

static void hold(struct tracee *tracee)
{
    struct tracer_reply reply = describe(tracee);
    uint64_t rseq[3] = {0};

    restart_restore(&tracee->restart);
    stub_steps_hold(&tracee->tools->stub, tracee->pid, tracee->tid);
    ptrace((enum __ptrace_request)GET_RSEQ_CONFIGURATION, tracee->tid, sizeof rseq, rseq);
    reply.rseq_area = rseq[0];
    answer(tracee, reply);
    tracee->state = TRACEE_HELD;
    tracee->expiry_ns = clock_now_ns() + HOLD_TIMEOUT_NS;
}

/* One that has been killed meanwhile stays traced, and its end is still to be reaped. */
static void release(struct tracee *tracee, int signal)
{
    bool is_free = ptrace(PTRACE_DETACH, tracee->tid, NULL, (long)signal) == 0;

    miss(tracee);
    tracee->has_called_exec = false;
    tracee->state = is_free ? TRACEE_RELEASED : TRACEE_STOPPING;
}

static bool expects_spurious_signal(const struct tracee *tracee)
{
    int signal = tracee->restart.spurious_signal;

    return signal && (stray_signals_pending(tracee->tid) & stray_signals_bit(signal));
}

/* A signal that the program would have got without a tracer ends the call as it would have. A
 * thread is held only in the stop of an interruption, and not in the middle of a transfer. */
static void resume(struct tracee *tracee, int signal)
{
    struct restart *restart = &tracee->restart;

    if (signal && signal == restart->spurious_signal)
        signal = restart->spurious_signal = 0;
    if (signal && restart->kind != RESTART_BY_KERNEL && !stray_signals_include(tracee->tid, signal))
        restart_abandon(restart);

    bool is_followed = restart_prepare(restart);
    bool is_wanted = has_request_to(tracee, TRACER_HOLD) && restart->kind != RESTART_TRANSFER &&
                     (is_followed || !signal);

    if (!is_followed && !is_wanted && (signal || !expects_spurious_signal(tracee))) {
        release(tracee, signal);
        return;
    }
    if (is_wanted)
        interrupt(tracee);
    tracee->state = TRACEE_FOLLOWED;
    tracee->is_in_call = false;
    ptrace(PTRACE_SYSCALL, tracee->tid, NULL, (long)signal);
}

static void resume_from_stop(struct tracee *tracee, int status)
{
    if (tracee->wants_pause) {
        /* Should the tracer be killed now, the thread goes on as well as it can alone. */
        restart_restore(&tracee->restart);
        tracee->state = TRACEE_PAUSED;
        tracee->paused_status = status;
    } else if (is_job_control(status)) {
        restart_abandon(&tracee->restart);
        restart_restore(&tracee->restart);
        release(tracee, 0);
    } else if (status == INTERRUPTION_STOP && has_request_to(tracee, TRACER_HOLD) &&
               tracee->restart.kind != RESTART_TRANSFER) {
        hold(tracee);
    } else {
        resume(tracee, signal_of(status));
    }
}

static void start_program(struct tracee *tracee, int status)
{
    struct user_regs_struct *registers = &tracee->restart.registers;
    enum privileges_state state = privileges_judge(tracee->pid);

    if (state == PRIVILEGES_ARE_MISSED && privileges_regain(tracee->pid, registers))
        privileges_expect(&tracee->tools->reexecs, tracee->pid);
    if (state != PRIVILEGES_ARE_UNKNOWN || is_job_control(status) ||
        !execute_only_start(&tracee->execute_only, tracee->pid, registers)) {
        release(tracee, signal_of(status));
        return;
    }
    miss(tracee);
    tracee->state = TRACEE_EXECUTE_ONLY;
    ptrace(PTRACE_SYSCALL, tracee->tid, NULL, (long)signal_of(status));
}

/* It has no signal handlers yet. */
static void take_execute_only_stop(struct tracee *tracee, int status)
{
    enum execute_only_progress progress =
        status == CALL_STOP ? execute_only_step(&tracee->execute_only, tracee->pid)
                            : EXECUTE_ONLY_GOES_ON;

    if (progress == EXECUTE_ONLY_EXECUTES)
        privileges_expect(&tracee->tools->reexecs, tracee->pid);
    if (progress != EXECUTE_ONLY_GOES_ON || is_job_control(status))
        release(tracee, 0);
    else
        ptrace(PTRACE_SYSCALL, tracee->tid, NULL, (long)signal_of(status));
}

static void take_first_stop(struct tracee *tracee, int status)
{
    struct restart *restart = &tracee->restart;
    bool is_sampled = !tracee->began_ns && tracee->request.type == TRACER_SAMPLE;

    if (!restart_begin(restart, tracee->pid, tracee->tid,
                       tracee->began_ns ? tracee->began_ns : tracee->since_ns,
                       is_sampled ? SAMPLE_SLACK_NS : 0))
        return;
    if (tracee->has_called_exec) {
        start_program(tracee, status);
        return;
    }
    if (has_request_to(tracee, TRACER_SAMPLE) && !is_job_control(status))
        sample(tracee, restart->kind == RESTART_BY_KERNEL ? 1 : 1 + STOPS_PER_CALL);
    resume_from_stop(tracee, status);
}

/* Any stop takes the place of an interruption that is pending. */
static void take_call_stop(struct tracee *tracee, bool was_interrupted)
{
    if (tracee->restart.kind == RESTART_BY_KERNEL) {
        /* The signal that it was to get has gone elsewhere, and this is the program's next call. */
        tracee->state = TRACEE_STOPPING;
        tracee->began_ns = tracee->since_ns = clock_now_ns();
        interrupt(tracee);
        ptrace(PTRACE_CONT, tracee->tid, NULL, NULL);
    } else if (!tracee->is_in_call) {
        tracee->is_in_call = true;
        if (was_interrupted)
            interrupt(tracee);
        ptrace(PTRACE_SYSCALL, tracee->tid, NULL, NULL);
    } else {
        restart_take_result(&tracee->restart,
                            was_interrupted || stray_signals_pending(tracee->tid));
        resume_from_stop(tracee, CALL_STOP);
    }
}

/* The stub would put everything back by itself, but only the kernel can do so with no moment in
 * which a signal fails to end the thread's wait. */
static void take_stub_stop(struct tracee *tracee, int status)
{
    struct stub_steps *stub = &tracee->tools->stub;
    bool is_late = clock_now_ns() > tracee->expiry_ns;
    enum stub_progress progress = status == INTERRUPTION_STOP     ? stub_steps_take(stub)
                                  : signal_of(status) && !is_late ? STUB_GOES_ON
                                                                  : STUB_IS_ASTRAY;

    if (progress == STUB_GOES_ON) {
        ptrace(PTRACE_CONT, tracee->tid, NULL, (long)signal_of(status));
        return;
    }
    answer(tracee, (struct tracer_reply){.stub = stub->result});
    if (progress == STUB_IS_ASTRAY) {
        tracee->state = TRACEE_STOPPING;
        tracee->began_ns = clock_now_ns();
        take_first_stop(tracee, status);
        return;
    }

    uint64_t length_ns = tracee->request.is_in_libc ? restart_shorten_wait(&tracee->restart) : 0;

    if (length_ns)
        wait_start_note_restart(&tracee->tools->wait_starts, tracee->tid,
                                tracee->restart.deadline_ns - length_ns, length_ns);
    tracee->restart.has_changed_registers = true;
    resume(tracee, 0);
}

void tracee_take_stop(struct tracee *tracee, int status)
{
    bool was_interrupted = tracee->is_interrupted;

    tracee->is_interrupted = false;
    if (status == EXEC_STOP) {
        /* A thread whose id has changed takes no ptrace requests until this stop has been
         * collected. The new program's registers are set only as the call returns. */
        waitid(P_PID, (id_t)tracee->tid, &(siginfo_t){0}, WSTOPPED | WNOHANG | __WALL);
        tracee->state = TRACEE_STOPPING;
        tracee->has_called_exec = true;
        interrupt(tracee);
        ptrace(PTRACE_CONT, tracee->tid, NULL, NULL);
    } else if (tracee->state == TRACEE_STOPPING) {
        take_first_stop(tracee, status);
    } else if (tracee->state == TRACEE_IN_STUB) {
        take_stub_stop(tracee, status);
    } else if (tracee->state == TRACEE_EXECUTE_ONLY) {
        take_execute_only_stop(tracee, status);
    } else if (status == CALL_STOP) {
        take_call_stop(tracee, was_interrupted);
    } else {
        resume_from_stop(tracee, status);
    }
}

void tracee_request(struct tracee *tracee, const struct tracer_request *request)
{
    tracee->request = *request;
    tracee->has_request = true;
    if (tracee->state == TRACEE_FOLLOWED && request->type == TRACER_SAMPLE)
        sample(tracee, 0);
    else if (tracee->state != TRACEE_FOLLOWED || tracee->restart.kind == RESTART_WAIT)
        interrupt(tracee);
    tracee->since_ns = clock_now_ns();
    tracee->expiry_ns = tracee->since_ns + TRACER_STOP_TIMEOUT_NS;
}

/* Should the stub have to end by itself, its wait is nearly on time too. */
void tracee_end_hold(struct tracee *tracee, const struct tracer_request *request)
{
    struct restart alone = tracee->restart;

    tracee->request = *request;
    tracee->has_request = request->type == TRACER_ENTER;
    if (request->is_in_libc)
        restart_shorten_wait(&alone);

    struct user_regs_struct registers = restart_registers(&alone);

    if (tracee->has_request && stub_steps_enter(&tracee->tools->stub, request, &registers)) {
        tracee->state = TRACEE_IN_STUB;
        tracee->expiry_ns = clock_now_ns() + TRACER_STUB_TIMEOUT_NS;
        ptrace(PTRACE_CONT, tracee->tid, NULL, NULL);
        return;
    }
    miss(tracee);
    resume(tracee, 0);
}

bool tracee_can_pause(const struct tracee *tracee)
{
    return tracee->state <= TRACEE_FOLLOWED && !tracee->has_called_exec &&
           !has_request_to(tracee, TRACER_HOLD);
}

void tracee_pause(struct tracee *tracee)
{
    tracee->wants_pause = true;
    tracee->since_ns = clock_now_ns();
    interrupt(tracee);
}

void tracee_unpause(struct tracee *tracee)
{
    tracee->wants_pause = false;
    if (tracee->state == TRACEE_PAUSED)
        resume_from_stop(tracee, tracee->paused_status);
}

void tracee_drop_request(struct tracee *tracee)
{
    if (tracee->state == TRACEE_HELD)
        resume(tracee, 0);
    else if (tracee->state != TRACEE_IN_STUB)
        miss(tracee);
}

static uint64_t deadline_of(const struct tracee *tracee)
{
    const struct restart *restart = &tracee->restart;

    return tracee->state == TRACEE_FOLLOWED && restart->kind == RESTART_WAIT &&
                   restart->deadline_ns && !tracee->is_interrupted
               ? restart->deadline_ns
               : UINT64_MAX;
}

uint64_t tracee_due_ns(const struct tracee *tracee)
{
    if (tracee->state == TRACEE_IN_STUB)
        return tracee->is_interrupted ? UINT64_MAX : clock_now_ns() + STUB_POLL_INTERVAL_NS;
    return MIN(deadline_of(tracee),
               tracee->state == TRACEE_HELD || has_request_to(tracee, TRACER_HOLD)
                   ? tracee->expiry_ns
                   : UINT64_MAX);
}

void tracee_poll(struct tracee *tracee)
{
    uint64_t now_ns = clock_now_ns();

    if (tracee->state == TRACEE_IN_STUB) {
        if (now_ns > tracee->expiry_ns || stub_steps_are_due(&tracee->tools->stub))
            interrupt(tracee);
    } else if (now_ns >= deadline_of(tracee)) {
        interrupt(tracee);
    } else if (now_ns >= tracee_due_ns(tracee)) {
        tracee_drop_request(tracee);
    }
}
