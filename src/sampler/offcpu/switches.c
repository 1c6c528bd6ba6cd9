#include "sampler/offcpu/switches.h"

#include "sampler/offcpu/polls.h"
#include "sampler/offcpu/wakers.h"

enum {
    WAITS_TO_KEEP_FILES = 4,
    MAX_KNOWN_CALLS = 1 << 14,
    LONGEST_DELAY_FACTOR = 8, /* over the mean */
    AGE_MEMORY = 32,
};

#define SHORTEST_FOUND_NS ((double)(20 * NS_PER_US))
#define LEAST_UNSEEN_SHARE 0.01 /* rounds can be late */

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
    state->mode_change_count++;
    own->has_records = false;
    own->sample_period = 0;
    own->sample.site = NULL;
    if (own->has_switched)
        own->state_changed_ns = time_ns;
    if (own->place != PLACE_BLOCKED || !own->wait.site)
        begin_wait(own, PLACE_READY, time_ns);
}

void switches_note_sample(struct offcpu_state *state, const struct sample *stack,
                          struct switch_sample sample)
{
    sample.site = wait_sites_add_running(&state->reader.sites, stack);
    offcpu_thread(stack->thread)->sample = sample;
}

static uint64_t sample_key_of(const struct thread *thread, uint64_t stack_hash, uint64_t argument)
{
    return hash_mix(hash_mix(stack_hash, argument), thread->process->serial);
}

/* A sample has neither the number of the system call nor the thread's state. They are known once a
 * round has found a wait with the same stack, in the program or in the kernel. A descriptor may
 * have been closed since, so its name too comes from a wait that was found. */
static struct wait_site *explain_sample(struct offcpu_state *state, struct thread *thread)
{
    struct offcpu_thread *own = offcpu_thread(thread);
    struct switch_sample *sample = &own->sample;
    struct sample stack = sample->site->stack;
    uint64_t hash = wait_sites_hash_stack(&stack);
    union known_call known = {.word = map_get(&state->known_calls, sample->kernel_key)};
    struct wait_site *found = map_get_pointer(
        &state->reader.sites.by_sample_key, sample_key_of(thread, hash, sample->call.arguments[0]));

    own->wait.kernel_key = sample->kernel_key;
    known.word = known.word ? known.word : map_get(&state->reader.stable_stacks, hash);
    if (found)
        return found;
    if (!known.word)
        return wait_sites_add(&state->reader.sites, &stack,
                              &(struct wait_cause){.kind = WAIT_UNKNOWN}, "");
    stack.thread = thread;
    sample->call.number = known.number;
    return blocked_stack_explain(&state->reader, &stack,
                                 &(struct wait_facts){.tid = thread->tid,
                                                      .state = known.state,
                                                      .call = &sample->call,
                                                      .is_compat = sample->is_compat},
                                 sample->is_through_hook);
}

void switches_note_out(struct offcpu_state *state, struct thread *thread, uint64_t time_ns,
                       bool is_preempted)
{
    struct offcpu_thread *own = offcpu_thread(thread);

    /* A thread that has two sets of events tells everything twice. */
    if (time_ns >= own->records_ns && (own->place == PLACE_ON_CPU || own->place == PLACE_READY)) {
        uint64_t on_cpu_ns = own->place == PLACE_ON_CPU ? time_ns - own->wait.since_ns : 0;
        uint64_t run_ns = own->blocking_calls.run_ns + on_cpu_ns;

        (is_preempted ? blocking_calls_note_preemption
                      : blocking_calls_note_wait)(&own->blocking_calls, on_cpu_ns);
        begin_wait(own, is_preempted ? PLACE_PREEMPTED : PLACE_BLOCKED, time_ns);
        own->wait.run_ns = run_ns;
        if (own->sample.site)
            own->wait.site = is_preempted ? own->sample.site : explain_sample(state, thread);
        if (!is_preempted && !own->is_listed)
            vec_push(&state->unread_tids, thread->tid);
        own->is_listed |= !is_preempted;
        state->switched_ns = is_preempted ? state->switched_ns : time_ns;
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

/* A round can't read a thread that has been woken. Where such delays are long, the age at which
 * rounds find the site's waits tells how long those block: it is half of that on average. */
static double chance_of_sight(const struct offcpu_state *state, const struct offcpu_thread *own,
                              double length_ns)
{
    const struct wait_site *site = own->wait.site;
    double sampled = own->sample_period ? 1.0 / own->sample_period : 0;
    double blocked_ns = length_ns;

    if (own->place == PLACE_PREEMPTED)
        return sampled ? sampled : 1;
    if (site->find_count)
        blocked_ns = MAX(MIN(length_ns, 2 * site->mean_age_ns),
                         length_ns - LONGEST_DELAY_FACTOR * own->mean_delay_ns);

    double found = chance_of_round(MAX(blocked_ns, SHORTEST_FOUND_NS), (double)state->interval_ns);

    return 1 - (1 - sampled) * (1 - found);
}

static struct timed_wait time_wait(const struct present_wait *wait, uint64_t end_ns)
{
    return (struct timed_wait){wait->run_ns, end_ns - wait->since_ns, end_ns};
}

static void note_length(struct wait_site *site, uint64_t length_ns)
{
    site->length_count += site->length_count < AGE_MEMORY;
    site->waits_per_ns +=
        (1 / MAX((double)length_ns, SHORTEST_FOUND_NS) - site->waits_per_ns) / site->length_count;
}

static void weigh_seen_wait(struct offcpu_state *state, struct offcpu_thread *own, uint64_t time_ns)
{
    struct wait_site *site = own->wait.site;
    uint64_t length_ns = time_ns - own->wait.since_ns;
    double missed_count = 1 / chance_of_sight(state, own, (double)length_ns) - 1;
    double weight_ns = MAX((double)length_ns * missed_count,
                           (double)MIN(length_ns, state->interval_ns) * LEAST_UNSEEN_SHARE);

    if (own->place == PLACE_PREEMPTED) {
        wait_shares_of(&own->shares, site)->weight_ns += weight_ns;
    } else if (site->stack.frame_count || site->cause.kind != WAIT_UNKNOWN) {
        wait_shares_weigh(&own->shares, site, weight_ns, 1);
        if (own->wait.found_ns)
            note_length(site, length_ns);
        /* A stack that was torn would stand for its length long after a whole one is known. */
        if (site->stack.frame_count > 1 || site->stack.is_whole)
            wait_lengths_add(&own->lengths, site, time_wait(&own->wait, time_ns),
                             MAX(missed_count, LEAST_UNSEEN_SHARE));
    }
}

static void guess_site(struct offcpu_thread *own, uint64_t time_ns)
{
    struct present_wait *wait = &own->wait;

    wait->site = wait_lengths_guess(&own->lengths, time_wait(wait, time_ns));
    if (wait->site)
        wait_shares_weigh(&own->shares, wait->site, 0, 1);
}

static void end_wait(struct offcpu_state *state, struct thread *thread, uint64_t time_ns)
{
    struct offcpu_thread *own = offcpu_thread(thread);
    struct present_wait *wait = &own->wait;

    if (wait->site)
        weigh_seen_wait(state, own, time_ns);
    else if (own->place == PLACE_BLOCKED && !offcpu_was_held_up(state, time_ns))
        guess_site(own, time_ns);
    switches_count(state, thread, time_ns);
    /* Only some waits have that evidence, so in the totals it would tip the guesses. */
    wait->site = wait->woken_futex ? wait->woken_futex : wait->site;
    if (!state->can_see_wakers || own->place != PLACE_BLOCKED || !wait->site)
        return;
    wakers_end_timed_wait(state, own, time_ns);
    offcpu_thread_remember(
        own, (struct past_wait){wait->site, wait->since_ns, time_ns, 0, wait->waker, 0});
}

static void keep_preemption(struct offcpu_thread *own, uint64_t time_ns)
{
    if (!own->kept_preemptions)
        own->kept_preemptions = memory_zeroed(1, sizeof *own->kept_preemptions);
    own->kept_preemptions->list[own->kept_preemptions->count++ % KEPT_PREEMPTIONS] =
        (struct preemption){own->wait.since_ns, time_ns};
}

void switches_note_in(struct offcpu_state *state, struct thread *thread, uint64_t time_ns)
{
    struct offcpu_thread *own = offcpu_thread(thread);

    if (own->place == PLACE_ON_CPU || time_ns < own->records_ns)
        return;
    if (own->place == PLACE_READY)
        begin_wait(own, PLACE_PREEMPTED, own->counted_until_ns);
    end_wait(state, thread, time_ns);
    if (own->place == PLACE_PREEMPTED && own->wait.since_ns != own->born_ns)
        keep_preemption(own, time_ns);
    own->wake_count += own->place == PLACE_BLOCKED;
    begin_wait(own, PLACE_ON_CPU, time_ns);
    own->has_switched = true;
    thread->active_ns = own->reading.ran_ns = time_ns;
}

bool switches_has_run(struct offcpu_state *state, const struct thread *thread)
{
    const struct offcpu_thread *own = offcpu_thread(thread);

    state->look_ahead(state->context);
    return own->latest_switch_ns > MAX(own->wait.since_ns, own->records_ns);
}

static void learn_from_find(struct offcpu_state *state, const struct thread *thread)
{
    const struct offcpu_thread *own = offcpu_thread(thread);
    const struct blocked_reading *reading = &own->reading;
    struct wait_site *site = reading->site;

    site->find_count += site->find_count < AGE_MEMORY;
    site->mean_age_ns +=
        ((double)(own->wait.found_ns - own->wait.since_ns) - site->mean_age_ns) / site->find_count;
    if (!site->stack.frame_count || reading->call.state == 'R')
        return;
    if (state->known_calls.count == MAX_KNOWN_CALLS)
        map_free(&state->known_calls);
    if (own->wait.kernel_key && !switches_has_run(state, thread))
        map_put(&state->known_calls, own->wait.kernel_key, reading->call.word);
    if (site->cause.medium == MEDIUM_DESCRIPTOR)
        wait_sites_set_sample_key(
            &state->reader.sites, site,
            sample_key_of(thread, wait_sites_hash_stack(&site->stack), reading->first_argument));
}

/* A sample has all the registers, and so may have the better stack. */
static struct wait_site *choose_site(struct offcpu_state *state, const struct wait_site *sampled,
                                     struct wait_site *found)
{
    return sampled && sampled->stack.frame_count > found->stack.frame_count
               ? wait_sites_add(&state->reader.sites, &sampled->stack, &found->cause,
                                found->subject)
               : found;
}

static void read_wait(struct offcpu_state *state, struct thread *thread)
{
    struct offcpu_thread *own = offcpu_thread(thread);

    if (!own->has_records || own->place != PLACE_BLOCKED || own->wait.found_ns ||
        switches_has_run(state, thread))
        return;
    if (++own->state_change_count == WAITS_TO_KEEP_FILES) {
        target_keep_file(&state->reader.sampler->target, thread, TASK_CALL);
        target_keep_file(&state->reader.sampler->target, thread, TASK_STAT);
    }

    uint64_t now_ns = state->worked_ns = clock_now_ns();

    if (!blocked_stack_read(&state->reader, thread, &own->reading))
        return;
    own->wait.site = own->reading.site = choose_site(state, own->wait.site, own->reading.site);
    own->wait.found_ns = MAX(now_ns, own->wait.since_ns);
    learn_from_find(state, thread);
}

void switches_read_waits(struct offcpu_state *state)
{
    const struct target *target = &state->reader.sampler->target;
    size_t kept = 0;

    vec_for_each_value (pid_t, tid, &state->unread_tids) {
        struct thread *thread = target_thread(target, tid);

        if (!thread)
            continue;
        read_wait(state, thread);

        struct offcpu_thread *own = offcpu_thread(thread);

        own->is_listed = own->has_records && own->place == PLACE_BLOCKED && !own->wait.found_ns;
        if (own->is_listed)
            state->unread_tids.items[kept++] = tid;
    }
    state->unread_tids.count = kept;
}
