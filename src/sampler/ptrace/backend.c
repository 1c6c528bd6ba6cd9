/* The ptrace back end. In each round it stops the threads that are running, for as long as it takes
 * to copy their stacks. Blocked threads are left alone. */
#include "sampler/backend/backend.h"

#include <errno.h>
#include <unistd.h>

#include "procfs/system.h"
#include "sampler/core/jitter.h"
#include "sampler/offcpu/offcpu_sampler.h"
#include "sampler/ptrace/captures.h"
#include "sampler/ptrace/thread.h"
#include "target/process_time.h"
#include "tracer/probe.h"

enum {
    DEFAULT_HZ = 99,
    MAX_HZ = 1999,
    MIN_HZ = 9,
    FIRST_STACK_BYTES = 32 * 1024,
    QUIET_THREADS_PER_ROUND = 32,
    QUIET_THREADS_WITH_OFFCPU = 2,
    MANY_THREADS = 10 * QUIET_THREADS_PER_ROUND,
    FEW_THREADS = 16,
    LAST_SEARCHES = 2,
    MAX_NEW_IDS = 64,
    MAX_LOAD_PERCENT = 30,
};

#define ACTIVE_FOR_NS (NS_PER_S / 2)
#define IDLE_AFTER_NS NS_PER_S /* by then, all its time has been charged */
#define IDLE_CHECK_NS (10 * NS_PER_S)
#define SHARED_WAKE_NS (4 * NS_PER_MS)
#define PAUSED_PERIOD_NS (100 * NS_PER_MS)
#define RECONCILE_INTERVAL_NS (100 * NS_PER_MS)
#define REFRESH_INTERVAL_NS (2 * NS_PER_S)
#define REFRESH_NS_PER_THREAD (10 * NS_PER_MS)
#define REVIEW_INTERVAL_MS 2
#define LIST_INTERVAL_NS (50 * NS_PER_MS)

struct ptrace_sampler {
    struct sampler *sampler;
    struct ptrace_accounting accounting;
    struct ptrace_captures captures;
    uint64_t round_ns;    /* when the latest round began */
    uint64_t interval_ns; /* since the one before */
    uint64_t next_round_ns;
    uint64_t next_refresh_ns;
    uint64_t next_reconcile_ns;
    uint64_t random;
    pid_t last_id;
    bool has_new_ids; /* since the accounting was last reconciled */
    pid_vec active_tids;
    uint64_t listed_change_count; /* the target's, when those were listed */
    uint64_t next_list_ns;
    size_t next_quiet_thread;
};

static void thread_found(struct sampler *sampler, struct thread *thread)
{
    struct ptrace_sampler *backend = sampler->backend;

    thread_account(thread)->is_uncovered = false;
    *ptrace_thread(thread) =
        (struct ptrace_thread){.checked_ns = thread->start_ns, .stack_bytes = FIRST_STACK_BYTES};
    ptrace_accounting_add(&backend->accounting, thread);
}

static void thread_removed(struct sampler *sampler, struct thread *thread)
{
    struct ptrace_sampler *backend = sampler->backend;

    backend->captures.requested_count -= ptrace_thread(thread)->is_requested;
    ptrace_accounting_remove(&backend->accounting, thread);
    sampler->end_ns = thread->end_ns = clock_now_ns();
}

static void on_unknown_process(void *context, pid_t pid, const struct task_stat *stat)
{
    struct sampler *sampler = context;

    if (stat->start_boot_ns >= sampler->lineage.start_boot_ns)
        lineage_note_unknown(&sampler->lineage, pid, stat->parent);
}

/* A zombie's run time stays readable, so quiet threads are checked now and then too. Only the
 * first thread of a process stays a zombie for long. */
static uint64_t check_interval_ns(const struct thread *thread)
{
    bool is_idle = ptrace_thread(thread)->checked_ns > thread->active_ns + IDLE_AFTER_NS;

    return is_idle && thread->tid != thread->process->pid ? IDLE_CHECK_NS : ACTIVE_FOR_NS / 5;
}

/* Returns whether the thread is running. It may remove the thread. */
static bool is_due(struct ptrace_sampler *backend, struct thread *thread, uint64_t now_ns,
                   bool follows_gap)
{
    struct sampler *sampler = backend->sampler;
    struct task_stat stat;
    struct run_time time = {0};
    bool is_gone = !target_read_run_time(thread, &time);

    offcpu_note_run_time(thread, time, now_ns);

    /* Run time lags by up to a timer tick, so a burst's start shows only as a new timeslice. */
    bool has_run = time.run_ns != ptrace_thread(thread)->time.run_ns ||
                   time.timeslices != ptrace_thread(thread)->time.timeslices;

    if (!has_run && !is_gone &&
        now_ns < ptrace_thread(thread)->checked_ns + check_interval_ns(thread))
        return false;
    ptrace_thread(thread)->checked_ns = now_ns;
    if (!target_keep_thread(&sampler->target, thread, &stat))
        return false;
    if (has_run)
        thread->active_ns = now_ns;
    lineage_note(&sampler->lineage, &stat);
    ptrace_accounting_observe(&backend->accounting, thread, time, &stat, backend->interval_ns,
                              follows_gap);
    return has_run && !sampler->is_paused && stat.state == 'R' && !stat.is_exiting &&
           !ptrace_thread(thread)->is_requested;
}

/* Ids are given out in order, so the few since the last round are all that can be new. */
static bool try_new_ids(struct ptrace_sampler *backend)
{
    struct target *target = &backend->sampler->target;
    pid_t last_id = procfs_last_id();
    bool has_new_ids = last_id != backend->last_id;
    struct task_status status;

    for (pid_t id = MAX(backend->last_id, last_id - MAX_NEW_IDS) + 1; id <= last_id; id++) {
        if (!procfs_read_status(id, &status) || status.pid == getpid())
            continue;
        if (target_process(target, status.pid) ||
            (id == status.pid && target_process(target, status.parent)))
            target_find_thread(target, status.pid, id);
        else if (id == status.pid)
            lineage_note_unknown(&backend->sampler->lineage, id, status.parent);
    }
    backend->has_new_ids |= has_new_ids;
    backend->last_id = last_id;
    return has_new_ids;
}

/* A search misses the threads that end while it lasts, so those that start meanwhile count too. */
static void find_new_threads(struct ptrace_sampler *backend, uint64_t now_ns)
{
    struct target *target = &backend->sampler->target;

    if (now_ns >= backend->next_refresh_ns) {
        target_refresh(target);
        backend->next_refresh_ns =
            now_ns + MAX(REFRESH_INTERVAL_NS, target->threads.count * REFRESH_NS_PER_THREAD);
    }
    if (try_new_ids(backend))
        try_new_ids(backend);
    lineage_review(&backend->sampler->lineage);
}

static bool is_active(const struct thread *thread, uint64_t now_ns)
{
    return thread->active_ns + ACTIVE_FOR_NS > now_ns;
}

/* The list holds ids, since a round can remove threads. With many, it is kept for some rounds. */
static void list_active_threads(struct ptrace_sampler *backend, uint64_t now_ns, bool lists_all)
{
    const struct target *target = &backend->sampler->target;

    if (!lists_all && target->threads.count > MANY_THREADS && now_ns < backend->next_list_ns &&
        target->change_count == backend->listed_change_count)
        return;
    backend->active_tids.count = 0;
    for (size_t i = 0; i < target->threads.count; i++)
        if (lists_all || is_active(target->threads.items[i], now_ns))
            vec_push(&backend->active_tids, target->threads.items[i]->tid);
    backend->listed_change_count = target->change_count;
    backend->next_list_ns = lists_all ? 0 : now_ns + LIST_INTERVAL_NS;
}

/* The request goes out at once, while the thread still runs. */
static void visit(struct ptrace_sampler *backend, struct thread *thread, bool follows_gap)
{
    if (!thread || ptrace_thread(thread)->visited_ns == backend->round_ns)
        return;
    ptrace_thread(thread)->visited_ns = backend->round_ns;
    if (!is_due(backend, thread, backend->round_ns, follows_gap))
        return;
    ptrace_captures_request(&backend->captures, thread);
    ptrace_thread(thread)->escaped_ns =
        ptrace_thread(thread)->is_requested ? backend->interval_ns : 0;
}

static bool is_requested(const struct thread *thread)
{
    return ptrace_thread(thread)->is_requested;
}

static void run_round(struct ptrace_sampler *backend, uint64_t now_ns, bool follows_gap)
{
    struct target *target = &backend->sampler->target;

    backend->interval_ns = now_ns - backend->round_ns;
    backend->round_ns = now_ns;
    find_new_threads(backend, now_ns);
    list_active_threads(backend, now_ns, follows_gap);

    size_t count = target->threads.count;
    bool has_churn = backend->accounting.has_charged && backend->has_new_ids;
    /* Among many threads, the off-CPU sampler is the first to see one wake. */
    size_t turns = count > MANY_THREADS && backend->sampler->samples_waits
                       ? QUIET_THREADS_WITH_OFFCPU
                       : QUIET_THREADS_PER_ROUND;

    for (size_t i = 0; i < backend->active_tids.count; i++)
        visit(backend, target_thread(target, backend->active_tids.items[i]), follows_gap);
    for (size_t i = 0; i < MIN(turns, count) && target->threads.count; i++)
        visit(backend, target->threads.items[backend->next_quiet_thread++ % target->threads.count],
              follows_gap);
    /* A brief thread may end at any moment, so a running one has its capture requested first. */
    offcpu_meet_threads(backend->sampler->offcpu, backend->interval_ns, is_requested);
    ptrace_captures_finish(&backend->captures, backend->interval_ns);
    offcpu_meet_threads(backend->sampler->offcpu, backend->interval_ns, NULL);
    if (backend->has_new_ids && now_ns >= backend->next_reconcile_ns) {
        ptrace_accounting_reconcile(&backend->accounting, false);
        backend->has_new_ids = false;
        backend->next_reconcile_ns = now_ns + RECONCILE_INTERVAL_NS + count * 3 * NS_PER_MS;
    } else if (has_churn && !backend->sampler->launched_pid && count <= FEW_THREADS) {
        ptrace_accounting_update(&backend->accounting);
    }
}

static void adapt(struct sampler *sampler)
{
    if (backend_is_overloaded(sampler, MAX_LOAD_PERCENT) && sampler->frequency_hz / 2 >= MIN_HZ) {
        sampler->frequency_hz /= 2;
        sampler_notice(sampler, "the rate was lowered to %u Hz, because dprof could not keep up",
                       sampler->frequency_hz);
    }
}

/* Rounds come at uneven intervals, so that they can't fall into step with the target. */
static void schedule_round(struct ptrace_sampler *backend)
{
    uint64_t period =
        backend->sampler->is_paused ? PAUSED_PERIOD_NS : backend_period_ns(backend->sampler);

    backend->next_round_ns =
        MAX(backend->next_round_ns + jitter_interval_ns(&backend->random, period),
            clock_now_ns() + period / 3);
}

/* Other work shares a round's wake-up where the two fall close together. */
static uint64_t wake_ns(const struct ptrace_sampler *backend)
{
    uint64_t other_ns = backend_other_work_due_ns(backend->sampler);

    return other_ns < backend->next_round_ns - SHARED_WAKE_NS ? other_ns : backend->next_round_ns;
}

/* A daemon can have started since the last round, and can fork again during a search. */
static bool has_ended(struct sampler *sampler)
{
    for (int i = 0; i < LAST_SEARCHES && sampler->launched_pid && backend_has_ended(sampler); i++) {
        target_refresh(&sampler->target);
        while (lineage_review(&sampler->lineage) && backend_has_ended(sampler)) {
            poll(NULL, 0, REVIEW_INTERVAL_MS);
            backend_do_other_work(sampler);
        }
    }
    return backend_has_ended(sampler);
}

static enum sampler_status run_until(struct sampler *sampler, uint64_t deadline_ns, int wake_fd)
{
    struct ptrace_sampler *backend = sampler->backend;

    while (!has_ended(sampler)) {
        struct pollfd fds[] = {{.fd = wake_fd, .events = POLLIN},
                               {.fd = sampler->tracer->fd, .events = POLLIN}};
        int ready = clock_poll_until(fds, ARRAY_COUNT(fds), MIN(wake_ns(backend), deadline_ns));
        uint64_t now_ns = clock_now_ns();
        bool follows_gap = now_ns > backend->next_round_ns + SAMPLER_GAP_NS;

        if (ready && fds[1].revents)
            tracer_take_samples(sampler->tracer, 0);
        if (ready && fds[0].revents)
            return SAMPLER_WOKEN;
        /* It goes first, so that it doesn't find threads as a stop has left them. */
        backend_do_other_work(sampler);
        if (now_ns >= backend->next_round_ns) {
            run_round(backend, now_ns, follows_gap);
            schedule_round(backend);
            adapt(sampler);
        }
        if (now_ns >= deadline_ns && !backend_has_ended(sampler))
            return follows_gap ? SAMPLER_GAP : SAMPLER_ON_TIME;
    }
    return SAMPLER_ENDED;
}

static void finish(struct sampler *sampler)
{
    struct ptrace_sampler *backend = sampler->backend;

    ptrace_captures_finish(&backend->captures, backend->interval_ns);
    ptrace_accounting_reconcile(&backend->accounting, true);
}

static void resume(struct sampler *sampler)
{
    struct ptrace_sampler *backend = sampler->backend;

    run_round(backend, clock_now_ns(), true);
    finish(sampler);
    backend->next_round_ns = clock_now_ns() + backend_period_ns(sampler);
}

static void destroy(struct sampler *sampler)
{
    struct ptrace_sampler *backend = sampler->backend;

    sampler->tracer->on_sample = NULL;
    held_samples_free(&backend->accounting.brief);
    held_samples_free(&backend->accounting.brief_in_calls);
    vec_free(&backend->active_tids);
    vec_free(&backend->captures.list);
    vec_free(&backend->captures.stacks);
    free(backend);
}

static bool probe(const struct target *target, pid_t pid, struct error *error)
{
    int cause = ESRCH;
    pid_t tid = pid;

    for (size_t i = 0; i < target->threads.count && cause == ESRCH; i++)
        if (target->threads.items[i]->process->pid == pid)
            cause = tracer_probe(tid = target->threads.items[i]->tid);
    if (!cause || tracer_is_finishing(tid) || !tracer_probe(tid))
        return true;
    tracer_explain_error(cause, pid, tid, error);
    return false;
}

static bool start(struct sampler *sampler, const struct sampler_config *config, struct error *error)
{
    for (size_t i = 0; i < config->pid_count; i++)
        if (!probe(&sampler->target, config->pids[i], error))
            return false;

    struct ptrace_sampler *backend = memory_zeroed(1, sizeof *backend);

    sampler->start_ns = clock_now_ns();
    sampler->backend = backend;
    sampler->frequency_hz = config->frequency_hz ? MIN(config->frequency_hz, MAX_HZ) : DEFAULT_HZ;
    sampler->tracer->on_sample = ptrace_captures_receive;
    sampler->tracer->context = &backend->captures;
    *backend = (struct ptrace_sampler){
        .sampler = sampler,
        .accounting = {.sampler = sampler, .start_boot_ns = clock_read_ns(CLOCK_BOOTTIME)},
        .captures = {.sampler = sampler, .accounting = &backend->accounting},
        .round_ns = sampler->start_ns,
        .next_round_ns = sampler->start_ns + backend_period_ns(sampler),
        .last_id = procfs_last_id()};
    for (size_t i = 0; i < sampler->target.threads.count; i++)
        thread_found(sampler, sampler->target.threads.items[i]);
    backend->accounting.unexplained_ns -= (int64_t)process_time_of_zombies(&sampler->target);
    if (config->is_launched) {
        sampler->lineage = (struct lineage){.target = &sampler->target,
                                            .tracer_pid = sampler->tracer->pid,
                                            .notice = sampler->sink.notice,
                                            .context = sampler->sink.context};
        lineage_start(&sampler->lineage, sampler->launched_pid);
        sampler->target.on_unknown_process = on_unknown_process;
    }
    if (config->frequency_hz > MAX_HZ)
        sampler_notice(sampler, "the rate was lowered to %d Hz, the most for ptrace", MAX_HZ);
    return true;
}

const struct backend_ops ptrace_backend = {
    .name = "ptrace",
    .thread_bytes = sizeof(struct ptrace_thread),
    .process_bytes = sizeof(struct ptrace_process),
    .start = start,
    .destroy = destroy,
    .thread_found = thread_found,
    .thread_removed = thread_removed,
    .run_until = run_until,
    .pause = finish,
    .resume = resume,
    .finish = finish,
};
