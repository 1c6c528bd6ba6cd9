#include "sampler/offcpu/finds.h"

#include "sampler/offcpu/readings.h"

enum {
    WAITS_TO_KEEP_FILES = 4,
    MAX_KNOWN_CALLS = 1 << 14,
    AGE_MEMORY = 32,
};

#define NOTABLE_DOUBT_NS (50 * NS_PER_MS)

void finds_note_sample(struct offcpu_state *state, const struct sample *stack,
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
    uint64_t hash = sample->site->stack_hash;
    union known_call known = {.word = map_get(&state->known_calls, sample->kernel_key)};
    struct wait_site *found = map_get_pointer(
        &state->reader.sites.by_sample_key, sample_key_of(thread, hash, sample->call.arguments[0]));

    own->wait.kernel_key = sample->kernel_key;
    known.word = known.word ? known.word : map_get(&state->reader.stable_stacks, hash);
    if (found)
        return wait_sites_stand_in(&state->reader.sites, found);
    if (!known.word)
        return wait_sites_add_unexplained_call(&state->reader.sites, &stack,
                                               sample->call.arguments[0]);
    stack.thread = thread;
    sample->call.number = known.number;
    return blocked_stack_explain(&state->reader, &stack,
                                 &(struct wait_facts){.tid = thread->tid,
                                                      .state = known.state,
                                                      .call = &sample->call,
                                                      .is_compat = sample->is_compat},
                                 sample->is_through_hook);
}

/* A new place may be the one that searches have failed to find. */
static void note_place(struct offcpu_state *state, struct offcpu_thread *own,
                       const struct blocked_call *registers, struct wait_site *site)
{
    if (own->has_failed_searches && call_places_is_new(&own->places, site)) {
        seen_waits_forget(&own->seen, wait_sites_add_unsampled(&state->reader.sites, WAIT_UNKNOWN));
        own->has_failed_searches = false;
    }
    call_places_add(&own->places, (struct call_place){registers->pc, registers->sp, site});
}

/* A preempted thread is searched only if it is likely to be in a call, since the frames of one that
 * has returned can stay intact. A thread that is just going to sleep can't be read either, so a
 * search doesn't settle a wait. */
static bool is_unread(const struct offcpu_state *state, const struct offcpu_thread *own)
{
    if (own->place == PLACE_PREEMPTED)
        return own->wait.is_handover && !own->wait.was_searched && !state->sees_kernel;
    return own->has_records && own->place == PLACE_BLOCKED &&
           (!own->wait.found_ns || own->wait.was_searched);
}

static void list_if_unread(struct offcpu_state *state, const struct thread *thread)
{
    struct offcpu_thread *own = offcpu_thread(thread);

    if (!is_unread(state, own))
        return;
    if (!own->is_listed)
        vec_push(&state->unread_tids, thread->tid);
    own->is_listed = true;
    state->switched_ns = own->wait.since_ns;
}

void finds_note_handover(struct offcpu_state *state, const struct thread *thread)
{
    offcpu_thread(thread)->wait.is_handover = true;
    list_if_unread(state, thread);
}

void finds_begin_wait(struct offcpu_state *state, struct thread *thread)
{
    struct offcpu_thread *own = offcpu_thread(thread);
    bool has_blocked = own->place == PLACE_BLOCKED;

    if (own->sample.site) {
        own->wait.site = has_blocked ? explain_sample(state, thread) : own->sample.site;
        own->wait.is_in_call = own->sample.is_in_call;
        if (has_blocked)
            note_place(state, own, &own->sample.call, own->wait.site);
    }
    list_if_unread(state, thread);
}

bool finds_has_run(struct offcpu_state *state, const struct thread *thread)
{
    const struct offcpu_thread *own = offcpu_thread(thread);

    state->look_ahead(state->context);
    return own->latest_switch_ns > MAX(own->wait.since_ns, own->records_ns);
}

static void note_find(struct present_wait *wait, uint64_t now_ns)
{
    struct wait_site *site = wait->site;

    wait->found_ns = MAX(now_ns, wait->since_ns);
    site->find_count += site->find_count < AGE_MEMORY;
    site->mean_age_ns +=
        ((double)(wait->found_ns - wait->since_ns) - site->mean_age_ns) / site->find_count;
}

static void learn_from_find(struct offcpu_state *state, const struct thread *thread)
{
    const struct offcpu_thread *own = offcpu_thread(thread);
    const struct blocked_reading *reading = &own->reading;
    struct wait_site *site = reading->site;

    if (!site->stack.frame_count || wait_site_lacks_callers(site))
        return;
    if (state->known_calls.count == MAX_KNOWN_CALLS)
        map_free(&state->known_calls);
    if (own->wait.kernel_key && reading->call.state != 'R' && !finds_has_run(state, thread))
        map_put(&state->known_calls, own->wait.kernel_key, reading->call.word);
    if (site->cause.medium == MEDIUM_DESCRIPTOR)
        wait_sites_set_sample_key(
            &state->reader.sites, site,
            sample_key_of(thread, site->stack_hash, reading->registers.arguments[0]));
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

static void search_places(struct offcpu_state *state, struct thread *thread, uint64_t now_ns)
{
    struct offcpu_thread *own = offcpu_thread(thread);
    struct present_wait *wait = &own->wait;
    bool has_blocked = own->place == PLACE_BLOCKED;
    struct call_search search = call_places_search(&own->places, &state->reader, thread);
    struct wait_site *site = search.site || has_blocked ? search.site : search.callers;

    wait->was_searched = !search.has_run;
    if (site && has_blocked) {
        if (site->cause.kind == WAIT_CPU)
            site = wait_sites_add_unexplained(&state->reader.sites, &site->stack);
        wait->site = wait->site ? wait->site : wait_sites_stand_in(&state->reader.sites, site);
        state->lacks_sites |= wait->site->cause.kind == WAIT_UNKNOWN;
        note_find(wait, now_ns);
    } else if (site) {
        wait->site = wait_sites_add_running(&state->reader.sites, &site->stack);
        wait->is_in_call = true;
    }
}

static void note_reading(struct offcpu_state *state, struct thread *thread, bool is_watched)
{
    struct offcpu_thread *own = offcpu_thread(thread);
    const struct blocked_reading *reading = &own->reading;

    if (finds_has_run(state, thread)) {
        vec_push(&own->early_finds, (struct early_find){reading->site, reading->began_ns,
                                                        reading->call_ns, is_watched});
    } else {
        own->wait.was_searched = false;
        own->wait.site = own->reading.site = choose_site(state, own->wait.site, reading->site);
        note_find(&own->wait, reading->began_ns);
    }
    note_place(state, own, &reading->registers, reading->site);
    learn_from_find(state, thread);
}

static void note_watched(struct offcpu_state *state, struct thread *thread)
{
    note_reading(state, thread, true);
}

/* A wait that is nearly all delay can escape the rounds for many seconds. */
static void seek_place(struct offcpu_state *state, struct thread *thread)
{
    struct offcpu_thread *own = offcpu_thread(thread);

    if (own->place != PLACE_BLOCKED || !own->wait.was_searched || own->wait.site)
        return;

    size_t place_count = own->places.count;

    readings_watch(state, thread, note_watched);
    own->wait.was_searched &= own->places.count == place_count;
}

static void read_wait(struct offcpu_state *state, struct thread *thread)
{
    struct offcpu_thread *own = offcpu_thread(thread);

    if (!is_unread(state, own))
        return;

    bool has_run = finds_has_run(state, thread);

    /* Very brief waits are over before their records have been read. */
    if (has_run && (own->place != PLACE_BLOCKED || own->shares.blocked_ns <= 0))
        return;
    if (own->place == PLACE_BLOCKED && ++own->state_change_count == WAITS_TO_KEEP_FILES) {
        target_keep_file(&state->reader.sampler->target, thread, TASK_CALL);
        target_keep_file(&state->reader.sampler->target, thread, TASK_STAT);
    }

    uint64_t now_ns = state->worked_ns = clock_now_ns();

    if (own->place == PLACE_BLOCKED && readings_take(state, thread)) {
        note_reading(state, thread, false);
    } else if (!own->wait.was_searched && !has_run) {
        search_places(state, thread, now_ns);
        seek_place(state, thread);
    }
}

void finds_end_wait(struct offcpu_state *state, struct offcpu_thread *own, uint64_t time_ns)
{
    size_t kept = 0;

    vec_for_each_value (struct early_find, find, &own->early_finds) {
        if (time_ns < find.to_ns) {
            own->early_finds.items[kept++] = find;
        } else if (own->wait.since_ns <= find.from_ns && !(find.is_watched && own->wait.site)) {
            own->wait.site = choose_site(state, own->wait.site, find.site);
            own->wait.was_watched = find.is_watched;
            if (!find.is_watched)
                note_find(&own->wait, find.from_ns);
        }
    }
    own->early_finds.count = kept;
}

/* A few turns of a loop show which wait follows which, even for those that rounds hardly find. */
static void settle_doubts(struct offcpu_state *state, struct thread *thread)
{
    struct offcpu_thread *own = offcpu_thread(thread);

    if (!own->has_records || own->places.count < 2 || own->seen.doubtful_ns < NOTABLE_DOUBT_NS)
        return;
    own->seen.doubtful_ns = 0;
    readings_watch(state, thread, note_watched);
}

void finds_read_waits(struct offcpu_state *state)
{
    const struct target *target = &state->reader.sampler->target;
    size_t kept = 0;

    vec_for_each_value (pid_t, tid, &state->unread_tids) {
        struct thread *thread = target_thread(target, tid);

        if (!thread)
            continue;
        read_wait(state, thread);
        settle_doubts(state, thread);

        struct offcpu_thread *own = offcpu_thread(thread);

        own->is_listed = is_unread(state, own);
        if (own->is_listed)
            state->unread_tids.items[kept++] = tid;
    }
    state->unread_tids.count = kept;
}
