#include "sampler/tracer/tracees.h"

#include <errno.h>
#include <sys/ptrace.h>

#include "base/clock.h"
#include "sampler/arch_calls.h"
#include "sampler/tracer/outbox.h"

enum {
    STRANGER_OPTIONS = WEXITED | WNOHANG | WNOWAIT | (int)__WCLONE,
};

/* A first thread that exits, or that another's exec ends, does so without a signal. */
#define SILENCE_NS (100 * NS_PER_MS)
#define IDLE_NS (3600 * NS_PER_S)

void tracees_init(struct tracees *tracees, pid_t child)
{
    *tracees = (struct tracees){0};
    seized_init(&tracees->seized, child, &tracees->outbox);
    escorts_init(&tracees->escorts, &tracees->seized, &tracees->wait_starts);
}

static bool is_same_wait(const struct tracer_request *request, const struct run_time *before)
{
    struct run_time time = {0};

    procfs_read_run_time(request->pid, request->tid, &time);
    return time.turns == before->turns && time.run_ns == before->run_ns;
}

/* A blocked thread is woken only if its wait can then go on until the time that it would have. */
static bool may_wake(struct tracees *tracees, const struct tracer_request *request,
                     const struct blocked_call *call, const struct run_time *time,
                     uint64_t *began_ns)
{
    if (request->order != ORDER_HOLD || !arch_call_is_plain_wait(call, request->is_narrow))
        return false;

    struct system_call decoded =
        system_call_decode(request->pid, request->tid, call, request->is_narrow);
    struct timeout timeout = timeout_find(&decoded);

    if (timeout.kind != TIMEOUT_KNOWN)
        return timeout.kind == TIMEOUT_NONE;
    *began_ns = wait_start_find(&tracees->wait_starts, request->pid, request->tid);
    return *began_ns && *began_ns + timeout.length_ns > clock_now_ns() &&
           is_same_wait(request, time);
}

static void lose(struct tracee *tracee)
{
    tracee->state = TRACEE_RELEASED;
    tracee_drop_request(tracee);
}

/* A thread that was seized as it called exec has its process's id by now, and the first thread is
 * gone. */
static struct tracer_reply take_on_after_exec(struct tracees *tracees, pid_t pid)
{
    struct tracee *first = seized_find(&tracees->seized, pid);

    if (first)
        lose(first);
    seized_add(&tracees->seized, pid, pid)->is_interrupted =
        ptrace(PTRACE_INTERRUPT, pid, NULL, NULL) == 0;
    return (struct tracer_reply){.outcome = OUTCOME_MISSED};
}

/* dprof's own look at the thread may have been long ago. */
static struct tracer_reply check(struct tracees *tracees, const struct tracer_request *request,
                                 uint64_t *began_ns)
{
    struct run_time time = {0};
    struct blocked_call call;

    if (request->order == ORDER_HOLD)
        procfs_read_run_time(request->pid, request->tid, &time);

    enum call_reading reading = procfs_read_call(request->pid, request->tid, &call);

    if (reading == CALL_HIDDEN)
        return (struct tracer_reply){.outcome = OUTCOME_REFUSED,
                                     .cause = errno == ENOENT || errno == ESRCH ? ESRCH : EPERM};
    if (reading == CALL_BLOCKED && !may_wake(tracees, request, &call, &time, began_ns))
        return (struct tracer_reply){.outcome = OUTCOME_MISSED};
    return (struct tracer_reply){.outcome = OUTCOME_DONE};
}

/* `escort` is the thread if it is one, and otherwise NULL. */
static struct tracer_reply take_on(struct tracees *tracees, const struct tracer_request *request,
                                   struct tracee *escort)
{
    uint64_t began_ns = 0;

    if (privileges_are_pending(&tracees->seized.tools.second_execs, request->pid))
        return (struct tracer_reply){.outcome = OUTCOME_MISSED};

    enum escorts_need need = escorts_gather(&tracees->escorts, request->pid, request->tid);

    if (need == ESCORTS_WOULD_NOT_DO)
        return (struct tracer_reply){.outcome = OUTCOME_SPARED};

    struct tracer_reply reply = check(tracees, request, &began_ns);

    if (reply.outcome != OUTCOME_DONE)
        return reply;

    int cause = escort ? 0 : seized_take(&tracees->seized, request->tid);

    if (cause)
        return (struct tracer_reply){.outcome = OUTCOME_REFUSED, .cause = cause};
    if (escort)
        escort->state = TRACEE_RELEASED;
    if (ptrace(PTRACE_INTERRUPT, request->tid, NULL, NULL) != 0)
        return take_on_after_exec(tracees, request->pid);

    struct tracee *tracee = seized_add(&tracees->seized, request->pid, request->tid);

    tracee->is_interrupted = true;
    tracee->has_escorts = need == ESCORTS_ARE_READY;
    tracee->began_ns = began_ns;
    tracee_request(tracee, request);
    return reply;
}

/* dprof asks for one thread at a time, but may have given up on the last. */
static bool make_way_for_hold(struct tracees *tracees, const struct tracer_request *request)
{
    for (size_t i = 0; i < tracees->seized.list.count; i++) {
        struct tracee *tracee = tracees->seized.list.items[i];

        if (tracee->state == TRACEE_IN_STUB)
            return false;
        if (tracee->request.order == ORDER_HOLD)
            tracee_drop_request(tracee);
    }
    return stub_steps_prepare(&tracees->seized.tools.stub, request);
}

void tracees_obey(struct tracees *tracees, const struct tracer_request *request)
{
    bool is_decision = request->order == ORDER_RELEASE || request->order == ORDER_ENTER;
    bool is_possible = request->order != ORDER_HOLD || make_way_for_hold(tracees, request);
    struct tracee *tracee = seized_find(&tracees->seized, request->tid);
    struct tracer_reply reply = {.outcome = OUTCOME_MISSED};

    if (tracee && is_decision && tracee->state == TRACEE_HELD) {
        tracee_decide(tracee, request);
        return;
    }
    if (tracee && !is_decision && is_possible && tracee->state == TRACEE_FOLLOWED &&
        !tracee->has_request) {
        tracee_request(tracee, request);
        return;
    }
    if ((!tracee || tracee_is_idle_escort(tracee)) && !is_decision && is_possible)
        reply = take_on(tracees, request, tracee);
    if (reply.outcome != OUTCOME_DONE && request->order != ORDER_RELEASE)
        outbox_add(&tracees->outbox, request, reply, NULL);
}

void tracees_forget_requests(struct tracees *tracees)
{
    for (size_t i = 0; i < tracees->seized.list.count; i++)
        tracee_drop_request(tracees->seized.list.items[i]);
}

static bool is_zombie(const struct tracee *tracee)
{
    struct task_stat stat;

    return tracee->tid == tracee->pid && clock_now_ns() > tracee->since_ns + SILENCE_NS / 2 &&
           procfs_read_stat(tracee->pid, tracee->tid, &stat) && stat.state == 'Z';
}

/* A thread that has called exec has its process's id from then on. */
static bool look(const struct tracees *tracees, struct tracee *tracee, siginfo_t *report)
{
    if (waitid(P_PID, (id_t)tracee->tid, report, SEIZED_LOOK_OPTIONS) == 0)
        return true;
    if (tracee->tid == tracee->pid || seized_find(&tracees->seized, tracee->pid) ||
        waitid(P_PID, (id_t)tracee->pid, report, SEIZED_LOOK_OPTIONS) != 0)
        return false;
    tracee->tid = tracee->pid;
    return true;
}

/* The tracer's child can be waited for also when it isn't traced. */
static bool is_untraced_child(const struct tracees *tracees, const struct tracee *tracee)
{
    struct task_status status;

    return tracee->tid == tracees->seized.child &&
           clock_now_ns() > tracee->since_ns + SILENCE_NS / 2 &&
           procfs_read_status(tracee->tid, &status) && !status.tracer;
}

static void take_stop(const struct tracees *tracees, struct tracee *tracee, int status)
{
    if (tracee->state == TRACEE_ESCORTING)
        escorts_promote(&tracees->escorts, tracee);
    tracee->is_to_escort =
        !tracee->has_escorts && escorts_are_needed(&tracees->escorts, tracee->pid);
    tracee_take_stop(tracee, status);
    tracee->is_to_escort = false;
}

/* Collecting a stop would clear its signal, which would then be lost if the tracer were killed. */
static void attend(const struct tracees *tracees, struct tracee *tracee)
{
    siginfo_t report = {0};

    if (!look(tracees, tracee, &report) || is_untraced_child(tracees, tracee)) {
        lose(tracee);
    } else if (seized_has_ended(&report)) {
        seized_reap(&tracees->seized, tracee->tid);
        lose(tracee);
    } else if (report.si_pid && tracee->state != TRACEE_HELD) {
        take_stop(tracees, tracee, report.si_status);
    } else if (tracee->has_request && is_zombie(tracee)) {
        tracee->state = TRACEE_STOPPING;
        tracee_drop_request(tracee);
    } else {
        tracee_tend(tracee);
    }
}

/* The kernel reports the newest tracee first, and __WCLONE leaves out the tracer's child if that
 * isn't one. */
static siginfo_t find_report(void)
{
    siginfo_t report = {0};

    waitid(P_ALL, 0, &report, STRANGER_OPTIONS);
    return report;
}

/* What a traced thread makes with CLONE_PTRACE is traced too, and starts in a stop. */
static bool adopt_stranger(struct tracees *tracees)
{
    siginfo_t report = find_report();
    struct task_status status;

    if (!report.si_pid || seized_find(&tracees->seized, report.si_pid) ||
        (report.si_pid == tracees->seized.child && seized_has_ended(&report)) ||
        !procfs_read_status(report.si_pid, &status))
        return false;
    seized_add(&tracees->seized, status.pid, report.si_pid);
    return true;
}

static void attend_all(struct tracees *tracees, bool attends_escorts)
{
    for (size_t i = tracees->seized.list.count; i--;) {
        struct tracee *tracee = tracees->seized.list.items[i];

        if (tracee->state != TRACEE_RELEASED && tracee_is_idle_escort(tracee) == attends_escorts)
            attend(tracees, tracee);
    }
    seized_drop_released(&tracees->seized);
}

/* Escorts are many, and seldom have news. */
void tracees_attend(struct tracees *tracees)
{
    escorts_tend(&tracees->escorts);
    do {
        attend_all(tracees, false);
        if (!find_report().si_pid)
            return;
        attend_all(tracees, true);
    } while (adopt_stranger(tracees));
}

bool tracees_need_new_thread(struct tracees *tracees)
{
    if (!escorts_are_all_that_is_left(&tracees->escorts))
        return false;
    escorts_await_execs(&tracees->escorts);
    tracees_attend(tracees);
    return escorts_are_all_that_is_left(&tracees->escorts);
}

uint64_t tracees_due_ns(const struct tracees *tracees)
{
    uint64_t due_ns = clock_now_ns() + (tracees->seized.list.count ? SILENCE_NS : IDLE_NS);

    for (size_t i = 0; i < tracees->seized.list.count; i++)
        due_ns = MIN(due_ns, tracee_due_ns(tracees->seized.list.items[i]));
    return MIN(due_ns, escorts_due_ns(&tracees->escorts));
}

bool tracees_are_pending(const struct tracees *tracees)
{
    for (size_t i = 0; i < tracees->seized.list.count; i++)
        if (!is_zombie(tracees->seized.list.items[i]))
            return true;
    return false;
}
