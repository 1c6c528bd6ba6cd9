#include "sampler/offcpu/wakers.h"

#include "base/text.h"
#include "sampler/estimates/blame.h"
#include "sampler/estimates/sampled_wakers.h"

enum {
    FEW_TIMESLICES = 4, /* so the first wake-up after a poll is of the wait that was found */
};

#define NOTABLE_WAIT_NS (20 * NS_PER_MS)
#define LONG_WAIT_NS (10 * NS_PER_MS)
#define MAX_DELAY_SHARE 0.9
#define WATCHED_MEMORY_NS ((double)NS_PER_S)

/* A polled wait is long if two polls have found it. */
static struct known_waker *known_waker_of(const struct present_wait *wait)
{
    return &wait->site->wakers[wait->found_ns > wait->since_ns];
}

static void learn(struct known_waker *known, struct waker waker, double watched_ns,
                  double blamed_ns)
{
    double fading = WATCHED_MEMORY_NS / (WATCHED_MEMORY_NS + MIN(watched_ns, WATCHED_MEMORY_NS));

    known->watched_ns = known->watched_ns * fading + watched_ns;
    known->blamed_ns = known->blamed_ns * fading + blamed_ns;
    if (waker.site) {
        known->site = waker.site;
        known->tid = waker.tid;
    }
}

/* A sampled wake-up stands for several, but a site never gets more blame than it has waited. The
 * rest is left for its next waits. Returns the factor with which this one is blamed. */
static double pay(struct known_waker *known, double length_ns, double weight)
{
    double owed_ns = MAX(known->balance_ns, 0);

    known->balance_ns += length_ns * (weight - 1);
    return MAX(weight + (owed_ns - MAX(known->balance_ns, 0)) / MAX(length_ns, 1), 0);
}

static bool has_one_peer(const struct wait_site *site)
{
    const char *name = site->subject;

    return text_starts_with(name, "pipe:") ||
           (site->cause.kind == WAIT_IO &&
            ((text_starts_with(name, "tcp ") && strstr(name, " -> ")) ||
             (text_starts_with(name, "unix") && strcmp(name, "unix socket") != 0)));
}

bool wakers_are_certain(const struct wait_site *site)
{
    const struct wait_cause *cause = &site->cause;

    return !cause->has_timeout &&
           ((cause->medium == MEDIUM_FUTEX && cause->pid) || has_one_peer(site));
}

static bool mostly_outlasts_polls(const struct wait_site *site)
{
    return 2 * site->outlasting_count > site->polled_count;
}

/* While wake-ups cost too much to see, waits are taken to end as the last ones that were seen. */
static struct waker expect_waker(const struct wait_site *site, const struct known_waker *known)
{
    const struct known_waker *any =
        !known->site && mostly_outlasts_polls(site) ? &site->wakers[1] : known;

    if (wakers_are_certain(site))
        return (struct waker){any->site, any->tid, 1};
    return (struct waker){known->site, known->tid,
                          MIN(known->blamed_ns / MAX(known->watched_ns, 1), 1)};
}

/* A polled thread's present wait is not among the past ones yet. */
static bool find_own_wait(void *sampler, pid_t tid, size_t age, struct past_wait *found)
{
    const struct thread *thread = target_thread(&((struct sampler *)sampler)->target, tid);

    if (!thread)
        return false;

    const struct offcpu_thread *own = offcpu_thread(thread);
    const struct present_wait *present = &own->wait;
    size_t count = own->past ? own->past->count : 0;

    if (!own->has_records && own->place == PLACE_BLOCKED && present->site && !age--) {
        struct waker waker = known_waker_of(present)->site && !present->is_blamed
                                 ? expect_waker(present->site, known_waker_of(present))
                                 : present->waker;

        *found = (struct past_wait){
            present->site, present->since_ns, present->found_ns, 2 * present->lead_ns, waker, 0};
        return true;
    }
    if (age >= count)
        return false;
    *found = own->past->list[count - 1 - age];
    return true;
}

static void charge(void *context, const struct blame_share *share)
{
    const struct sampler *sampler = context;
    struct thread *thread = target_thread(&sampler->target, share->tid);

    if (thread)
        sampler->sink.blame(sampler->sink.context, thread, share->site, share->waited,
                            share->own_wait, share->time_ns);
}

static struct waker blame(struct offcpu_state *state, const struct past_wait *wait)
{
    return blame_divide(&(struct blame_threads){find_own_wait, charge, state->reader.sampler},
                        wait);
}

/* Of the sites at which the thread has lately waited, the likeliest for that wake-up. */
static struct wait_site *find_site(const struct offcpu_thread *own, const struct wake_up *wake_up)
{
    const struct wait_share *best = NULL;
    bool has_futex = false;

    vec_for_each (const struct wait_share, share, &own->shares.list) {
        const struct wait_cause *cause = &share->site->cause;
        bool is_futex = cause->medium == MEDIUM_FUTEX && cause->argument == wake_up->argument;
        bool is_channel = cause->kind != WAIT_DISK &&
                          (cause->medium == MEDIUM_DESCRIPTOR || cause->medium == MEDIUM_EVENTS);

        if ((is_futex || (is_channel && !has_futex)) &&
            (!best || is_futex != has_futex || share->weight_ns > best->weight_ns)) {
            best = share;
            has_futex = is_futex;
        }
    }
    return best ? best->site : NULL;
}

static bool is_ending(const struct offcpu_state *state, struct thread *thread)
{
    struct task_stat stat;

    return !target_check_thread(&state->reader.sampler->target, thread, &stat) || stat.is_exiting ||
           stat.is_killed;
}

/* The end of a process wakes all its threads, whatever they wait for. */
static bool is_killing(const struct offcpu_state *state, const struct wake_up *wake_up)
{
    return wake_up->woken->process == wake_up->stack.thread->process &&
           wake_up->time_ns > offcpu_thread(wake_up->woken)->wait.since_ns + NOTABLE_WAIT_NS &&
           is_ending(state, wake_up->stack.thread) && is_ending(state, wake_up->woken);
}

static bool is_read(const char *call)
{
    return call && (text_starts_with(call, "read") || text_starts_with(call, "recv"));
}

/* A read from a Unix socket wakes a peer that is itself waiting to read, for nothing. */
static bool is_spurious(const struct offcpu_state *state, const struct wake_up *wake_up,
                        const struct wait_cause *cause)
{
    return is_read(cause->call) && is_read(blocked_stack_call_at(&state->reader, &wake_up->stack));
}

static bool can_end(const struct offcpu_state *state, const struct wake_up *wake_up,
                    const struct wait_cause *cause)
{
    if (wake_up->is_by_network)
        return cause->kind != WAIT_DISK &&
               (cause->medium == MEDIUM_DESCRIPTOR || cause->medium == MEDIUM_EVENTS);
    if (cause->medium == MEDIUM_FUTEX)
        return cause->argument == wake_up->argument || cause->is_join ||
               (!cause->pid && wake_up->woken->process != wake_up->stack.thread->process);
    return cause->medium != MEDIUM_DEVICE && !is_spurious(state, wake_up, cause) &&
           !is_killing(state, wake_up);
}

/* The thread may have gone on to other waits since the poll. */
static bool may_end_found_wait(const struct offcpu_thread *own, const struct wake_up *wake_up)
{
    const struct wait_site *found = own->wait.site;
    const struct wait_site *likeliest = find_site(own, wake_up);

    return found && (found->cause.medium == MEDIUM_FUTEX || !likeliest ||
                     likeliest->cause.medium != MEDIUM_FUTEX);
}

struct ended_wait {
    const struct target *target;
    uint64_t since_ns;
};

static const struct wait_site *find_last_own_wait(const void *context, pid_t tid)
{
    const struct ended_wait *ended = context;
    const struct thread *thread = target_thread(ended->target, tid);
    const struct past_waits *past = thread ? offcpu_thread(thread)->past : NULL;
    const struct past_wait *last = past && past->count ? &past->list[past->count - 1] : NULL;

    return last && last->to_ns > ended->since_ns ? last->site : NULL;
}

static bool is_missable(const void *context, pid_t tid)
{
    const struct thread *thread = target_thread(((const struct ended_wait *)context)->target, tid);

    return thread && offcpu_thread(thread)->wake_up_period > 1;
}

static struct waker_clues gather_clues(const struct ended_wait *ended, uint64_t length_ns)
{
    return (struct waker_clues){length_ns, find_last_own_wait, is_missable, ended};
}

void wakers_note(struct offcpu_state *state, const struct wake_up *wake_up)
{
    struct offcpu_thread *own = offcpu_thread(wake_up->woken);
    struct present_wait *wait = &own->wait;
    struct wait_site *site = wait->site ? wait->site : find_site(own, wake_up);

    if (!wake_up->is_aimed)
        offcpu_thread(wake_up->stack.thread)->wake_up_period = wake_up->period;
    if (own->place != PLACE_BLOCKED || !site || wake_up->time_ns < wait->since_ns ||
        !can_end(state, wake_up, &site->cause) ||
        (own->has_records ? wait->wake_count > 0 : !may_end_found_wait(own, wake_up)))
        return;
    wait->wake_count += wake_up->period;
    if (wait->waker.site)
        return;
    wait->was_aimed_at = wake_up->is_aimed;
    wait->waker = (struct waker){wait_sites_add_running(&state->reader.sites, &wake_up->stack),
                                 wake_up->stack.thread->tid, wake_up->period};
    if (!own->has_records) {
        offcpu_thread(wake_up->stack.thread)->woke_ns = wake_up->time_ns;
        sampled_wakers_add_polled(site, wait->waker);
        return;
    }

    uint64_t length_ns = wake_up->time_ns - wait->since_ns;
    struct known_waker *known = &site->wakers[length_ns > LONG_WAIT_NS];
    double weight = wakers_are_certain(site) ? 1 : wake_up->period;
    struct ended_wait ended = {&state->reader.sampler->target, wait->since_ns};

    wait->woken_futex = site->cause.medium == MEDIUM_FUTEX ? site : NULL;
    wait->waker.weight = pay(known, (double)length_ns, weight);

    struct waker holder = blame(
        state, &(struct past_wait){site, wait->since_ns, wake_up->time_ns, 0, wait->waker, 0});

    learn(known, holder, 0, (double)length_ns * weight);
    sampled_wakers_add(site, holder.site ? holder : wait->waker, gather_clues(&ended, length_ns),
                       wake_up->period);
}

void wakers_end_timed_wait(struct offcpu_state *state, struct offcpu_thread *own, uint64_t time_ns)
{
    struct present_wait *wait = &own->wait;
    uint64_t length_ns = time_ns - wait->since_ns;
    struct known_waker *known = &wait->site->wakers[length_ns > LONG_WAIT_NS];
    struct ended_wait ended = {&state->reader.sampler->target, wait->since_ns};

    if (wait->waker.site) {
        learn(known, (struct waker){0}, (double)length_ns, 0);
        return;
    }
    if (!state->sees_wakers) {
        struct waker expected = expect_waker(wait->site, known);

        wait->waker = sampled_wakers_guess(wait->site, gather_clues(&ended, length_ns));
        wait->waker = wait->waker.site ? wait->waker : expected;
        wait->waker.weight = expected.site ? expected.weight : 0;
    } else {
        wait->waker = sampled_wakers_take_missed(wait->site, gather_clues(&ended, length_ns));
        learn(known, (struct waker){0}, (double)length_ns, 0);
        if (!wakers_are_certain(wait->site))
            wait->waker.weight = pay(known, (double)length_ns, 0);
    }
    /* The delay after a wake-up is not the waker's doing. */
    wait->waker.weight *= 1 - MIN(own->mean_delay_ns / (double)MAX(length_ns, 1), MAX_DELAY_SHARE);
    blame(state, &(struct past_wait){wait->site, wait->since_ns, time_ns, 0, wait->waker, 0});
}

/* For how many waits like the one that was found the sampled wake-ups stand. */
static double find_factor(const struct present_wait *wait, uint64_t timeslices)
{
    if (timeslices <= FEW_TIMESLICES)
        return wait->waker.weight;
    return wakers_are_certain(wait->site) ? 1 : (double)wait->wake_count / (double)timeslices;
}

/* A thread that has had many waits since a long one was found was most likely sampled at a brief
 * one, unless no wake-up was left out. */
static bool is_of_later_wait(const struct offcpu_state *state, const struct present_wait *wait,
                             uint64_t timeslices)
{
    return timeslices > FEW_TIMESLICES &&
           (wait->waker.weight > 1 || state->wakers_since_ns > wait->found_ns) &&
           !wait->was_aimed_at && wakers_are_certain(wait->site) &&
           (wait->found_ns > wait->since_ns || mostly_outlasts_polls(wait->site));
}

static void match_waker(struct offcpu_state *state, struct present_wait *wait, uint64_t to_ns)
{
    struct past_wait own;

    for (size_t age = 0; find_own_wait(state->reader.sampler, wait->waker.tid, age, &own) &&
                         own.to_ns >= wait->since_ns;
         age++) {
        if (own.from_ns <= to_ns) {
            wait->waker.site = sampled_wakers_match(wait->site, wait->waker, own.site);
            return;
        }
    }
}

void wakers_end_polled_wait(struct offcpu_state *state, struct offcpu_thread *own,
                            uint64_t unseen_ns, uint64_t timeslices)
{
    struct present_wait *wait = &own->wait;
    struct known_waker *known = known_waker_of(wait);
    uint64_t to_ns = MAX(wait->found_ns, wait->since_ns);
    double length_ns = (double)(to_ns - wait->since_ns + unseen_ns);

    if (wait->is_blamed)
        return;

    bool was_watched = state->sees_wakers || wait->waker.site;
    double factor = find_factor(wait, timeslices);

    if (!wait->waker.site || is_of_later_wait(state, wait, timeslices))
        wait->waker = expect_waker(wait->site, known);
    if (wait->waker.site && timeslices > FEW_TIMESLICES && !wait->was_aimed_at)
        match_waker(state, wait, to_ns);
    if (was_watched)
        wait->waker.weight = pay(known, length_ns, factor);
    wait->is_blamed = true;

    struct waker holder = blame(
        state, &(struct past_wait){wait->site, wait->since_ns, to_ns, unseen_ns, wait->waker, 0});

    if (was_watched)
        learn(known, holder, length_ns, length_ns * factor);
}

void wakers_forget(struct offcpu_state *state, const struct thread *thread)
{
    const struct target *target = &state->reader.sampler->target;

    if (offcpu_thread(thread)->woke_ns + OFFCPU_SILENCE_NS < state->round_ns)
        return;
    vec_for_each_value (const struct thread *, other, &target->threads) {
        struct offcpu_thread *own = offcpu_thread(other);

        if (!own->has_records && own->wait.waker.site && own->wait.waker.tid == thread->tid)
            wakers_end_polled_wait(state, own, 2 * own->wait.lead_ns, 1);
    }
}
