#include "sampler/offcpu/switches.h"

#include "sampler/offcpu/finds.h"
#include "sampler/offcpu/polls.h"
#include "sampler/offcpu/wakers.h"

enum {
    LONGEST_DELAY_FACTOR = 8, /* over the mean */
};

/* Stopping and starting the sampling timer can take a third of that in a virtual machine. */
#define HANDOVER_NS (100 * NS_PER_US)
#define LAST_STEPS_NS (30 * NS_PER_US) /* from the end of one call into the wait of the next */
#define SHORTEST_FOUND_NS ((double)(20 * NS_PER_US))
#define LEAST_UNSEEN_SHARE 0.01 /* of a site's waits, since rounds can be late */

static void begin_wait(struct offcpu_thread *own, enum thread_place place, uint64_t time_ns)
{
    own->place = place;
    own->wait = (struct present_wait){.since_ns = time_ns};
    own->counted_until_ns = time_ns;
}

void switches_begin(struct offcpu_state *state, struct thread *thread)
{
    struct offcpu_thread *own = offcpu_thread(thread);

    if (own->has_records)
        return;
    polls_poll(state, thread, 0);
    state->mode_change_count++;
    own->has_records = true;
    own->records_ns = own->polled_ns;
    own->wait.lead_ns = 0;
    own->shares.has_uneven_weights = false;
}

void switches_begin_at_birth(struct thread *thread, uint64_t time_ns)
{
    struct offcpu_thread *own = offcpu_thread(thread);

    own->has_records = true;
    begin_wait(own, PLACE_PREEMPTED, time_ns);
}

void switches_skip_wait(struct thread *thread)
{
    struct offcpu_thread *own = offcpu_thread(thread);

    wait_shares_free(&own->shares);
    begin_wait(own, own->has_records ? PLACE_ON_CPU : PLACE_READY, own->polled_ns);
}

/* The next poll accounts for the rest. */
void switches_end(struct offcpu_state *state, struct thread *thread, uint64_t time_ns)
{
    struct offcpu_thread *own = offcpu_thread(thread);

    if (!own->has_records)
        return;
    offcpu_thread_count(own, time_ns);
    wait_shares_lighten(&own->shares);
    state->mode_change_count++;
    own->has_records = false;
    own->records_end_ns = own->measured_ns = time_ns;
    own->sample_period = 0;
    own->sample.site = NULL;
    own->early_finds.count = 0;
    if (own->has_switched)
        own->state_changed_ns = time_ns;
    if (own->place != PLACE_BLOCKED || !own->wait.site)
        begin_wait(own, PLACE_READY, time_ns);
}

/* Begins the wait that follows. */
static void end_run(const struct offcpu_state *state, struct offcpu_thread *own, uint64_t time_ns,
                    int cpu, bool is_preempted)
{
    uint64_t run_ns = own->run_ns + (own->place == PLACE_ON_CPU ? time_ns - own->wait.since_ns : 0);
    struct near_holes holes = {0};

    own->blocking_calls.cover = !state->sees_kernel                     ? COVERS_USER
                                : state->reader.sampler->orders_samples ? COVERS_KERNEL
                                                                        : COVERS_UNORDERED;
    if (is_preempted)
        blocking_calls_note_preemption(&own->blocking_calls, cpu, run_ns);
    else
        holes = blocking_calls_note_wait(&own->blocking_calls, cpu, run_ns);
    ++*(is_preempted ? &own->preemption_count : &own->voluntary_switches);
    own->run_ns = is_preempted ? run_ns : 0;
    if (holes.early_ns && own->last_site)
        wait_shares_of(&own->shares, own->last_site)->holes_ns += (double)holes.early_ns;
    begin_wait(own, is_preempted ? PLACE_PREEMPTED : PLACE_BLOCKED, time_ns);
    own->wait.timed.run_ns = run_ns;
    own->wait.holes_ns = holes.late_ns;
}

static void count_record(struct offcpu_state *state, const struct thread *thread, uint64_t time_ns,
                         bool is_in)
{
    state->switches =
        (struct other_switches){state->switches.count + 1, time_ns, thread->tid, is_in};
}

void switches_note_out(struct offcpu_state *state, struct thread *thread, uint64_t time_ns, int cpu,
                       bool is_preempted)
{
    struct offcpu_thread *own = offcpu_thread(thread);

    /* A thread that has two sets of events tells everything twice. */
    if (time_ns >= own->records_ns && (own->place == PLACE_ON_CPU || own->place == PLACE_READY)) {
        bool had_slice = time_ns >= own->wait.since_ns + OFFCPU_TIME_SLICE_NS;

        end_run(state, own, time_ns, cpu, is_preempted);
        count_record(state, thread, time_ns, false);
        own->wait.record_count = state->switches.count;
        finds_begin_wait(state, thread);
        if (is_preempted)
            state->preemption = (struct latest_preemption){thread->tid, cpu, time_ns, had_slice};
        own->has_switched = true;
    }
    own->sample.site = NULL;
}

void switches_count(struct offcpu_state *state, struct thread *thread, uint64_t until_ns)
{
    struct offcpu_thread *own = offcpu_thread(thread);

    if (own->place == PLACE_BLOCKED && !own->wait.site && offcpu_was_held_up(state, until_ns))
        own->wait.site = wait_sites_add_unsampled(&state->reader.sites, WAIT_UNKNOWN);
    offcpu_thread_count(own, until_ns);
}

/* The chance that a round finds a thread that is blocked for so long. Rounds come at intervals that
 * are spread evenly from half to three halves of the mean. */
static double chance_of_round(double blocked_ns, double interval_ns)
{
    double length = blocked_ns / interval_ns;

    return length <= 0.5 ? length : length < 1.5 ? 1 - (1.5 - length) * (1.5 - length) / 2 : 1;
}

/* A round can't read a thread that has been woken, unless it is at a known place. Elsewhere, the
 * age at which rounds find the site's waits tells how long those block: it is half of that on
 * average. */
static double chance_of_sight(const struct offcpu_state *state, const struct offcpu_thread *own,
                              double length_ns)
{
    const struct wait_site *site = own->wait.site;
    double sampled = own->sample_period ? 1.0 / own->sample_period : 0;
    double blocked_ns = length_ns;

    if (site->find_count && !call_places_include(&own->places, site))
        blocked_ns = MAX(MIN(length_ns, 2 * site->mean_age_ns),
                         length_ns - LONGEST_DELAY_FACTOR * own->mean_delay_ns);

    double found = chance_of_round(MAX(blocked_ns, SHORTEST_FOUND_NS), (double)state->interval_ns);

    return 1 - (1 - sampled) * (1 - found);
}

static void weigh_seen_wait(struct offcpu_state *state, struct offcpu_thread *own)
{
    struct wait_site *site = wait_sites_stand_in(&state->reader.sites, own->wait.site);
    uint64_t length_ns = own->wait.timed.length_ns;
    double missed_count =
        own->wait.was_watched ? 0 : 1 / chance_of_sight(state, own, (double)length_ns) - 1;
    double weight_ns = MAX((double)length_ns * missed_count,
                           (double)MIN(length_ns, state->interval_ns) * LEAST_UNSEEN_SHARE);

    if (!site->stack.frame_count && site->cause.kind == WAIT_UNKNOWN)
        return;
    wait_shares_weigh(&own->shares, site, weight_ns, 1);
    /* A stack that was torn would stand for its length long after a whole one is known. */
    if (!wait_site_lacks_callers(site))
        seen_waits_add(&own->seen, site, &own->wait.timed);
}

/* A search that failed has ruled out the known places, for this wait and for others like it. */
static void guess_site(struct offcpu_state *state, struct offcpu_thread *own)
{
    struct present_wait *wait = &own->wait;

    wait->site = seen_waits_guess(&own->seen, &wait->timed);
    if (wait->was_searched && wait->site &&
        (!wait->site->stack.frame_count || call_places_include(&own->places, wait->site))) {
        wait->site = wait_sites_add_unsampled(&state->reader.sites, WAIT_UNKNOWN);
        seen_waits_add(&own->seen, wait->site, &wait->timed);
        own->has_failed_searches = state->lacks_sites = true;
    }
    if (!wait->site)
        return;
    wait->site = wait_sites_stand_in(&state->reader.sites, wait->site);
    wait_shares_weigh(&own->shares, wait->site, 0, 1);
}

/* Rounds that share a CPU with the thread may never find such waits. The sites of far longer ones
 * must not get their time. */
static void end_brief_wait(struct offcpu_state *state, struct offcpu_thread *own, uint64_t time_ns)
{
    struct wait_site *site = own->wait.site;

    if (!site && own->seen.count)
        own->shares.brief_ns += MAX((int64_t)(time_ns - own->counted_until_ns), 0);
    else if (site && !wait_site_lacks_callers(site))
        wait_shares_claim_brief(&own->shares, wait_sites_stand_in(&state->reader.sites, site));
}

/* Without kernel samples, the call gets the part of its switch that is both waiting and CPU time as
 * the latter. If the wait kept it too, it would take the room of stolen time. */
static void note_call(struct offcpu_thread *own)
{
    struct wait_share *share = wait_shares_of(&own->shares, own->wait.site);
    int64_t overlap_ns =
        (int64_t)MIN((uint64_t)own->blocking_calls.overlap_ns, own->wait.timed.length_ns / 2);

    share->holes_ns += (double)own->wait.holes_ns - BLOCKING_CALLS_LIGHT_NS;
    if (!share->site->stack.frame_count)
        return;
    share->time_ns -= overlap_ns;
    own->counted_ns -= overlap_ns;
}

static void end_wait(struct offcpu_state *state, struct thread *thread, uint64_t time_ns)
{
    struct offcpu_thread *own = offcpu_thread(thread);
    struct present_wait *wait = &own->wait;
    uint64_t length_ns = wait->timed.length_ns;

    wait->timed.earlier = own->last_wait;
    if (state->switches.count > wait->record_count) {
        wait->timed.others = state->switches;
        wait->timed.others.count -= wait->record_count;
    }
    finds_end_wait(state, own, time_ns);
    if (wait->site)
        weigh_seen_wait(state, own);
    else if (!offcpu_was_held_up(state, time_ns))
        guess_site(state, own);
    own->last_wait = (struct earlier_wait){wait->timed.run_ns, length_ns,
                                           wait->site ? wait->site->stack_hash : 0};
    own->last_site = wait->site;
    if (wait->site && !state->sees_kernel)
        note_call(own);
    /* For polls, the part of a switch that is both waiting and CPU time is only the latter. */
    poll_bias_note_timed(&own->poll_bias, wait->site,
                         length_ns - MIN((uint64_t)own->blocking_calls.overlap_ns, length_ns / 2));
    if (length_ns < SEEN_WAITS_BRIEF_NS && !offcpu_was_held_up(state, time_ns))
        end_brief_wait(state, own, time_ns);
    switches_count(state, thread, time_ns);
    /* Only some waits have that evidence, so in the totals it would tip the guesses. */
    wait->site = wait->woken_futex ? wait->woken_futex : wait->site;
    if (!state->can_see_wakers || !wait->site)
        return;
    wakers_end_timed_wait(state, own, time_ns);
    offcpu_thread_remember(
        own, (struct past_wait){wait->site, wait->since_ns, time_ns, 0, wait->waker, 0});
}

static void end_preemption(struct offcpu_state *state, struct offcpu_thread *own, uint64_t time_ns)
{
    struct wait_sites *sites = &state->reader.sites;
    struct present_wait *wait = &own->wait;
    struct timed_wait *timed = &wait->timed;
    struct wait_site *call = wait->is_in_call ? wait->site : NULL;
    bool is_seen = wait->site || wait->was_searched;
    /* Without samples of switches only handovers are seen, and they stand for no others. */
    bool is_known =
        is_seen || ((wait->is_handover || state->sees_kernel) &&
                    preemptions_guess(&own->preemptions, timed, wait->is_handover, &call));

    /* Only a sample can tell that it was in no call. */
    if (!call && wait->is_handover && !(is_known && state->sees_kernel))
        call = wait_sites_add_unsampled(sites, WAIT_CPU);
    if (is_seen)
        preemptions_note_sample(&own->preemptions, sites, call, timed, wait->is_handover);
    if (wait->since_ns != own->born_ns)
        preemptions_add(&own->preemptions, call, timed);
    if (!wait->site)
        wait->site = call ? call : preemptions_locate(&own->preemptions, timed);
    offcpu_thread_count(own, time_ns);
}

static bool can_be_ended_by_a_thread(const struct wait_site *site)
{
    return !site || site->cause.medium == MEDIUM_FUTEX ||
           (site->cause.medium == MEDIUM_DESCRIPTOR && site->cause.kind != WAIT_DISK);
}

/* Such a preemption is likely to be in the call that woke this thread, even if that is unknown. But
 * a thread that is mostly kept waiting after its wake-ups gets its turn when a time slice ends. */
static void note_handover(struct offcpu_state *state, const struct offcpu_thread *woken,
                          uint64_t time_ns, int cpu)
{
    const struct latest_preemption *latest = &state->preemption;

    if (latest->cpu != cpu || time_ns > latest->time_ns + HANDOVER_NS ||
        (latest->had_slice && woken->mean_delay_ns > (double)OFFCPU_TIME_SLICE_NS) ||
        !can_be_ended_by_a_thread(woken->wait.site))
        return;

    const struct thread *waker = target_thread(&state->reader.sampler->target, latest->tid);

    if (waker && offcpu_thread(waker)->place == PLACE_PREEMPTED)
        finds_note_handover(state, waker);
}

/* A call that wakes a thread can lose the CPU to a third, if the time slice is used up. Chance
 * would hardly put a preemption so near the end of a long run. */
void switches_foresee_wait(struct thread *thread, uint64_t run_ns)
{
    struct present_wait *wait = &offcpu_thread(thread)->wait;

    wait->is_handover |= wait->timed.run_ns >= OFFCPU_TIME_SLICE_NS && run_ns < LAST_STEPS_NS;
}

void switches_note_in(struct offcpu_state *state, struct thread *thread, uint64_t time_ns, int cpu)
{
    struct offcpu_thread *own = offcpu_thread(thread);

    if (own->place == PLACE_ON_CPU || time_ns < own->records_ns)
        return;
    if (own->place == PLACE_READY)
        begin_wait(own, PLACE_PREEMPTED, own->counted_until_ns);
    own->wait.timed.length_ns = time_ns - own->wait.since_ns;
    own->wait.timed.end_ns = time_ns;
    if (own->place == PLACE_PREEMPTED) {
        end_preemption(state, own, time_ns);
    } else {
        end_wait(state, thread, time_ns);
        note_handover(state, own, time_ns, cpu);
        own->wake_count++;
    }
    /* Any later thread has the CPU from this one. */
    if (state->preemption.cpu == cpu)
        state->preemption.time_ns = 0;
    begin_wait(own, PLACE_ON_CPU, time_ns);
    own->has_switched = true;
    thread->active_ns = own->reading.ran_ns = time_ns;
    count_record(state, thread, time_ns, true);
}
