#include "sampler/offcpu/offcpu_sampler.h"

#include "sampler/core/jitter.h"
#include "sampler/offcpu/finds.h"
#include "sampler/offcpu/hangs.h"
#include "sampler/offcpu/polls.h"
#include "sampler/offcpu/readings.h"
#include "sampler/offcpu/runnable.h"
#include "sampler/offcpu/switches.h"
#include "sampler/offcpu/wakers.h"

/* Rounds come less often where they would take more than that part of a core. */
enum {
    ACTIVE_COST_FACTOR = 100,
    QUIET_COST_FACTOR = 125,
    COUNTING_COST_FACTOR = 500, /* if only switches are counted */
};

enum {
    FEW_THREADS = 8,
    MAX_LINGERING_THREADS = 16,
    ROUNDS_PER_TIMING = 4, /* while there are few, since reading the CPU clock is a system call */
};

#define ACTIVE_INTERVAL_NS (10 * NS_PER_MS)
#define EAGER_INTERVAL_NS (2 * NS_PER_MS)  /* while waits lack sites, as they do at first */
#define QUIET_INTERVAL_NS (90 * NS_PER_MS) /* so once in each tick */
#define TICK_INTERVAL_NS (100 * NS_PER_MS)
#define ACTIVE_FOR_NS (300 * NS_PER_MS)
#define LINGER_NS (2100 * NS_PER_MS)
#define DESCRIBE_INTERVAL_NS (5 * NS_PER_S)
#define SWEEP_INTERVAL_NS (2 * NS_PER_S)
#define COST_STEP_NS (200 * NS_PER_US)
#define EAGER_TICK_COST_NS (2 * NS_PER_S)
#define EAGER_CREDIT_NS (10 * NS_PER_S)
#define CURRENT_NS (50 * NS_PER_MS) /* a tick that ended before that is being caught up on */

/* Polled threads that have lately blocked or woken are active, and the others are quiet. Each kind
 * has its own schedule. The waits of threads with records are read in the rounds of the first. */
struct schedule {
    uint64_t next_ns;
    uint64_t last_ns;
    uint64_t cost_ns; /* of a round, smoothed */
    uint64_t round_count;
};

struct offcpu_sampler {
    struct offcpu_state state;
    struct schedule active;
    struct schedule quiet;
    bool has_active;        /* as of the last round */
    bool is_eager;          /* in this tick */
    uint64_t eager_paid_ns; /* when the eager ticks so far will have been paid for */
    uint64_t flushed_ns;
    uint64_t next_describe_ns;
    uint64_t next_sweep_ns;
    uint64_t random;

    /* Listed again after each tick, and when the target's threads change: */
    VEC(struct thread *) active_threads;
    uint64_t listed_change_count;
    uint64_t met_change_count;
    uint64_t meeting_interval_ns; /* 0 where events tell of new threads */
};

static bool has_run(void *context, const struct thread *thread,
                    const struct blocked_reading *reading)
{
    const struct offcpu_thread *own = offcpu_thread(thread);

    if (!own->has_records)
        return polls_has_run(thread, reading ? reading->timeslices : own->time.timeslices);
    return finds_has_run(context, thread) &&
           (!reading || own->latest_switch_ns >= reading->began_ns);
}

struct offcpu_sampler *offcpu_create(struct sampler *sampler)
{
    struct offcpu_sampler *offcpu = memory_zeroed(1, sizeof *offcpu);
    struct offcpu_state *state = &offcpu->state;

    state->reader =
        (struct blocked_reader){.sampler = sampler, .has_run = has_run, .context = state};
    state->samples_waits = offcpu->has_active = sampler->samples_waits;
    state->interval_ns = EAGER_INTERVAL_NS;
    offcpu->is_eager = true;
    target_plan_kept_files(&sampler->target);
    offcpu->flushed_ns = sampler->start_ns;
    offcpu->next_describe_ns = sampler->start_ns + DESCRIBE_INTERVAL_NS;
    for (size_t i = 0; i < sampler->target.threads.count; i++)
        polls_adopt(state, sampler->target.threads.items[i]);
    offcpu->active.last_ns = offcpu->quiet.last_ns = state->switched_ns = state->round_ns =
        state->worked_ns = clock_now_ns();
    return offcpu;
}

void offcpu_destroy(struct offcpu_sampler *offcpu)
{
    if (!offcpu)
        return;

    struct offcpu_state *state = &offcpu->state;

    vec_for_each_value (const struct thread *, thread, &state->reader.sampler->target.threads)
        offcpu_thread_free(offcpu_thread(thread));
    vec_free(&offcpu->active_threads);
    vec_free(&state->unread_tids);
    map_free(&state->known_calls);
    wait_shares_free(&state->brief.shares);
    blocked_reader_free(&state->reader);
    free(offcpu);
}

struct offcpu_state *offcpu_state(struct offcpu_sampler *offcpu)
{
    return &offcpu->state;
}

static bool is_active(const struct offcpu_sampler *offcpu, const struct thread *thread,
                      uint64_t now_ns)
{
    const struct offcpu_thread *own = offcpu_thread(thread);

    return offcpu->state.samples_waits && !own->has_records &&
           (!own->was_polled || own->is_lingering ||
            now_ns < own->state_changed_ns + ACTIVE_FOR_NS ||
            (own->place != PLACE_BLOCKED && now_ns < thread->start_ns + ACTIVE_FOR_NS));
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
    const struct target *target = &offcpu->state.reader.sampler->target;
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
    offcpu->listed_change_count = target->change_count + offcpu->state.mode_change_count;
    offcpu->has_active =
        offcpu->state.samples_waits &&
        (offcpu->active_threads.count || now_ns < offcpu->state.switched_ns + LINGER_NS);
}

static void run_active_round(struct offcpu_sampler *offcpu, uint64_t now_ns)
{
    struct offcpu_state *state = &offcpu->state;

    if (offcpu->listed_change_count !=
        state->reader.sampler->target.change_count + state->mode_change_count)
        list_active_threads(offcpu, now_ns);

    bool is_timed = offcpu->active_threads.count + state->unread_tids.count > FEW_THREADS ||
                    offcpu->active.cost_ns * ACTIVE_COST_FACTOR > ACTIVE_INTERVAL_NS ||
                    ++offcpu->active.round_count % ROUNDS_PER_TIMING == 0;
    uint64_t cpu_ns = is_timed ? clock_read_ns(CLOCK_THREAD_CPUTIME_ID) : 0;

    finds_read_waits(state);
    vec_for_each_value (struct thread *, thread, &offcpu->active_threads)
        polls_poll(state, thread, MIN(now_ns - offcpu->active.last_ns, TICK_INTERVAL_NS));
    offcpu->active.last_ns = now_ns;
    if (is_timed)
        note_cost(&offcpu->active, cpu_ns);
}

/* A thread with records is polled for its count of switches, its time waiting for a CPU, and stolen
 * time. While ticks are caught up on, the figures would be ahead of the records. */
static void run_quiet_round(struct offcpu_sampler *offcpu, uint64_t now_ns, bool is_current)
{
    const struct target *target = &offcpu->state.reader.sampler->target;
    uint64_t cpu_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);

    vec_for_each_value (struct thread *, thread, &target->threads) {
        const struct offcpu_thread *own = offcpu_thread(thread);

        if (own->has_records ? (own->has_switched || own->place == PLACE_ON_CPU) && is_current
                             : own->polled_ns < now_ns && !is_active(offcpu, thread, now_ns))
            polls_poll(&offcpu->state, thread, 0);
    }
    note_cost(&offcpu->quiet, cpu_ns);
}

void offcpu_skip(struct offcpu_sampler *offcpu)
{
    struct offcpu_state *state = &offcpu->state;

    vec_for_each_value (struct thread *, thread, &state->reader.sampler->target.threads)
        polls_skip(state, thread);
    offcpu->active.last_ns = offcpu->flushed_ns = state->round_ns = state->worked_ns =
        clock_now_ns();
}

static uint64_t begin_round(struct offcpu_sampler *offcpu)
{
    struct offcpu_state *state = &offcpu->state;
    uint64_t now_ns = clock_now_ns();

    if (now_ns > state->worked_ns + OFFCPU_SILENCE_NS) {
        state->gap_from_ns = state->worked_ns;
        state->gap_to_ns = now_ns;
    }
    if (now_ns > state->worked_ns + TICK_INTERVAL_NS + SAMPLER_GAP_NS && state->samples_waits)
        sampler_notice(state->reader.sampler,
                       "dprof was held up, and most waits of that time show as " MARKER_UNSAMPLED);
    return state->round_ns = state->worked_ns = now_ns;
}

uint64_t offcpu_due_ns(const struct offcpu_sampler *offcpu)
{
    return offcpu->has_active && !offcpu->state.reader.sampler->is_paused ? offcpu->active.next_ns
                                                                          : UINT64_MAX;
}

/* Rounds come at uneven intervals, so that they can't fall into step with the target. */
void offcpu_run(struct offcpu_sampler *offcpu)
{
    struct offcpu_state *state = &offcpu->state;

    if (!state->samples_waits || state->reader.sampler->is_paused ||
        clock_now_ns() < offcpu->active.next_ns)
        return;

    uint64_t now_ns = begin_round(offcpu);

    run_active_round(offcpu, now_ns);
    state->interval_ns = offcpu->is_eager && offcpu->active_threads.count <= FEW_THREADS
                             ? EAGER_INTERVAL_NS
                             : MAX(ACTIVE_INTERVAL_NS, offcpu->active.cost_ns * ACTIVE_COST_FACTOR);
    offcpu->active.next_ns = now_ns + jitter_interval_ns(&offcpu->random, state->interval_ns);
}

/* Priorities and names can change from outside, with no sign of it in the clocks. */
static void describe_threads(struct offcpu_sampler *offcpu, uint64_t now_ns)
{
    struct target *target = &offcpu->state.reader.sampler->target;
    struct task_stat stat;

    for (size_t i = 0; i < target->threads.count; i++)
        target_check_thread(target, target->threads.items[i], &stat);
    offcpu->next_describe_ns =
        now_ns + MAX(DESCRIBE_INTERVAL_NS, target->threads.count * 5 * NS_PER_MS);
}

static void sweep_sites(struct offcpu_sampler *offcpu, uint64_t now_ns)
{
    struct offcpu_state *state = &offcpu->state;

    vec_for_each_value (const struct thread *, thread, &state->reader.sampler->target.threads)
        offcpu_thread_mark(offcpu_thread(thread));
    wait_shares_mark(&state->brief.shares);
    blocked_reader_sweep(&state->reader);
    offcpu->next_sweep_ns = now_ns + SWEEP_INTERVAL_NS;
}

/* A polled thread that hadn't run before its last poll is taken to be in the same wait still. */
static void settle_thread(struct offcpu_sampler *offcpu, struct thread *thread, uint64_t end_ns)
{
    struct offcpu_state *state = &offcpu->state;
    struct offcpu_thread *own = offcpu_thread(thread);

    if (!own->polled_ns)
        return;
    if (own->place == PLACE_BLOCKED && own->wait.site &&
        blocked_stack_may_improve(thread, &own->reading, state->round_ns) &&
        !has_run(state, thread, NULL) && readings_take(state, thread))
        own->wait.site = own->reading.site;
    if (own->has_records)
        switches_count(state, thread, end_ns);
    else if (own->reading.ran_ns < own->polled_ns)
        offcpu_thread_count(own, end_ns);
    runnable_assign(state, thread, end_ns);
    if (!offcpu->is_eager && offcpu->eager_paid_ns < end_ns + EAGER_CREDIT_NS &&
        (state->lacks_sites || wait_shares_lack_sites(&own->shares))) {
        offcpu->is_eager = true;
        offcpu->eager_paid_ns = MAX(offcpu->eager_paid_ns, end_ns) + EAGER_TICK_COST_NS;
    }
    offcpu_thread_settle(thread, &state->reader, end_ns);
}

void offcpu_flush(struct offcpu_sampler *offcpu, uint64_t end_ns, bool is_final)
{
    struct offcpu_state *state = &offcpu->state;
    uint64_t now_ns = begin_round(offcpu);

    if (state->samples_waits && (is_final || state->interval_ns < TICK_INTERVAL_NS / 2))
        run_active_round(offcpu, now_ns);
    if (is_final || now_ns >= offcpu->quiet.next_ns) {
        run_quiet_round(offcpu, now_ns, is_final || now_ns < end_ns + CURRENT_NS);
        offcpu->quiet.next_ns =
            now_ns + MAX(QUIET_INTERVAL_NS,
                         offcpu->quiet.cost_ns *
                             (state->samples_waits ? QUIET_COST_FACTOR : COUNTING_COST_FACTOR));
    }
    if (now_ns >= offcpu->next_describe_ns)
        describe_threads(offcpu, now_ns);
    if (!state->samples_waits)
        return;
    offcpu->is_eager = false;
    vec_for_each_value (struct thread *, thread, &state->reader.sampler->target.threads)
        settle_thread(offcpu, thread, end_ns);
    state->lacks_sites = false;
    brief_waits_settle(&state->brief, &state->reader);
    hangs_report(state, offcpu->flushed_ns, end_ns);
    offcpu->flushed_ns = end_ns;
    if (now_ns >= offcpu->next_sweep_ns)
        sweep_sites(offcpu, now_ns);
    list_active_threads(offcpu, now_ns);
    state->worked_ns = MIN(clock_now_ns(), state->worked_ns + OFFCPU_SILENCE_NS);
}

void offcpu_note_start(struct offcpu_sampler *offcpu, struct thread *thread, uint64_t time_ns)
{
    struct offcpu_thread *own = offcpu_thread(thread);

    if (own->polled_ns)
        return;
    offcpu_thread_restart(own, time_ns);
    own->born_ns = offcpu->state.switched_ns = time_ns;
}

void offcpu_meet_threads(struct offcpu_sampler *offcpu, uint64_t interval_ns,
                         bool (*must_wait)(const struct thread *thread))
{
    struct offcpu_state *state = &offcpu->state;
    const struct target *target = &state->reader.sampler->target;

    if (!state->samples_waits || state->reader.sampler->is_paused ||
        offcpu->met_change_count == target->change_count)
        return;
    offcpu->meeting_interval_ns = MIN(interval_ns, TICK_INTERVAL_NS);
    if (!must_wait)
        offcpu->met_change_count = target->change_count;
    begin_round(offcpu);
    vec_for_each_value (struct thread *, thread, &target->threads)
        if (!offcpu_thread(thread)->was_polled && !(must_wait && must_wait(thread)))
            polls_poll(state, thread, offcpu->meeting_interval_ns);
    offcpu->has_active = true;
}

static void settle_end(struct offcpu_state *state, struct thread *thread, uint64_t end_ns)
{
    const struct sampler *sampler = state->reader.sampler;
    struct offcpu_thread *own = offcpu_thread(thread);
    /* Without events, the end is noticed late. */
    uint64_t alive_ns = sampler->follows_mappings ? end_ns : MAX(own->polled_ns, own->unchanged_ns);
    bool is_brief = thread->start_ns > sampler->start_ns && alive_ns < own->born_ns + BRIEF_LIFE_NS;

    wakers_forget(state, thread);
    if (own->has_records)
        switches_count(state, thread, end_ns);
    else if (is_brief)
        brief_waits_take_polled(&state->brief, own, sampler->follows_mappings ? end_ns : 0);
    else
        polls_end(state, thread, end_ns);
    if (own->has_records && is_brief)
        brief_waits_take_exact(&state->brief, own);
    runnable_assign(state, thread, end_ns);
    offcpu_thread_settle(thread, &state->reader, end_ns);
}

void offcpu_forget(struct offcpu_sampler *offcpu, struct thread *thread, uint64_t end_ns)
{
    /* It ended between being found and being read, and so counts like those that were read. */
    if (end_ns && offcpu->state.samples_waits && !offcpu_thread(thread)->was_polled &&
        thread->start_ns > offcpu->state.reader.sampler->start_ns)
        offcpu->state.brief.life_ns += (int64_t)offcpu->meeting_interval_ns;
    if (end_ns && offcpu->state.samples_waits && offcpu_thread(thread)->polled_ns)
        settle_end(&offcpu->state, thread, end_ns);
    offcpu_thread_free(offcpu_thread(thread));
}

void offcpu_note_cpu(struct offcpu_sampler *offcpu, struct thread *thread,
                     const struct sample *sample, uint64_t time_ns)
{
    if (!offcpu || !offcpu->state.samples_waits)
        return;
    offcpu->state.cpu_ns += time_ns;
    *(thread ? &offcpu_thread(thread)->cpu_ns : &offcpu->state.brief.cpu_ns) += (int64_t)time_ns;
    if (thread && sample)
        runnable_note_sample(&offcpu->state, sample);
}

void offcpu_note_lost_cpu(struct offcpu_sampler *offcpu, const struct thread *thread,
                          uint64_t time_ns)
{
    if (time_ns && offcpu && offcpu->state.samples_waits)
        wait_shares_of(&offcpu_thread(thread)->shares,
                       wait_sites_add_unsampled(&offcpu->state.reader.sites, WAIT_UNKNOWN))
            ->time_ns += (int64_t)time_ns;
}

void offcpu_claim_stolen(struct offcpu_sampler *offcpu, const struct sample *sample,
                         enum stolen_claim kind, uint64_t time_ns)
{
    struct offcpu_thread *own = offcpu_thread(sample->thread);

    if (own->has_records)
        wait_shares_of(&own->shares, wait_sites_add_running(&offcpu->state.reader.sites, sample))
            ->claims_ns[kind] += (double)time_ns;
}

bool offcpu_note_timed_sample(struct offcpu_sampler *offcpu, struct sample *sample,
                              uint64_t time_ns, int cpu)
{
    struct offcpu_thread *own = offcpu_thread(sample->thread);
    uint64_t run_ns = own->run_ns + time_ns - own->wait.since_ns;

    if (own->place != PLACE_ON_CPU || time_ns < own->wait.since_ns)
        return false;
    preemptions_note_cpu_sample(&own->preemptions, &offcpu->state.reader.sites, sample, run_ns);

    struct timed_sample timed =
        blocking_calls_note_sample(&own->blocking_calls, cpu, run_ns, sample->weight_ns);

    sample->weight_ns = timed.weight_ns;
    if (timed.skipped_ns)
        offcpu_claim_stolen(offcpu, sample, CLAIM_LATE_SAMPLES, timed.skipped_ns);
    return timed.follows_wait;
}

uint64_t offcpu_owed_cpu_ns(const struct thread *thread)
{
    const struct offcpu_thread *own = offcpu_thread(thread);

    return own->has_records && own->blocking_calls.cover == COVERS_KERNEL
               ? (uint64_t)MAX(run_phases_owed_ns(&own->blocking_calls.phases), 0)
               : 0;
}

void offcpu_note_return(struct offcpu_sampler *offcpu, const struct sample *sample,
                        const struct registers *registers)
{
    struct offcpu_thread *own = offcpu_thread(sample->thread);
    struct wait_sites *sites = &offcpu->state.reader.sites;

    if (!own->has_records)
        return;
    /* It vouches for readings of the same stack. */
    wait_sites_add_unexplained(sites, sample);
    call_places_add(&own->places, (struct call_place){registers->values[ARCH_REGISTER_PC],
                                                      registers->values[ARCH_REGISTER_SP],
                                                      wait_sites_add_running(sites, sample)});
}

void offcpu_note_run_time(const struct thread *thread, struct run_time time, uint64_t now_ns)
{
    if (time.timeslices && time.timeslices == offcpu_thread(thread)->time.timeslices)
        offcpu_thread(thread)->unchanged_ns = now_ns;
}

bool offcpu_has_never_run(const struct thread *thread)
{
    return !offcpu_thread(thread)->reading.ran_ns &&
           !polls_has_run(thread, offcpu_thread(thread)->time.timeslices);
}

struct wait_site *offcpu_find_wait(const struct thread *thread, const char *call, uint64_t since_ns)
{
    const struct offcpu_thread *own = offcpu_thread(thread);
    struct wait_site *site =
        own->place == PLACE_BLOCKED && own->has_records ? own->wait.site : NULL;

    if (!site && (own->reading.read_ns >= since_ns || own->reading.read_ns >= own->reading.ran_ns))
        site = own->reading.site;
    return site && site->cause.call == call ? site : NULL;
}

uint64_t offcpu_preempted_ns(const struct thread *thread, uint64_t from_ns, uint64_t to_ns)
{
    return preemptions_overlap_ns(&offcpu_thread(thread)->preemptions, from_ns, to_ns);
}

void offcpu_discount_stops(const struct thread *thread, uint32_t stop_count)
{
    offcpu_thread(thread)->ptrace_timeslices += stop_count;
    offcpu_thread(thread)->voluntary_switches += stop_count;
}
