#include "tracer/server/pause.h"

#include <errno.h>

#define STOPPING_NS (100 * NS_PER_MS) /* the others wait for a thread that is slow to stop */
#define STOPPING_POLL_NS NS_PER_MS

struct candidate {
    pid_t tid;
    struct run_time time;
    uint64_t began_ns; /* of its wait, if that has a timeout that a stop would start over */
    struct tracee *tracee;
};

typedef VEC(struct candidate) candidate_vec;

/* A thread that waits for the disk, or for the child of a vfork, won't stop until that is over. */
static struct tracer_reply examine(struct tracees *tracees, pid_t pid, struct candidate *candidate)
{
    struct tracer_reply missed = {.outcome = OUTCOME_MISSED};
    struct task_stat stat;
    struct blocked_call call;

    if (candidate->tracee)
        return tracee_can_pause(candidate->tracee) ? (struct tracer_reply){0} : missed;
    procfs_read_run_time(pid, candidate->tid, &candidate->time);

    enum call_reading reading = procfs_read_call(pid, candidate->tid, &call);

    if (reading == CALL_HIDDEN)
        return errno == ENOENT || errno == ESRCH
                   ? missed
                   : (struct tracer_reply){.outcome = OUTCOME_REFUSED, .cause = EPERM};
    if (reading == CALL_RUNNING)
        return wait_start_may_be_ending(&tracees->tools.wait_starts, candidate->tid,
                                        candidate->time)
                   ? missed
                   : (struct tracer_reply){0};
    if (!procfs_read_stat(pid, candidate->tid, &stat) || stat.state == 'D')
        return missed;
    return stat.state == 'T' || call.number < 0 ||
                   tracees_know_wait(tracees, pid, candidate->tid, &call, false,
                                     &candidate->began_ns)
               ? (struct tracer_reply){0}
               : (struct tracer_reply){.outcome = OUTCOME_UNSAFE};
}

/* Those that aren't yet part of the pause. */
static candidate_vec list_candidates(const struct tracees *tracees, pid_t pid)
{
    AUTO_FREE pid_vec tids = {0};
    candidate_vec candidates = {0};

    procfs_list_threads(pid, &tids);
    vec_for_each_value (pid_t, tid, &tids) {
        struct tracee *tracee = tracees_find(tracees, tid);

        if (tracee ? !tracee->wants_pause : procfs_is_alive(pid, tid))
            vec_push(&candidates, (struct candidate){.tid = tid, .tracee = tracee});
    }
    return candidates;
}

/* All are traced before any is stopped. A signal that the process ignores could otherwise pass from
 * a stopped thread to an untraced one, and interrupt its call. */
static struct tracer_reply stop_all(struct tracees *tracees, pid_t pid, candidate_vec *candidates)
{
    struct tracer_reply reply = {0};

    vec_for_each (struct candidate, candidate, candidates) {
        int cause = 0;

        if (!candidate->tracee && !reply.outcome)
            candidate->tracee = tracees_seize(tracees, pid, candidate->tid, &cause);
        if (cause && procfs_is_alive(pid, candidate->tid))
            reply = (struct tracer_reply){.outcome = OUTCOME_REFUSED, .cause = cause};
    }
    vec_for_each (const struct candidate, candidate, candidates) {
        struct run_time time = {0};

        if (!candidate->tracee)
            continue;
        if (candidate->began_ns && procfs_read_run_time(pid, candidate->tid, &time) &&
            !memcmp(&time, &candidate->time, sizeof time))
            candidate->tracee->began_ns = candidate->began_ns;
        tracee_pause(candidate->tracee);
    }
    return reply;
}

static void fail(struct pause *pause, struct tracees *tracees, struct tracer_reply reply)
{
    reply.pause_ns = pause->state ? clock_now_ns() - pause->start_ns : 0;
    pause_end(pause, tracees);
    tracee_tools_reply(&tracees->tools, &pause->request, reply);
}

/* Every thread is examined even if one has failed, since finding when a wait began takes several
 * looks. */
static void start(struct pause *pause, struct tracees *tracees)
{
    pid_t pid = pause->request.pid;
    AUTO_FREE candidate_vec candidates = list_candidates(tracees, pid);
    struct tracer_reply reply = {.outcome = privileges_are_pending(&tracees->tools.reexecs, pid)
                                                ? OUTCOME_MISSED
                                                : OUTCOME_DONE};

    vec_for_each (struct candidate, candidate, &candidates) {
        struct tracer_reply own = examine(tracees, pid, candidate);

        reply = own.outcome > reply.outcome ? own : reply;
    }
    if (!reply.outcome) {
        pause->state = PAUSE_STOPPING;
        pause->start_ns = clock_now_ns();
        pause->expiry_ns = pause->start_ns + STOPPING_NS;
        reply = stop_all(tracees, pid, &candidates);
    }
    if (reply.outcome)
        fail(pause, tracees, reply);
}

void pause_handle_request(struct pause *pause, struct tracees *tracees,
                          const struct tracer_request *request)
{
    struct tracer_reply reply = {.outcome =
                                     pause->state == PAUSE_HELD ? OUTCOME_DONE : OUTCOME_MISSED};

    pause_end(pause, tracees);
    pause->request = *request;
    if (request->type == TRACER_PAUSE) {
        start(pause, tracees);
        return;
    }
    reply.pause_ns = clock_now_ns() - pause->start_ns;
    tracee_tools_reply(&tracees->tools, request, reply);
}

static void report_held(struct pause *pause, struct tracees *tracees)
{
    byte_vec *payload = &tracees->tools.stack;

    payload->count = 0;
    vec_for_each_value (const struct tracee *, tracee, &tracees->list) {
        if (tracee->state != TRACEE_PAUSED)
            continue;

        struct paused_thread thread = {.tid = tracee->tid,
                                       .state = arch_thread_describe(&tracee->restart.registers)};

        memcpy(thread.words, &tracee->restart.registers, sizeof tracee->restart.registers);
        if (!thread.state.has_blocked)
            arch_thread_read_vectors(tracee->tid, thread.vectors);
        vec_append(payload, &thread, sizeof thread);
    }
    pause->state = PAUSE_HELD;
    pause->expiry_ns = pause->start_ns + pause->request.limit_ns;
    tracee_tools_reply(&tracees->tools, &pause->request,
                       (struct tracer_reply){.stack_bytes = (uint32_t)payload->count});
}

/* A thread can have started another before it stopped. */
void pause_poll(struct pause *pause, struct tracees *tracees)
{
    bool is_late = pause->state && clock_now_ns() >= pause->expiry_ns;

    if (is_late && pause->state == PAUSE_STOPPING)
        fail(pause, tracees, (struct tracer_reply){.outcome = OUTCOME_MISSED});
    else if (is_late)
        pause_end(pause, tracees);
    if (pause->state != PAUSE_STOPPING)
        return;
    vec_for_each_value (const struct tracee *, tracee, &tracees->list)
        if (tracee->wants_pause && tracee->state != TRACEE_PAUSED &&
            procfs_is_alive(tracee->pid, tracee->tid))
            return;

    AUTO_FREE candidate_vec candidates = list_candidates(tracees, pause->request.pid);
    struct tracer_reply reply = stop_all(tracees, pause->request.pid, &candidates);

    if (reply.outcome)
        fail(pause, tracees, reply);
    else if (!candidates.count)
        report_held(pause, tracees);
}

uint64_t pause_due_ns(const struct pause *pause)
{
    return pause->state == PAUSE_STOPPING ? clock_now_ns() + STOPPING_POLL_NS
           : pause->state                 ? pause->expiry_ns
                                          : UINT64_MAX;
}

/* Signals from outside are meant for the first thread, so that is the first to go. */
void pause_end(struct pause *pause, struct tracees *tracees)
{
    struct tracee *first = pause->state ? tracees_find(tracees, pause->request.pid) : NULL;

    if (first)
        tracee_unpause(first);
    for (size_t i = 0; pause->state && i < tracees->list.count; i++)
        tracee_unpause(tracees->list.items[i]);
    pause->state = PAUSE_NONE;
}
