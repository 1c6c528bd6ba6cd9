#include "sampler/offcpu/offcpu_sampler.h"

#include "sampler/backend/backend.h"
#include "sampler/core/jitter.h"
#include "sampler/offcpu/wait_accounting.h"
#include "target/task_files.h"

/* Rounds come less often where they would take more than that part of a core. */
enum {
    ACTIVE_COST_FACTOR = 100,
    QUIET_COST_FACTOR = 125,
    COUNTING_COST_FACTOR = 500, /* if only switches are counted */
};

enum {
    STIRS_TO_KEEP_FILES = 4,
    THREADS_PER_PROGRESS = 256,
    FEW_THREADS = 8,
    MAX_LINGERING_THREADS = 16,
    ROUNDS_PER_TIMING = 4, /* while there are few, since reading the CPU clock is a system call */
};

#define ACTIVE_INTERVAL_NS (10 * NS_PER_MS)
#define QUIET_INTERVAL_NS (90 * NS_PER_MS) /* so once in each tick */
#define ACTIVE_FOR_NS (300 * NS_PER_MS)
#define LINGER_NS (2100 * NS_PER_MS)
#define DESCRIBE_INTERVAL_NS (5 * NS_PER_S)
#define COST_STEP_NS (200 * NS_PER_US)

/* Threads that have lately blocked or woken are active, and the others are quiet. */
struct pace {
    uint64_t next_ns;
    uint64_t cost_ns; /* of a round, smoothed */
    uint64_t round_count;
};

struct offcpu_sampler {
    struct blocked_reader reader;
    bool samples_waits;
    struct pace active;
    struct pace quiet;
    bool has_active; /* as of the last round */
    uint64_t round_ns;
    uint64_t next_describe_ns;
    uint64_t random;
    struct kept_files files;

    /* Listed again after each tick, and when the target's threads change: */
    VEC(struct thread *) active_threads;
    uint64_t listed_change_count;
};

/* Without events, a thread is found some time after its start, which stat rounds down. */
static uint64_t birth_ns(const struct sampler *sampler, const struct thread *thread,
                         const struct task_stat *stat)
{
    uint64_t suspended_ns = clock_read_ns(CLOCK_BOOTTIME) - clock_now_ns();

    return sampler->ops->follows_mappings
               ? thread->start_ns
               : MIN(stat->start_boot_ns + PROCFS_TICK_NS / 2 - suspended_ns, thread->start_ns);
}

/* What a thread did before the start is not counted. */
static void adopt(struct offcpu_sampler *watcher, struct thread *thread, uint64_t now_ns)
{
    struct sampler *sampler = watcher->reader.sampler;
    struct watched_thread *own = &thread->watched;
    struct task_stat stat = {0};

    if (watcher->samples_waits)
        kept_files_open(&watcher->files, thread, TASK_RUN_TIME);
    target_check_thread(&sampler->target, thread, &stat);
    own->looked_ns = MIN(MAX(birth_ns(sampler, thread, &stat), sampler->start_ns), now_ns);
    if (thread->start_ns <= sampler->start_ns || now_ns - own->looked_ns > BACKEND_GAP_NS ||
        stat.start_boot_ns + BACKEND_GAP_NS < clock_read_ns(CLOCK_BOOTTIME)) {
        target_read_run_time(thread, &own->time);
        own->looked_ns = now_ns;
    }
    own->paid_ns = own->looked_ns;
}

struct offcpu_sampler *offcpu_create(struct sampler *sampler, bool samples_waits)
{
    struct offcpu_sampler *watcher = memory_zeroed(1, sizeof *watcher);

    watcher->reader.sampler = sampler;
    watcher->samples_waits = watcher->has_active = samples_waits;
    watcher->files = kept_files_plan(&sampler->target);
    watcher->next_describe_ns = sampler->start_ns + DESCRIBE_INTERVAL_NS;
    for (size_t i = 0; i < sampler->target.threads.count; i++)
        adopt(watcher, sampler->target.threads.items[i], clock_now_ns());
    watcher->round_ns = clock_now_ns();
    return watcher;
}

void offcpu_destroy(struct offcpu_sampler *watcher)
{
    if (!watcher)
        return;

    const struct target *target = &watcher->reader.sampler->target;

    for (size_t i = 0; i < target->threads.count; i++)
        kept_files_close(&watcher->files, target->threads.items[i]);
    vec_free(&watcher->active_threads);
    blocked_reader_free(&watcher->reader);
    free(watcher);
}

/* A thread that has ended left its last wait at some time after the last look. */
static void pay_last_wait(struct offcpu_sampler *watcher, struct thread *thread, uint64_t end_ns)
{
    uint64_t looked_ns = thread->watched.looked_ns;

    if (end_ns > looked_ns)
        wait_accounting_pay(&watcher->reader, thread, looked_ns + (end_ns - looked_ns) / 2);
}

/* Work on thousands of threads takes long, and is not to be taken for a gap. */
static void note_progress(struct offcpu_sampler *watcher, uint64_t now_ns)
{
    if (now_ns < watcher->round_ns + BACKEND_GAP_NS)
        watcher->round_ns = now_ns;
}

static void look(struct offcpu_sampler *watcher, struct thread *thread)
{
    const struct sample_sink *sink = &watcher->reader.sampler->sink;
    struct watched_thread *own = &thread->watched;
    uint64_t now_ns = clock_now_ns();
    struct run_time time;

    note_progress(watcher, now_ns);
    if (!own->looked_ns)
        adopt(watcher, thread, now_ns);
    if (!target_read_run_time(thread, &time)) {
        pay_last_wait(watcher, thread, now_ns);
        own->is_blocked = false;
        return;
    }
    /* After an exec by another thread, that thread has this id, and its own clocks. */
    if (time.run_ns < own->time.run_ns || time.wait_ns < own->time.wait_ns ||
        time.turns < own->time.turns) {
        own->time = time;
        own->is_blocked = false;
    }

    struct run_time gained = {time.run_ns - own->time.run_ns, time.wait_ns - own->time.wait_ns,
                              time.turns - own->time.turns};
    uint64_t elapsed_ns = now_ns - own->looked_ns;
    uint64_t own_turns = MIN(own->own_turns, gained.turns);

    own->time = time;
    own->looked_ns = now_ns;
    own->own_turns -= own_turns;
    if (gained.run_ns || gained.turns)
        thread->active_ns = now_ns;
    if (gained.turns > own_turns)
        sink->switched(sink->context, thread, gained.turns - own_turns);
    if (watcher->samples_waits)
        wait_accounting_observe(&watcher->reader, thread, now_ns, elapsed_ns, gained);
    if (own->stirred_ns == now_ns && ++own->stir_count == STIRS_TO_KEEP_FILES) {
        kept_files_open(&watcher->files, thread, TASK_CALL);
        kept_files_open(&watcher->files, thread, TASK_STAT);
    }
}

static bool is_active(const struct offcpu_sampler *watcher, const struct thread *thread,
                      uint64_t now_ns)
{
    return watcher->samples_waits &&
           (!thread->watched.looked_ns || thread->watched.is_lingering ||
            now_ns < thread->watched.stirred_ns + ACTIVE_FOR_NS ||
            (!thread->watched.is_blocked && now_ns < thread->start_ns + ACTIVE_FOR_NS));
}

/* Loading one module is no sign of overload, so the cost can only rise by steps. */
static void note_cost(struct pace *pace, uint64_t since_cpu_ns)
{
    uint64_t cpu_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - since_cpu_ns;

    pace->cost_ns = (pace->cost_ns + MIN(cpu_ns, 3 * pace->cost_ns + COST_STEP_NS)) / 2;
}

/* Quiet threads are looked at as each tick ends, and slow periodic work can fall into step with
 * that. So while there is room, a thread stays active for longer. */
static void list_active_threads(struct offcpu_sampler *watcher, uint64_t now_ns)
{
    const struct target *target = &watcher->reader.sampler->target;
    size_t old_count = watcher->active_threads.count;

    watcher->active_threads.count = 0;
    for (size_t i = 0; i < target->threads.count; i++) {
        struct thread *thread = target->threads.items[i];

        thread->watched.is_lingering = watcher->active_threads.count < MAX_LINGERING_THREADS &&
                                       thread->watched.stirred_ns &&
                                       now_ns < thread->watched.stirred_ns + LINGER_NS;
        if (is_active(watcher, thread, now_ns))
            vec_push(&watcher->active_threads, thread);
    }
    if (watcher->active_threads.count < old_count)
        watcher->active.cost_ns =
            watcher->active.cost_ns * watcher->active_threads.count / old_count;
    watcher->listed_change_count = target->change_count;
    watcher->has_active = watcher->active_threads.count > 0;
}

static void run_active_round(struct offcpu_sampler *watcher, uint64_t now_ns)
{
    if (watcher->listed_change_count != watcher->reader.sampler->target.change_count)
        list_active_threads(watcher, now_ns);

    bool is_timed = watcher->active_threads.count > FEW_THREADS ||
                    watcher->active.cost_ns * ACTIVE_COST_FACTOR > ACTIVE_INTERVAL_NS ||
                    ++watcher->active.round_count % ROUNDS_PER_TIMING == 0;
    uint64_t cpu_ns = is_timed ? clock_read_ns(CLOCK_THREAD_CPUTIME_ID) : 0;

    for (size_t i = 0; i < watcher->active_threads.count; i++)
        look(watcher, watcher->active_threads.items[i]);
    if (is_timed)
        note_cost(&watcher->active, cpu_ns);
}

static void run_quiet_round(struct offcpu_sampler *watcher, uint64_t now_ns)
{
    const struct target *target = &watcher->reader.sampler->target;
    uint64_t cpu_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);

    for (size_t i = 0; i < target->threads.count; i++)
        if (!is_active(watcher, target->threads.items[i], now_ns))
            look(watcher, target->threads.items[i]);
    note_cost(&watcher->quiet, cpu_ns);
}

void offcpu_skip(struct offcpu_sampler *watcher)
{
    const struct target *target = &watcher->reader.sampler->target;

    watcher->round_ns = clock_now_ns();
    for (size_t i = 0; i < target->threads.count; i++) {
        struct thread *thread = target->threads.items[i];
        uint64_t turns = thread->watched.time.turns;

        if (!thread->watched.looked_ns)
            adopt(watcher, thread, watcher->round_ns);
        target_read_run_time(thread, &thread->watched.time);
        thread->watched.is_blocked &= thread->watched.time.turns == turns;
        thread->watched.looked_ns = clock_now_ns();
        wait_accounting_restart(thread, thread->watched.looked_ns);
    }
}

/* Every tick ends with a call, so a longer silence means that dprof was held up. */
static uint64_t begin_work(struct offcpu_sampler *watcher)
{
    if (clock_now_ns() > watcher->round_ns + QUIET_INTERVAL_NS + BACKEND_GAP_NS) {
        offcpu_skip(watcher);
        if (watcher->samples_waits)
            backend_notice(watcher->reader.sampler,
                           "dprof was held up, and wall time lacks the waits of that time");
    }
    return watcher->round_ns = clock_now_ns();
}

bool offcpu_samples_waits(const struct offcpu_sampler *watcher)
{
    return watcher->samples_waits;
}

uint64_t offcpu_due_ns(const struct offcpu_sampler *watcher)
{
    return watcher->has_active && !watcher->reader.sampler->is_paused ? watcher->active.next_ns
                                                                      : UINT64_MAX;
}

/* Rounds come at uneven intervals, so that they can't fall into step with the target. */
void offcpu_run(struct offcpu_sampler *watcher)
{
    if (!watcher->samples_waits || watcher->reader.sampler->is_paused ||
        clock_now_ns() < watcher->active.next_ns)
        return;

    uint64_t now_ns = begin_work(watcher);

    run_active_round(watcher, now_ns);

    uint64_t interval_ns = MAX(ACTIVE_INTERVAL_NS, watcher->active.cost_ns * ACTIVE_COST_FACTOR);

    watcher->active.next_ns = now_ns + pace_interval_ns(&watcher->random, interval_ns);
}

/* Priorities and names can change from outside, with no sign of it in the clocks. */
static void describe_threads(struct offcpu_sampler *watcher, uint64_t now_ns)
{
    struct target *target = &watcher->reader.sampler->target;
    struct task_stat stat;

    for (size_t i = 0; i < target->threads.count; i++)
        target_check_thread(target, target->threads.items[i], &stat);
    watcher->next_describe_ns =
        now_ns + MAX(DESCRIBE_INTERVAL_NS, target->threads.count * 5 * NS_PER_MS);
}

void offcpu_settle(struct offcpu_sampler *watcher, uint64_t end_ns, bool is_final)
{
    const struct target *target = &watcher->reader.sampler->target;
    uint64_t now_ns = begin_work(watcher);

    if (is_final)
        run_active_round(watcher, now_ns);
    if (is_final || now_ns >= watcher->quiet.next_ns) {
        run_quiet_round(watcher, now_ns);
        watcher->quiet.next_ns =
            now_ns + MAX(QUIET_INTERVAL_NS,
                         watcher->quiet.cost_ns *
                             (watcher->samples_waits ? QUIET_COST_FACTOR : COUNTING_COST_FACTOR));
    }
    if (now_ns >= watcher->next_describe_ns)
        describe_threads(watcher, now_ns);
    for (size_t i = 0; i < target->threads.count; i++) {
        wait_accounting_pay(&watcher->reader, target->threads.items[i], end_ns);
        if (i % THREADS_PER_PROGRESS == 0)
            note_progress(watcher, clock_now_ns());
        if (is_final)
            wait_accounting_close(&watcher->reader, target->threads.items[i]);
    }
    list_active_threads(watcher, now_ns);
}

void offcpu_forget(struct offcpu_sampler *watcher, struct thread *thread, uint64_t end_ns)
{
    if (end_ns && end_ns < watcher->round_ns + QUIET_INTERVAL_NS + BACKEND_GAP_NS) {
        pay_last_wait(watcher, thread, end_ns);
        wait_accounting_close(&watcher->reader, thread);
    }
    kept_files_close(&watcher->files, thread);
}
