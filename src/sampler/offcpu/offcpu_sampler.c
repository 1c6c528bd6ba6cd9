#include "sampler/offcpu/offcpu_sampler.h"

#include "sampler/core/jitter.h"
#include "sampler/offcpu/thread.h"
#include "sampler/offcpu/wait_accounting.h"

/* Rounds come less often where they would take more than that part of a core. */
enum {
    ACTIVE_COST_FACTOR = 100,
    QUIET_COST_FACTOR = 125,
    COUNTING_COST_FACTOR = 500, /* if only switches are counted */
};

enum {
    STATE_CHANGES_TO_KEEP_FILES = 4,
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

/* Threads that have lately blocked or woken are active, and the others are quiet. Each kind is
 * polled on its own schedule. */
struct schedule {
    uint64_t next_ns;
    uint64_t cost_ns; /* of a round, smoothed */
    uint64_t round_count;
};

struct offcpu_sampler {
    struct blocked_reader reader;
    bool samples_waits;
    struct schedule active;
    struct schedule quiet;
    bool has_active; /* as of the last round */
    uint64_t round_ns;
    uint64_t next_describe_ns;
    uint64_t random;

    /* Listed again after each tick, and when the target's threads change: */
    VEC(struct thread *) active_threads;
    uint64_t listed_change_count;
};

/* Without events, a thread is found some time after its start, which stat rounds down. */
static uint64_t birth_ns(const struct sampler *sampler, const struct thread *thread,
                         const struct task_stat *stat)
{
    uint64_t suspended_ns = clock_read_ns(CLOCK_BOOTTIME) - clock_now_ns();

    return sampler->follows_mappings
               ? thread->start_ns
               : MIN(stat->start_boot_ns + PROCFS_TICK_NS / 2 - suspended_ns, thread->start_ns);
}

/* What a thread did before the start is not counted. */
static void adopt(struct offcpu_sampler *offcpu, struct thread *thread, uint64_t now_ns)
{
    struct sampler *sampler = offcpu->reader.sampler;
    struct offcpu_thread *own = offcpu_thread(thread);
    struct task_stat stat = {0};

    if (offcpu->samples_waits)
        target_keep_file(&sampler->target, thread, TASK_RUN_TIME);
    target_check_thread(&sampler->target, thread, &stat);
    own->polled_ns = MIN(MAX(birth_ns(sampler, thread, &stat), sampler->start_ns), now_ns);
    if (thread->start_ns <= sampler->start_ns || now_ns - own->polled_ns > SAMPLER_GAP_NS ||
        stat.start_boot_ns + SAMPLER_GAP_NS < clock_read_ns(CLOCK_BOOTTIME)) {
        target_read_run_time(thread, &own->time);
        own->polled_ns = now_ns;
    }
    own->recorded_until_ns = own->polled_ns;
}

struct offcpu_sampler *offcpu_create(struct sampler *sampler, bool samples_waits)
{
    struct offcpu_sampler *offcpu = memory_zeroed(1, sizeof *offcpu);

    offcpu->reader.sampler = sampler;
    offcpu->samples_waits = offcpu->has_active = samples_waits;
    target_plan_kept_files(&sampler->target);
    offcpu->next_describe_ns = sampler->start_ns + DESCRIBE_INTERVAL_NS;
    for (size_t i = 0; i < sampler->target.threads.count; i++)
        adopt(offcpu, sampler->target.threads.items[i], clock_now_ns());
    offcpu->round_ns = clock_now_ns();
    return offcpu;
}

void offcpu_destroy(struct offcpu_sampler *offcpu)
{
    if (!offcpu)
        return;
    vec_free(&offcpu->active_threads);
    blocked_reader_free(&offcpu->reader);
    free(offcpu);
}

/* A thread that has ended left its last wait at some time after the last poll. */
static void end_last_wait(struct offcpu_sampler *offcpu, struct thread *thread, uint64_t end_ns)
{
    uint64_t polled_ns = offcpu_thread(thread)->polled_ns;

    if (end_ns > polled_ns)
        wait_accounting_extend(&offcpu->reader, thread, polled_ns + (end_ns - polled_ns) / 2);
}

/* Work on thousands of threads takes long, and is not to be taken for a gap. */
static void note_progress(struct offcpu_sampler *offcpu, uint64_t now_ns)
{
    if (now_ns < offcpu->round_ns + SAMPLER_GAP_NS)
        offcpu->round_ns = now_ns;
}

static void poll_thread(struct offcpu_sampler *offcpu, struct thread *thread)
{
    const struct sample_sink *sink = &offcpu->reader.sampler->sink;
    struct offcpu_thread *own = offcpu_thread(thread);
    uint64_t now_ns = clock_now_ns();
    struct run_time time;

    note_progress(offcpu, now_ns);
    if (!own->polled_ns)
        adopt(offcpu, thread, now_ns);
    if (!target_read_run_time(thread, &time)) {
        end_last_wait(offcpu, thread, now_ns);
        own->is_blocked = false;
        return;
    }
    /* After an exec by another thread, that thread has this id, and its own clocks. */
    if (time.run_ns < own->time.run_ns || time.wait_ns < own->time.wait_ns ||
        time.timeslices < own->time.timeslices) {
        own->time = time;
        own->is_blocked = false;
    }

    struct run_time gained = {time.run_ns - own->time.run_ns, time.wait_ns - own->time.wait_ns,
                              time.timeslices - own->time.timeslices};
    uint64_t elapsed_ns = now_ns - own->polled_ns;
    uint64_t ptrace_timeslices = MIN(own->ptrace_timeslices, gained.timeslices);

    own->time = time;
    own->polled_ns = now_ns;
    own->ptrace_timeslices -= ptrace_timeslices;
    if (gained.run_ns || gained.timeslices)
        thread->active_ns = now_ns;
    if (gained.timeslices > ptrace_timeslices)
        sink->switched(sink->context, thread, gained.timeslices - ptrace_timeslices);
    if (offcpu->samples_waits)
        wait_accounting_observe(&offcpu->reader, thread, now_ns, elapsed_ns, gained);
    if (own->state_changed_ns == now_ns &&
        ++own->state_change_count == STATE_CHANGES_TO_KEEP_FILES) {
        target_keep_file(&offcpu->reader.sampler->target, thread, TASK_CALL);
        target_keep_file(&offcpu->reader.sampler->target, thread, TASK_STAT);
    }
}

static bool is_active(const struct offcpu_sampler *offcpu, const struct thread *thread,
                      uint64_t now_ns)
{
    return offcpu->samples_waits &&
           (!offcpu_thread(thread)->polled_ns || offcpu_thread(thread)->is_lingering ||
            now_ns < offcpu_thread(thread)->state_changed_ns + ACTIVE_FOR_NS ||
            (!offcpu_thread(thread)->is_blocked && now_ns < thread->start_ns + ACTIVE_FOR_NS));
}

/* Loading one module is no sign of overload, so the cost can only rise by steps. */
static void note_cost(struct schedule *schedule, uint64_t since_cpu_ns)
{
    uint64_t cpu_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - since_cpu_ns;

    schedule->cost_ns = (schedule->cost_ns + MIN(cpu_ns, 3 * schedule->cost_ns + COST_STEP_NS)) / 2;
}

/* Quiet threads are polled as each tick ends, and slow periodic work can fall into step with
 * that. So while there is room, a thread stays active for longer. */
static void list_active_threads(struct offcpu_sampler *offcpu, uint64_t now_ns)
{
    const struct target *target = &offcpu->reader.sampler->target;
    size_t old_count = offcpu->active_threads.count;

    offcpu->active_threads.count = 0;
    vec_for_each_value (struct thread *, thread, &target->threads) {
        offcpu_thread(thread)->is_lingering =
            offcpu->active_threads.count < MAX_LINGERING_THREADS &&
            offcpu_thread(thread)->state_changed_ns &&
            now_ns < offcpu_thread(thread)->state_changed_ns + LINGER_NS;
        if (is_active(offcpu, thread, now_ns))
            vec_push(&offcpu->active_threads, thread);
    }
    if (offcpu->active_threads.count < old_count)
        offcpu->active.cost_ns = offcpu->active.cost_ns * offcpu->active_threads.count / old_count;
    offcpu->listed_change_count = target->change_count;
    offcpu->has_active = offcpu->active_threads.count > 0;
}

static void run_active_round(struct offcpu_sampler *offcpu, uint64_t now_ns)
{
    if (offcpu->listed_change_count != offcpu->reader.sampler->target.change_count)
        list_active_threads(offcpu, now_ns);

    bool is_timed = offcpu->active_threads.count > FEW_THREADS ||
                    offcpu->active.cost_ns * ACTIVE_COST_FACTOR > ACTIVE_INTERVAL_NS ||
                    ++offcpu->active.round_count % ROUNDS_PER_TIMING == 0;
    uint64_t cpu_ns = is_timed ? clock_read_ns(CLOCK_THREAD_CPUTIME_ID) : 0;

    for (size_t i = 0; i < offcpu->active_threads.count; i++)
        poll_thread(offcpu, offcpu->active_threads.items[i]);
    if (is_timed)
        note_cost(&offcpu->active, cpu_ns);
}

static void run_quiet_round(struct offcpu_sampler *offcpu, uint64_t now_ns)
{
    const struct target *target = &offcpu->reader.sampler->target;
    uint64_t cpu_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);

    for (size_t i = 0; i < target->threads.count; i++)
        if (!is_active(offcpu, target->threads.items[i], now_ns))
            poll_thread(offcpu, target->threads.items[i]);
    note_cost(&offcpu->quiet, cpu_ns);
}

void offcpu_skip(struct offcpu_sampler *offcpu)
{
    const struct target *target = &offcpu->reader.sampler->target;

    offcpu->round_ns = clock_now_ns();
    for (size_t i = 0; i < target->threads.count; i++) {
        struct thread *thread = target->threads.items[i];
        uint64_t timeslices = offcpu_thread(thread)->time.timeslices;

        if (!offcpu_thread(thread)->polled_ns)
            adopt(offcpu, thread, offcpu->round_ns);
        target_read_run_time(thread, &offcpu_thread(thread)->time);
        offcpu_thread(thread)->is_blocked &= offcpu_thread(thread)->time.timeslices == timeslices;
        offcpu_thread(thread)->polled_ns = clock_now_ns();
        wait_accounting_restart(thread, offcpu_thread(thread)->polled_ns);
    }
}

/* Every tick ends with a call, so a longer silence means that dprof was held up. */
static uint64_t begin_work(struct offcpu_sampler *offcpu)
{
    if (clock_now_ns() > offcpu->round_ns + QUIET_INTERVAL_NS + SAMPLER_GAP_NS) {
        offcpu_skip(offcpu);
        if (offcpu->samples_waits)
            sampler_notice(offcpu->reader.sampler,
                           "dprof was held up, and wall time lacks the waits of that time");
    }
    return offcpu->round_ns = clock_now_ns();
}

bool offcpu_samples_waits(const struct offcpu_sampler *offcpu)
{
    return offcpu->samples_waits;
}

uint64_t offcpu_due_ns(const struct offcpu_sampler *offcpu)
{
    return offcpu->has_active && !offcpu->reader.sampler->is_paused ? offcpu->active.next_ns
                                                                    : UINT64_MAX;
}

/* Rounds come at uneven intervals, so that they can't fall into step with the target. */
void offcpu_run(struct offcpu_sampler *offcpu)
{
    if (!offcpu->samples_waits || offcpu->reader.sampler->is_paused ||
        clock_now_ns() < offcpu->active.next_ns)
        return;

    uint64_t now_ns = begin_work(offcpu);

    run_active_round(offcpu, now_ns);

    uint64_t interval_ns = MAX(ACTIVE_INTERVAL_NS, offcpu->active.cost_ns * ACTIVE_COST_FACTOR);

    offcpu->active.next_ns = now_ns + jitter_interval_ns(&offcpu->random, interval_ns);
}

/* Priorities and names can change from outside, with no sign of it in the clocks. */
static void describe_threads(struct offcpu_sampler *offcpu, uint64_t now_ns)
{
    struct target *target = &offcpu->reader.sampler->target;
    struct task_stat stat;

    for (size_t i = 0; i < target->threads.count; i++)
        target_check_thread(target, target->threads.items[i], &stat);
    offcpu->next_describe_ns =
        now_ns + MAX(DESCRIBE_INTERVAL_NS, target->threads.count * 5 * NS_PER_MS);
}

void offcpu_flush(struct offcpu_sampler *offcpu, uint64_t end_ns, bool is_final)
{
    const struct target *target = &offcpu->reader.sampler->target;
    uint64_t now_ns = begin_work(offcpu);

    if (is_final)
        run_active_round(offcpu, now_ns);
    if (is_final || now_ns >= offcpu->quiet.next_ns) {
        run_quiet_round(offcpu, now_ns);
        offcpu->quiet.next_ns =
            now_ns + MAX(QUIET_INTERVAL_NS,
                         offcpu->quiet.cost_ns *
                             (offcpu->samples_waits ? QUIET_COST_FACTOR : COUNTING_COST_FACTOR));
    }
    if (now_ns >= offcpu->next_describe_ns)
        describe_threads(offcpu, now_ns);
    for (size_t i = 0; i < target->threads.count; i++) {
        wait_accounting_extend(&offcpu->reader, target->threads.items[i], end_ns);
        if (i % THREADS_PER_PROGRESS == 0)
            note_progress(offcpu, clock_now_ns());
        if (is_final)
            wait_accounting_close(&offcpu->reader, target->threads.items[i]);
    }
    list_active_threads(offcpu, now_ns);
}

void offcpu_forget(struct offcpu_sampler *offcpu, struct thread *thread, uint64_t end_ns)
{
    if (end_ns && end_ns < offcpu->round_ns + QUIET_INTERVAL_NS + SAMPLER_GAP_NS) {
        end_last_wait(offcpu, thread, end_ns);
        wait_accounting_close(&offcpu->reader, thread);
    }
}

void offcpu_discount_stops(const struct thread *thread, uint32_t stop_count)
{
    offcpu_thread(thread)->ptrace_timeslices += stop_count;
    offcpu_thread(thread)->voluntary_switches += stop_count;
}
