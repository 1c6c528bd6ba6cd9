#include "tracer/server/tracees.h"

#include <errno.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#include "arch/system_call.h"
#include "base/clock.h"

enum {
    PEEK_OPTIONS = WEXITED | WNOHANG | WNOWAIT | __WALL,
    CLONE_OPTIONS = WEXITED | WNOHANG | WNOWAIT | (int)__WCLONE,
};

/* A first thread that exits, or that another's exec ends, does so without a signal. */
#define SILENCE_NS (100 * NS_PER_MS)
#define IDLE_NS (3600 * NS_PER_S)

static const struct tracees *own_tracees;

static bool has_ended(const siginfo_t *report)
{
    return report->si_pid && report->si_code != CLD_TRAPPED;
}

/* Its parent hears of its end only after this. */
static void reap(const struct tracees *tracees, pid_t tid)
{
    siginfo_t report;

    if (tid != tracees->child)
        waitid(P_PID, (id_t)tid, &report, PEEK_OPTIONS & ~WNOWAIT);
}

/* Seizing a thread waits for its process's exec, and that waits for the tracer to reap the other
 * threads. So this handler can run during that one call. */
static void reap_ended(int number)
{
    int old_errno = errno;

    (void)number;
    for (size_t i = 0; i < own_tracees->list.count; i++) {
        pid_t tid = own_tracees->list.items[i]->tid;
        siginfo_t report = {0};

        if (waitid(P_PID, (id_t)tid, &report, PEEK_OPTIONS) == 0 && has_ended(&report))
            reap(own_tracees, tid);
    }
    errno = old_errno;
}

void tracees_init(struct tracees *tracees, pid_t child)
{
    *tracees = (struct tracees){.child = child};
    stub_steps_init(&tracees->tools.stub);
    own_tracees = tracees;
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = reap_ended}, NULL);
}

struct tracee *tracees_find(const struct tracees *tracees, pid_t tid)
{
    for (size_t i = 0; i < tracees->list.count; i++)
        if (tracees->list.items[i]->tid == tid && tracees->list.items[i]->state != TRACEE_RELEASED)
            return tracees->list.items[i];
    return NULL;
}

/* Returns 0 or an errno. */
static int seize(const struct tracees *tracees, pid_t tid)
{
    sigset_t signals;

    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    if (tracees->list.count)
        sigprocmask(SIG_UNBLOCK, &signals, NULL);

    long options = PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEEXEC;
    int cause = ptrace(PTRACE_SEIZE, tid, NULL, options) == 0 ? 0 : errno;

    if (tracees->list.count)
        sigprocmask(SIG_BLOCK, &signals, NULL);
    return cause;
}

static bool is_same_wait(const struct tracer_request *request, const struct run_time *before)
{
    struct run_time time = {0};

    procfs_read_run_time(request->pid, request->tid, &time);
    return time.timeslices == before->timeslices && time.run_ns == before->run_ns;
}

bool tracees_know_wait(struct tracees *tracees, pid_t pid, pid_t tid,
                       const struct blocked_call *call, bool is_compat, uint64_t *began_ns)
{
    struct system_call decoded = system_call_decode(pid, tid, call, is_compat);
    struct timeout timeout = timeout_find(&decoded);

    if (timeout.kind != TIMEOUT_KNOWN)
        return timeout.kind == TIMEOUT_NONE;
    *began_ns = wait_start_find(&tracees->tools.wait_starts, pid, tid, timeout.length_ns);
    return *began_ns && *began_ns + timeout.length_ns > clock_now_ns();
}

static bool may_wake(struct tracees *tracees, const struct tracer_request *request,
                     const struct blocked_call *call, const struct run_time *time,
                     uint64_t *began_ns)
{
    return request->type == TRACER_HOLD && arch_call_is_plain_wait(call, request->is_compat) &&
           tracees_know_wait(tracees, request->pid, request->tid, call, request->is_compat,
                             began_ns) &&
           (!*began_ns || is_same_wait(request, time));
}

static void lose(struct tracee *tracee)
{
    tracee->state = TRACEE_RELEASED;
    tracee_drop_request(tracee);
}

static struct tracee *add(struct tracees *tracees, pid_t pid, pid_t tid)
{
    struct tracee *tracee = memory_zeroed(1, sizeof *tracee);

    tracee->tools = &tracees->tools;
    tracee->pid = pid;
    tracee->tid = tid;
    tracee->since_ns = clock_now_ns();
    vec_push(&tracees->list, tracee);
    return tracee;
}

struct tracee *tracees_seize(struct tracees *tracees, pid_t pid, pid_t tid, int *cause)
{
    *cause = seize(tracees, tid);
    return *cause ? NULL : add(tracees, pid, tid);
}

/* A thread that was seized as it called exec has its process's id by now, and the first thread is
 * gone. */
static struct tracer_reply trace_after_exec(struct tracees *tracees, pid_t pid)
{
    struct tracee *first = tracees_find(tracees, pid);

    if (first)
        lose(first);
    add(tracees, pid, pid)->is_interrupted = ptrace(PTRACE_INTERRUPT, pid, NULL, NULL) == 0;
    return (struct tracer_reply){.outcome = OUTCOME_MISSED};
}

/* dprof may have read the thread's state long ago, so it is read again. */
static struct tracer_reply start_tracing(struct tracees *tracees,
                                         const struct tracer_request *request)
{
    struct run_time time = {0};
    struct blocked_call call;
    uint64_t began_ns = 0;

    if (privileges_are_pending(&tracees->tools.reexecs, request->pid))
        return (struct tracer_reply){.outcome = OUTCOME_MISSED};
    if (request->has_siblings &&
        stray_signals_endanger_others(&tracees->parents, request->pid, request->tid))
        return (struct tracer_reply){.outcome = OUTCOME_UNSAFE};
    if (request->type == TRACER_HOLD)
        procfs_read_run_time(request->pid, request->tid, &time);

    enum call_reading reading = procfs_read_call(request->pid, request->tid, &call);

    if (reading == CALL_HIDDEN)
        return (struct tracer_reply){.outcome = OUTCOME_REFUSED,
                                     .cause = errno == ENOENT || errno == ESRCH ? ESRCH : EPERM};
    if (reading == CALL_BLOCKED
            ? !may_wake(tracees, request, &call, &time, &began_ns)
            : request->type == TRACER_HOLD &&
                  wait_start_may_be_ending(&tracees->tools.wait_starts, request->tid, time))
        return (struct tracer_reply){.outcome = OUTCOME_MISSED};

    int cause = seize(tracees, request->tid);

    if (cause)
        return (struct tracer_reply){.outcome = OUTCOME_REFUSED, .cause = cause};
    if (ptrace(PTRACE_INTERRUPT, request->tid, NULL, NULL) != 0)
        return trace_after_exec(tracees, request->pid);

    struct tracee *tracee = add(tracees, request->pid, request->tid);

    tracee->is_interrupted = true;
    tracee->began_ns = began_ns;
    tracee_request(tracee, request);
    return (struct tracer_reply){.outcome = OUTCOME_DONE};
}

/* dprof asks for one thread at a time, but may have given up on the last. */
static bool make_way_for_hold(struct tracees *tracees, const struct tracer_request *request)
{
    vec_for_each_value (struct tracee *, tracee, &tracees->list) {
        if (tracee->state == TRACEE_IN_STUB)
            return false;
        if (tracee->request.type == TRACER_HOLD)
            tracee_drop_request(tracee);
    }
    return stub_steps_prepare(&tracees->tools.stub, request);
}

void tracees_handle_request(struct tracees *tracees, const struct tracer_request *request)
{
    bool is_decision = request->type == TRACER_RELEASE || request->type == TRACER_ENTER;
    bool is_possible = request->type != TRACER_HOLD || make_way_for_hold(tracees, request);
    struct tracee *tracee = tracees_find(tracees, request->tid);
    struct tracer_reply reply = {.outcome = OUTCOME_MISSED};

    if (tracee && is_decision && tracee->state == TRACEE_HELD) {
        tracee_end_hold(tracee, request);
        return;
    }
    if (tracee && !is_decision && is_possible && tracee->state == TRACEE_FOLLOWED &&
        !tracee->has_request) {
        tracee_request(tracee, request);
        return;
    }
    if (!tracee && !is_decision && is_possible)
        reply = start_tracing(tracees, request);
    if (reply.outcome != OUTCOME_DONE && request->type != TRACER_RELEASE)
        tracee_tools_reply(&tracees->tools, request, reply);
}

void tracees_forget_requests(struct tracees *tracees)
{
    for (size_t i = 0; i < tracees->list.count; i++)
        tracee_drop_request(tracees->list.items[i]);
}

static bool is_zombie(const struct tracee *tracee)
{
    struct task_stat stat;

    return tracee->tid == tracee->pid && clock_now_ns() > tracee->since_ns + SILENCE_NS / 2 &&
           procfs_read_stat(tracee->pid, tracee->tid, &stat) && stat.state == 'Z';
}

/* A thread that has called exec has its process's id from then on. */
static bool peek_status(const struct tracees *tracees, struct tracee *tracee, siginfo_t *report)
{
    if (waitid(P_PID, (id_t)tracee->tid, report, PEEK_OPTIONS) == 0)
        return true;
    if (tracee->tid == tracee->pid || tracees_find(tracees, tracee->pid) ||
        waitid(P_PID, (id_t)tracee->pid, report, PEEK_OPTIONS) != 0)
        return false;
    tracee->tid = tracee->pid;
    return true;
}

/* The tracer's child can be waited for also when it isn't traced. */
static bool is_untraced_child(const struct tracees *tracees, const struct tracee *tracee)
{
    struct task_status status;

    return tracee->tid == tracees->child && clock_now_ns() > tracee->since_ns + SILENCE_NS / 2 &&
           procfs_read_status(tracee->tid, &status) && !status.tracer;
}

/* Collecting a stop would clear its signal, which would then be lost if the tracer were killed. */
static void poll_tracee(const struct tracees *tracees, struct tracee *tracee)
{
    siginfo_t report = {0};

    if (!peek_status(tracees, tracee, &report) || is_untraced_child(tracees, tracee)) {
        lose(tracee);
    } else if (has_ended(&report)) {
        reap(tracees, tracee->tid);
        lose(tracee);
    } else if (report.si_pid && tracee->state != TRACEE_HELD && tracee->state != TRACEE_PAUSED) {
        tracee_take_stop(tracee, report.si_status);
    } else if (tracee->has_request && is_zombie(tracee)) {
        tracee->state = TRACEE_STOPPING;
        tracee_drop_request(tracee);
    } else {
        tracee_poll(tracee);
    }
}

/* What a traced thread makes with CLONE_PTRACE is traced too, and starts in a stop. The kernel
 * reports the newest tracee first, and __WCLONE leaves out the tracer's child if that isn't one. */
static bool adopt_cloned_tracee(struct tracees *tracees)
{
    siginfo_t report = {0};
    struct task_status status;

    if (waitid(P_ALL, 0, &report, CLONE_OPTIONS) != 0 || !report.si_pid ||
        tracees_find(tracees, report.si_pid) ||
        (report.si_pid == tracees->child && has_ended(&report)) ||
        !procfs_read_status(report.si_pid, &status))
        return false;
    add(tracees, status.pid, report.si_pid);
    return true;
}

static void poll_all(struct tracees *tracees)
{
    for (size_t i = tracees->list.count; i--;) {
        struct tracee *tracee = tracees->list.items[i];

        if (tracee->state != TRACEE_RELEASED)
            poll_tracee(tracees, tracee);
        if (tracee->state == TRACEE_RELEASED) {
            tracees->list.items[i] = tracees->list.items[--tracees->list.count];
            free(tracee);
        }
    }
}

void tracees_poll(struct tracees *tracees)
{
    do
        poll_all(tracees);
    while (adopt_cloned_tracee(tracees));
}

uint64_t tracees_due_ns(const struct tracees *tracees)
{
    uint64_t due_ns = clock_now_ns() + (tracees->list.count ? SILENCE_NS : IDLE_NS);

    for (size_t i = 0; i < tracees->list.count; i++)
        due_ns = MIN(due_ns, tracee_due_ns(tracees->list.items[i]));
    return due_ns;
}

bool tracees_are_pending(const struct tracees *tracees)
{
    for (size_t i = 0; i < tracees->list.count; i++)
        if (!is_zombie(tracees->list.items[i]))
            return true;
    return false;
}
