#include "sampler/tracer/seized.h"

#include <errno.h>
#include <sys/ptrace.h>

#include "base/clock.h"

static const struct seized *own;

void seized_reap(const struct seized *seized, pid_t tid)
{
    siginfo_t report;

    if (tid != seized->child)
        waitid(P_PID, (id_t)tid, &report, SEIZED_LOOK_OPTIONS & ~WNOWAIT);
}

/* Seizing a thread waits for its process's exec, and that waits for the tracer to reap the other
 * threads. So this handler can run during that one call. */
static void reap_ended(int number)
{
    int old_errno = errno;

    (void)number;
    for (size_t i = 0; i < own->list.count; i++) {
        pid_t tid = own->list.items[i]->tid;
        siginfo_t report = {0};

        if (waitid(P_PID, (id_t)tid, &report, SEIZED_LOOK_OPTIONS) == 0 &&
            seized_has_ended(&report))
            seized_reap(own, tid);
    }
    errno = old_errno;
}

void seized_init(struct seized *seized, pid_t child, byte_vec *outbox)
{
    *seized = (struct seized){.child = child, .tools.outbox = outbox};
    stub_steps_init(&seized->tools.stub);
    own = seized;
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = reap_ended}, NULL);
}

static void mask_child_signal(int how)
{
    sigset_t signals;

    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    pthread_sigmask(how, &signals, NULL);
}

static int seize(pid_t tid)
{
    long options = PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEEXEC;

    return ptrace(PTRACE_SEIZE, tid, NULL, options) == 0 ? 0 : errno;
}

int seized_take(const struct seized *seized, pid_t tid)
{
    if (seized->list.count)
        mask_child_signal(SIG_UNBLOCK);

    int cause = seize(tid);

    if (seized->list.count)
        mask_child_signal(SIG_BLOCK);
    return cause;
}

/* The handler reads the list, so each is on it beforehand. */
void seized_take_escorts(struct seized *seized, pid_t pid, const pid_vec *tids)
{
    size_t first = seized->list.count;

    for (size_t i = 0; i < tids->count; i++)
        if (tids->items[i] != pid)
            seized_add(seized, pid, tids->items[i]);
    mask_child_signal(SIG_UNBLOCK);
    for (size_t i = first; i < seized->list.count; i++) {
        struct tracee *tracee = seized->list.items[i];

        tracee->state = seize(tracee->tid) == 0 ? TRACEE_ESCORTING : TRACEE_RELEASED;
    }
    mask_child_signal(SIG_BLOCK);
}

struct tracee *seized_add(struct seized *seized, pid_t pid, pid_t tid)
{
    struct tracee *tracee = memory_zeroed(1, sizeof *tracee);

    tracee->tools = &seized->tools;
    tracee->pid = pid;
    tracee->tid = tid;
    tracee->since_ns = clock_now_ns();
    vec_push(&seized->list, tracee);
    return tracee;
}

struct tracee *seized_find(const struct seized *seized, pid_t tid)
{
    for (size_t i = 0; i < seized->list.count; i++)
        if (seized->list.items[i]->tid == tid && seized->list.items[i]->state != TRACEE_RELEASED)
            return seized->list.items[i];
    return NULL;
}

void seized_drop_released(struct seized *seized)
{
    for (size_t i = seized->list.count; i--;) {
        if (seized->list.items[i]->state == TRACEE_RELEASED) {
            free(seized->list.items[i]);
            seized->list.items[i] = seized->list.items[--seized->list.count];
        }
    }
}
