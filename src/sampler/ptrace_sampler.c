/* The ptrace back end. In each round it stops the threads that are running, and gives each sample
 * the CPU time that its thread has used since the last one. Blocked threads are left alone.
 *
 * On a busy machine, threads are mostly preempted in system calls, and so are found there too
 * often. User and system time are therefore kept apart: a stop in a system call takes only system
 * time. */
#include <errno.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/io.h"
#include "sampler/backend.h"
#include "sampler/ptrace_stop.h"
#include "sampler/refusal.h"
#include "sampler/remote_memory.h"

enum {
    DEFAULT_HZ = 99,
    MAX_HZ = 1999,
    MIN_HZ = 9,
    FIRST_STACK_BYTES = 32 * 1024,
    MAX_STACK_BYTES = 512 * 1024,
    QUIET_THREADS_PER_ROUND = 32,
    MAX_NEW_IDS = 64,
    MAX_WEIGHT_PERIODS = 10,
    MAX_REFUSALS = 10,
    MAX_LOAD_PERCENT = 30,
};

#define ACTIVE_FOR_NS (NS_PER_S / 2)
#define STOP_PATIENCE_NS (200 * NS_PER_MS)
#define WEIGHT_STEP_NS (100 * NS_PER_US) /* round weights compress better */
#define GAP_NS (300 * NS_PER_MS)
#define REFRESH_INTERVAL_NS (2 * NS_PER_S)

struct capture {
    pid_t tid;
    struct stopped_state state;
    size_t stack_at; /* in `stacks` */
    size_t stack_bytes;
};

struct ptrace_sampler {
    struct sampler *sampler;
    int child_signal_fd;
    uint64_t start_boot_ns;
    uint64_t next_round_ns;
    uint64_t next_refresh_ns;
    uint64_t random;
    pid_t last_id;
    size_t next_quiet_thread;
    size_t interrupted_count;
    VEC(struct capture) captures;
    byte_vec stacks;
    uint64_t load_since_ns;
    uint64_t load_cpu_ns;
};

static uint64_t period_ns(const struct sampler *sampler)
{
    return NS_PER_S / sampler->frequency_hz;
}

/* The time in one mode that the thread has run and that isn't recorded yet. */
static uint64_t owed_ns(const struct thread *thread, bool is_system)
{
    uint64_t all_ns = thread->ptrace.run_ns - MIN(thread->accounted_ns, thread->ptrace.run_ns);
    uint64_t system_ns = MIN(thread->ptrace.system_ns -
                                 MIN(thread->ptrace.accounted_system_ns, thread->ptrace.system_ns),
                             all_ns);

    return is_system ? system_ns : all_ns - system_ns;
}

static uint64_t take_run_time(struct thread *thread, bool is_system, uint64_t limit_ns)
{
    uint64_t taken_ns = MIN(owed_ns(thread, is_system), limit_ns) / WEIGHT_STEP_NS * WEIGHT_STEP_NS;

    thread->accounted_ns += taken_ns;
    thread->ptrace.accounted_system_ns += is_system ? taken_ns : 0;
    return taken_ns;
}

/* Page faults are the usual source of kernel time that no stop lands in. */
static void charge_rest(struct sampler *sampler, struct thread *thread, uint64_t at_least_ns)
{
    for (int is_system = 0; is_system <= 1; is_system++)
        if (owed_ns(thread, is_system) >= at_least_ns)
            sampler->sink.charge(sampler->sink.context, thread,
                                 is_system ? MARKER_KERNEL : MARKER_UNSAMPLED,
                                 take_run_time(thread, is_system, UINT64_MAX));
}

static void on_found(void *context, struct thread *thread)
{
    const struct ptrace_sampler *tracer = ((struct sampler *)context)->backend;
    struct task_stat stat;

    thread->is_uncovered = false;
    thread->accounted_ns = 0;
    memset(&thread->ptrace, 0, sizeof thread->ptrace);
    thread->ptrace.stack_bytes = FIRST_STACK_BYTES;
    if (procfs_read_stat(thread->process->pid, thread->tid, &stat) &&
        stat.start_boot_ns <= tracer->start_boot_ns) {
        procfs_read_run_time(thread->process->pid, thread->tid, &thread->accounted_ns);
        thread->ptrace.accounted_system_ns = stat.system_ns;
    }
}

static void on_removed(void *context, struct thread *thread)
{
    struct sampler *sampler = context;
    struct ptrace_sampler *tracer = sampler->backend;

    tracer->interrupted_count -= thread->ptrace.is_interrupted;
    charge_rest(sampler, thread, NS_PER_MS);
    sampler->end_ns = clock_now_ns();
}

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

static void handle_stops(struct ptrace_sampler *tracer)
{
    struct sampler *sampler = tracer->sampler;
    struct signalfd_siginfo ignored;
    struct stopped_state state;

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
            target_remove_thread(&sampler->target, thread);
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
        .weight_ns = take_run_time(thread, capture->state.is_in_system_call,
                                   MAX_WEIGHT_PERIODS * period_ns(sampler)),
    };

    if (result.missed_address && capture->stack_bytes == thread->ptrace.stack_bytes)
        thread->ptrace.stack_bytes = MIN(thread->ptrace.stack_bytes * 4, MAX_STACK_BYTES);
    if (sample.weight_ns)
        sampler->sink.sample(sampler->sink.context, &sample);
}

/* Returns when every interrupted thread has been released. Unwinding waits until then, so that no
 * thread stands still while a module loads. A thread that is slow to stop is served later. */
static void finish_stops(struct ptrace_sampler *tracer)
{
    struct pollfd child_signal = {.fd = tracer->child_signal_fd, .events = POLLIN};
    uint64_t patience_ns = clock_now_ns() + STOP_PATIENCE_NS;

    while (tracer->interrupted_count && clock_poll_until(&child_signal, 1, patience_ns))
        handle_stops(tracer);
    for (size_t i = 0; i < tracer->captures.count; i++) {
        struct thread *thread =
            target_thread(&tracer->sampler->target, tracer->captures.items[i].tid);

        if (thread)
            deliver(tracer, thread, &tracer->captures.items[i]);
    }
    tracer->captures.count = tracer->stacks.count = 0;
}

static void interrupt(struct ptrace_sampler *tracer, struct thread *thread)
{
    int cause = ptrace_stop_interrupt(thread->tid);
    struct error error;

    thread->ptrace.is_interrupted = !cause;
    tracer->interrupted_count += !cause;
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

/* Returns whether the thread is running and has time to account for. It may remove the thread. */
static bool is_due(struct ptrace_sampler *tracer, struct thread *thread, uint64_t now_ns,
                   bool follows_gap)
{
    struct sampler *sampler = tracer->sampler;
    struct task_stat stat;
    uint64_t run_ns = 0;

    procfs_read_run_time(thread->process->pid, thread->tid, &run_ns);

    bool has_run = run_ns != thread->ptrace.run_ns;

    /* A zombie's run time stays readable, so quiet threads are checked now and then too. */
    if (!has_run && now_ns < thread->checked_ns + ACTIVE_FOR_NS / 5)
        return false;
    thread->checked_ns = now_ns;
    if (!target_check_thread(&sampler->target, thread, &stat)) {
        target_remove_thread(&sampler->target, thread);
        return false;
    }
    /* After an exec by another thread, that thread has this id, and its own clock. */
    if (run_ns < thread->ptrace.run_ns) {
        thread->accounted_ns = run_ns;
        thread->ptrace.accounted_system_ns = stat.system_ns;
    }
    thread->ptrace.run_ns = run_ns;
    thread->ptrace.system_ns = stat.system_ns;
    if (has_run)
        thread->active_ns = now_ns;
    if (follows_gap) {
        uint64_t lost_ns =
            take_run_time(thread, false, UINT64_MAX) + take_run_time(thread, true, UINT64_MAX);

        sampler->sink.lost(sampler->sink.context, lost_ns / period_ns(sampler), lost_ns);
    }
    charge_rest(sampler, thread,
                thread->is_uncovered ? NS_PER_MS : period_ns(sampler) * 2 * MAX_WEIGHT_PERIODS);
    return has_run && stat.state == 'R' && !stat.is_exiting && !thread->ptrace.is_interrupted;
}

/* Ids are given out in order, so the few since the last round are all that can be new. */
static void find_new_threads(struct ptrace_sampler *tracer, uint64_t now_ns)
{
    struct target *target = &tracer->sampler->target;
    pid_t last_id = procfs_last_id();
    struct task_status status;

    if (now_ns >= tracer->next_refresh_ns) {
        target_refresh(target);
        tracer->next_refresh_ns = now_ns + REFRESH_INTERVAL_NS;
    }
    for (pid_t id = MAX(tracer->last_id, last_id - MAX_NEW_IDS) + 1; id <= last_id; id++)
        if (procfs_read_status(id, &status) && status.pid != getpid() &&
            (target_process(target, status.pid) || target_process(target, status.parent)))
            target_find_thread(target, status.pid, id);
    tracer->last_id = last_id;
}

static void run_round(struct ptrace_sampler *tracer, uint64_t now_ns, bool follows_gap)
{
    struct target *target = &tracer->sampler->target;

    find_new_threads(tracer, now_ns);

    size_t count = target->threads.count;
    size_t first_turn = count ? tracer->next_quiet_thread % count : 0;

    for (size_t i = count; i--;) {
        struct thread *thread = target->threads.items[i];
        bool has_turn = follows_gap || (i + count - first_turn) % count < QUIET_THREADS_PER_ROUND;

        if ((has_turn || thread->active_ns + ACTIVE_FOR_NS > now_ns) &&
            is_due(tracer, thread, now_ns, follows_gap)) {
            /* At once, while it still runs: one that has blocked since would be woken. */
            interrupt(tracer, thread);
            handle_stops(tracer);
            i = MIN(i, target->threads.count);
        }
    }
    tracer->next_quiet_thread = first_turn + QUIET_THREADS_PER_ROUND;
    finish_stops(tracer);
}

static void adapt(struct ptrace_sampler *tracer, uint64_t now_ns)
{
    struct sampler *sampler = tracer->sampler;
    uint64_t elapsed_ns = now_ns - tracer->load_since_ns;

    if (elapsed_ns < NS_PER_S)
        return;

    uint64_t cpu_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);

    if ((cpu_ns - tracer->load_cpu_ns) * 100 > elapsed_ns * MAX_LOAD_PERCENT &&
        sampler->frequency_hz / 2 >= MIN_HZ) {
        sampler->frequency_hz /= 2;
        backend_notice(sampler, "the rate was lowered to %u Hz, because dprof could not keep up",
                       sampler->frequency_hz);
    }
    tracer->load_since_ns = now_ns;
    tracer->load_cpu_ns = cpu_ns;
}

/* Rounds come at uneven intervals, so that they can't fall into step with the target. */
static void schedule_round(struct ptrace_sampler *tracer)
{
    uint64_t period = period_ns(tracer->sampler);

    tracer->random = hash_mix(tracer->random, tracer->next_round_ns);
    tracer->next_round_ns =
        MAX(tracer->next_round_ns + period * 3 / 4 + tracer->random % (period / 2),
            clock_now_ns() + period / 2);
}

static enum sampler_status run_until(struct sampler *sampler, uint64_t deadline_ns, int wake_fd)
{
    struct ptrace_sampler *tracer = sampler->backend;
    struct pollfd fds[] = {{.fd = wake_fd, .events = POLLIN},
                           {.fd = tracer->child_signal_fd, .events = POLLIN}};

    while (!backend_has_ended(sampler)) {
        int ready =
            clock_poll_until(fds, ARRAY_COUNT(fds), MIN(tracer->next_round_ns, deadline_ns));
        uint64_t now_ns = clock_now_ns();
        bool follows_gap = now_ns > tracer->next_round_ns + GAP_NS;

        if (ready && fds[1].revents)
            handle_stops(tracer);
        if (ready && fds[0].revents)
            return SAMPLER_WOKEN;
        if (now_ns >= tracer->next_round_ns) {
            run_round(tracer, now_ns, follows_gap);
            schedule_round(tracer);
            adapt(tracer, now_ns);
        }
        if (now_ns >= deadline_ns && !backend_has_ended(sampler))
            return follows_gap ? SAMPLER_GAP : SAMPLER_ON_TIME;
    }
    return SAMPLER_ENDED;
}

static void finish(struct sampler *sampler)
{
    finish_stops(sampler->backend);
    for (size_t i = 0; i < sampler->target.threads.count; i++)
        charge_rest(sampler, sampler->target.threads.items[i], NS_PER_MS);
}

static void destroy(struct sampler *sampler)
{
    struct ptrace_sampler *tracer = sampler->backend;

    io_close(&tracer->child_signal_fd);
    vec_free(&tracer->captures);
    vec_free(&tracer->stacks);
    free(tracer);
}

static const struct sampler_ops ptrace_ops = {
    .name = "ptrace", .run_until = run_until, .finish = finish, .destroy = destroy};

static bool probe(const struct target *target, pid_t pid, struct error *error)
{
    int cause = ESRCH;
    pid_t tid = pid;

    for (size_t i = 0; i < target->threads.count && cause == ESRCH; i++)
        if (target->threads.items[i]->process->pid == pid)
            cause = ptrace_stop_probe(tid = target->threads.items[i]->tid);
    if (cause)
        refusal_explain_ptrace(cause, pid, tid, error);
    return !cause;
}

bool ptrace_sampler_start(struct sampler *sampler, const struct sampler_config *config,
                          struct error *error)
{
    sigset_t child_signal;

    for (size_t i = 0; i < config->pid_count; i++)
        if (!probe(&sampler->target, config->pids[i], error))
            return false;
    sigemptyset(&child_signal);
    sigaddset(&child_signal, SIGCHLD);

    int fd = signalfd(-1, &child_signal, SFD_CLOEXEC | SFD_NONBLOCK);

    if (fd < 0)
        return error_set(error, "can't wait for threads to stop: %s", strerror(errno));

    struct ptrace_sampler *tracer = memory_zeroed(1, sizeof *tracer);

    sampler->start_ns = clock_now_ns();
    sampler->backend = tracer;
    sampler->ops = &ptrace_ops;
    sampler->frequency_hz = config->frequency_hz ? MIN(config->frequency_hz, MAX_HZ) : DEFAULT_HZ;
    sampler->target.on_found = on_found;
    sampler->target.on_removed = on_removed;
    *tracer = (struct ptrace_sampler){.sampler = sampler,
                                      .child_signal_fd = fd,
                                      .start_boot_ns = clock_read_ns(CLOCK_BOOTTIME),
                                      .next_round_ns = sampler->start_ns + period_ns(sampler),
                                      .last_id = procfs_last_id(),
                                      .load_since_ns = sampler->start_ns};
    for (size_t i = 0; i < sampler->target.threads.count; i++)
        on_found(sampler, sampler->target.threads.items[i]);
    if (config->frequency_hz > MAX_HZ)
        backend_notice(sampler, "the rate was lowered to %d Hz, the most for ptrace", MAX_HZ);
    return true;
}
