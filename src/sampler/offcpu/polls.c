#include "sampler/offcpu/polls.h"

#include "sampler/offcpu/readings.h"
#include "sampler/offcpu/wakers.h"

enum {
    STATE_CHANGES_TO_KEEP_FILES = 4,
};

#define CLOCK_LAG_NS (20 * NS_PER_MS) /* a running thread's clock lags by less than this */

/* Without events, a thread is found some time after its start, which stat rounds down. */
static uint64_t latest_birth_ns(const struct thread *thread, const struct task_stat *stat)
{
    uint64_t suspended_ns = clock_read_ns(CLOCK_BOOTTIME) - clock_now_ns();

    return MIN(stat->start_boot_ns + PROCFS_TICK_NS - suspended_ns, thread->start_ns);
}

static void start_at(struct thread *thread, uint64_t time_ns)
{
    struct offcpu_thread *own = offcpu_thread(thread);
    int64_t cpu_ns = own->cpu_ns;

    offcpu_thread_restart(own, time_ns);
    own->born_ns = time_ns;
    own->cpu_ns = cpu_ns;
}

void polls_adopt(struct offcpu_state *state, struct thread *thread)
{
    struct sampler *sampler = state->reader.sampler;
    struct offcpu_thread *own = offcpu_thread(thread);
    struct task_stat stat = {0};
    struct task_status status;

    if (!target_check_thread(&sampler->target, thread, &stat) ||
        (thread->start_ns > sampler->start_ns &&
         stat.start_boot_ns + SAMPLER_GAP_NS > clock_read_ns(CLOCK_BOOTTIME))) {
        start_at(thread, MAX(stat.start_boot_ns ? latest_birth_ns(thread, &stat) : thread->start_ns,
                             sampler->start_ns));
        return;
    }
    target_read_run_time(thread, &own->time);
    start_at(thread, clock_now_ns());
    own->was_polled = true;
    if (state->samples_waits && procfs_read_status(thread->tid, &status)) {
        own->voluntary_switches = status.voluntary_switches;
        own->preemption_count = status.preemptions;
    }
}

bool polls_has_run(const struct thread *thread, uint64_t timeslices)
{
    struct run_time time;

    return !target_read_run_time(thread, &time) || time.timeslices != timeslices;
}

/* Returns the time at the site for which a part of the interval between polls stands. */
static uint64_t weigh(struct offcpu_state *state, struct offcpu_thread *own, uint64_t part_ns)
{
    struct poll_weight weight = poll_bias_weigh(&own->poll_bias, own->wait.site, part_ns);

    state->wants_records |= weight.is_mixed;
    own->shares.has_uneven_weights = weight.is_mixed;
    if (weight.is_own_time)
        wait_shares_assign(&own->shares, own->wait.site, (int64_t)weight.time_ns);
    wait_shares_weigh(&own->shares, own->wait.site, weight.is_own_time ? 0 : weight.time_ns,
                      own->wait.found_ns > own->wait.since_ns ? 1 : MAX(weight.wait_count, 1));
    if (weight.unseen_ns > 0)
        wait_shares_weigh(&own->shares,
                          wait_sites_add_unsampled(&state->reader.sites, WAIT_UNKNOWN),
                          weight.unseen_ns, 0);
    return (uint64_t)weight.time_ns;
}

static void end_wait(struct offcpu_state *state, struct offcpu_thread *own, uint64_t tail_ns,
                     uint64_t timeslices)
{
    const struct present_wait *wait = &own->wait;

    if (own->place == PLACE_BLOCKED && wait->site) {
        poll_bias_note_end(wait->site, wait->found_ns > wait->since_ns);

        uint64_t unseen_ns = wait->lead_ns + weigh(state, own, tail_ns);

        if (state->can_see_wakers) {
            wakers_end_polled_wait(state, own, unseen_ns, timeslices);
            offcpu_thread_remember(own,
                                   (struct past_wait){wait->site, wait->since_ns, wait->found_ns,
                                                      unseen_ns, wait->waker, 0});
        }
    }
    own->place = PLACE_READY;
    own->wait = (struct present_wait){0};
}

static void find_wait(struct offcpu_state *state, struct thread *thread, uint64_t lead_ns)
{
    struct offcpu_thread *own = offcpu_thread(thread);

    if (!readings_take(state, thread))
        return;
    own->place = PLACE_BLOCKED;
    own->wait =
        (struct present_wait){.site = wait_sites_stand_in(&state->reader.sites, own->reading.site),
                              .since_ns = state->round_ns,
                              .found_ns = state->round_ns};
    own->found_count++;
    own->wait.lead_ns = weigh(state, own, lead_ns);
}

static void note_state_change(struct offcpu_state *state, struct thread *thread, uint64_t now_ns)
{
    struct target *target = &state->reader.sampler->target;

    offcpu_thread(thread)->state_changed_ns = now_ns;
    if (++offcpu_thread(thread)->state_change_count == STATE_CHANGES_TO_KEEP_FILES) {
        target_keep_file(target, thread, TASK_CALL);
        target_keep_file(target, thread, TASK_STAT);
    }
}

/* The scheduler counts a wait for a CPU only once it is over. */
static void count_runnable(struct offcpu_thread *own, uint64_t counted_ns, uint64_t starved_ns)
{
    int64_t repaid_ns = MIN(own->advanced_ns, (int64_t)counted_ns);

    own->advanced_ns += (int64_t)starved_ns - repaid_ns;
    own->runnable_ns += (int64_t)(counted_ns + starved_ns) - repaid_ns;
}

/* The time between two polls goes half to what each of them found. */
static void observe(struct offcpu_state *state, struct thread *thread, uint64_t now_ns,
                    struct run_time gained)
{
    struct offcpu_thread *own = offcpu_thread(thread);
    uint64_t elapsed_ns = now_ns - own->polled_ns;
    bool has_run = gained.run_ns || gained.timeslices || !own->time.timeslices;
    bool was_blocked = own->place == PLACE_BLOCKED && own->wait.site;
    bool is_blind = has_run && elapsed_ns > OFFCPU_SILENCE_NS && state->gap_to_ns > own->polled_ns;

    if (was_blocked && !has_run) {
        if (own->reading.site && own->reading.read_ns >= own->wait.since_ns)
            own->wait.site = own->reading.site;
        offcpu_thread_count(own, now_ns);
        own->wait.found_ns = own->found_again_ns = state->round_ns;
        return;
    }

    int64_t off_ns = (int64_t)(elapsed_ns - gained.run_ns) - own->counted_ns;
    int64_t blocked_ns = off_ns - (int64_t)gained.wait_ns;
    uint64_t half_ns = is_blind ? 0 : elapsed_ns / 2;

    end_wait(state, own, half_ns, gained.timeslices);
    find_wait(state, thread, half_ns);
    if (is_blind && blocked_ns > 0) {
        wait_shares_of(&own->shares, wait_sites_add_unsampled(&state->reader.sites, WAIT_UNKNOWN))
            ->time_ns += blocked_ns;
        off_ns -= blocked_ns;
    }
    own->shares.blocked_ns += off_ns;
    if (!is_blind)
        poll_bias_note_polled(&own->poll_bias, blocked_ns, gained.timeslices);
    count_runnable(own, gained.wait_ns,
                   !has_run && own->place == PLACE_READY &&
                           now_ns > MAX(own->reading.ran_ns, own->born_ns) + CLOCK_LAG_NS
                       ? elapsed_ns
                       : 0);
    if (has_run && (was_blocked || own->place == PLACE_BLOCKED ||
                    (gained.timeslices && blocked_ns > (int64_t)(elapsed_ns / 8))))
        note_state_change(state, thread, now_ns);
}

/* Returns what the figures have gained. */
static struct run_time take_figures(struct offcpu_state *state, struct thread *thread,
                                    struct run_time time, uint64_t now_ns)
{
    const struct sample_sink *sink = &state->reader.sampler->sink;
    struct offcpu_thread *own = offcpu_thread(thread);

    /* After an exec by another thread, that thread has this id, and its own clocks. */
    if (time.run_ns < own->time.run_ns || time.wait_ns < own->time.wait_ns ||
        time.timeslices < own->time.timeslices) {
        own->time = time;
        own->place = PLACE_READY;
    }

    struct run_time gained = {time.run_ns - own->time.run_ns, time.wait_ns - own->time.wait_ns,
                              time.timeslices - own->time.timeslices};
    uint64_t ptrace_timeslices = MIN(own->ptrace_timeslices, gained.timeslices);

    own->time = time;
    own->ptrace_timeslices -= ptrace_timeslices;
    state->switch_count += gained.timeslices;
    state->peak_switch_hz =
        MAX(state->peak_switch_hz, (double)gained.timeslices * NS_PER_S /
                                       (double)MAX(now_ns - own->polled_ns, CLOCK_LAG_NS));
    if (gained.run_ns || gained.timeslices)
        thread->active_ns = own->reading.ran_ns = now_ns;
    if (gained.timeslices > ptrace_timeslices)
        sink->switched(sink->context, thread, gained.timeslices - ptrace_timeslices);
    return gained;
}

void polls_poll(struct offcpu_state *state, struct thread *thread, uint64_t interval_ns)
{
    struct offcpu_thread *own = offcpu_thread(thread);
    struct run_time time;

    if (!own->polled_ns)
        polls_adopt(state, thread);
    else if (state->samples_waits && own->was_polled)
        target_keep_file(&state->reader.sampler->target, thread, TASK_RUN_TIME);

    uint64_t now_ns = clock_now_ns();

    if (now_ns < state->worked_ns + OFFCPU_SILENCE_NS)
        state->worked_ns = now_ns;
    /* A thread that has ended is no longer in its wait, even if the back end has yet to notice. */
    if (!target_read_run_time(thread, &time)) {
        own->reading.ran_ns = now_ns;
        return;
    }

    struct run_time gained = take_figures(state, thread, time, now_ns);

    if (!own->was_polled)
        own->unseen_life_ns = interval_ns - MIN(now_ns - own->born_ns, interval_ns);
    own->was_polled = true;
    if (own->has_records) {
        count_runnable(own, gained.wait_ns, 0);
        own->measured_runnable_ns += (double)gained.wait_ns;
        own->shares.stolen_ns +=
            (int64_t)(now_ns - own->polled_ns - gained.run_ns) - own->counted_ns;
        blocking_calls_note_run_time(&own->blocking_calls, gained.run_ns);
    } else if (state->samples_waits) {
        if (own->records_end_ns > own->polled_ns)
            own->measured_runnable_ns += (double)gained.wait_ns *
                                         (double)(own->records_end_ns - own->polled_ns) /
                                         (double)MAX(now_ns - own->polled_ns, 1);
        observe(state, thread, now_ns, gained);
        own->counted_until_ns = MAX(own->counted_until_ns, now_ns);
    }
    own->counted_ns = 0;
    own->polled_ns = now_ns;
    own->has_switched = false;
}

void polls_skip(struct offcpu_state *state, struct thread *thread)
{
    struct offcpu_thread *own = offcpu_thread(thread);
    uint64_t timeslices = own->time.timeslices;

    if (!own->polled_ns)
        polls_adopt(state, thread);
    target_read_run_time(thread, &own->time);
    offcpu_thread_restart(own, clock_now_ns());
    own->was_polled = true;
    if (own->time.timeslices != timeslices || !own->wait.site) {
        own->place = PLACE_READY;
        own->wait.site = NULL;
    }
}

/* If the thread ran for long after the wait, its CPU time will leave no room for too much. */
void polls_end(struct offcpu_state *state, struct thread *thread, uint64_t end_ns)
{
    struct offcpu_thread *own = offcpu_thread(thread);
    uint64_t alive_ns = MIN(MAX(own->polled_ns, own->unchanged_ns), end_ns);

    if (own->place != PLACE_BLOCKED || offcpu_was_held_up(state, end_ns))
        return;
    offcpu_thread_count(
        own, state->reader.sampler->follows_mappings ? end_ns : alive_ns + (end_ns - alive_ns) / 2);
    own->wait.found_ns = own->counted_until_ns;
    end_wait(state, own, 0, 1);
}
