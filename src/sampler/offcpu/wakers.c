#include "sampler/offcpu/wakers.h"

enum {
    FEW_TIMESLICES = 4, /* so the first wake-up after a poll is of the wait that was found */
};

#define SHARE_MEMORY 0.9

struct blamed_wait {
    struct wait_site *site;
    uint64_t from_ns;
    uint64_t to_ns;
    uint64_t unseen_ns;
    double factor;
};

static void blame_behind(const struct sample_sink *sink, struct thread *waker,
                         struct past_wait own_wait, const struct blamed_wait *wait)
{
    uint64_t from_ns = MAX(own_wait.from_ns, wait->from_ns);
    uint64_t to_ns = MIN(own_wait.to_ns, wait->to_ns);

    if (own_wait.site && own_wait.site->cause.kind != WAIT_CPU && from_ns <= to_ns)
        sink->blame(sink->context, waker, own_wait.site, wait->site, true,
                    (uint64_t)((double)(to_ns - from_ns + own_wait.unseen_ns) * wait->factor));
}

static void blame(struct offcpu_state *state, struct thread *waker, struct wait_site *site,
                  const struct blamed_wait *wait)
{
    const struct sample_sink *sink = &state->reader.sampler->sink;
    const struct offcpu_thread *own = offcpu_thread(waker);
    const struct present_wait *present = &own->wait;
    size_t count = own->past ? own->past->count : 0;

    sink->blame(sink->context, waker, site, wait->site, false,
                (uint64_t)((double)(wait->to_ns - wait->from_ns + wait->unseen_ns) * wait->factor));
    for (size_t i = count; i && i + PAST_WAITS > count; i--) {
        struct past_wait past = own->past->list[(i - 1) % PAST_WAITS];

        if (past.to_ns < wait->from_ns)
            break;
        blame_behind(sink, waker, past, wait);
    }
    if (!own->has_records && own->place == PLACE_BLOCKED)
        blame_behind(sink, waker,
                     (struct past_wait){present->site, present->since_ns, present->found_ns,
                                        2 * present->lead_ns},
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

static bool can_end(const struct wake_up *wake_up, const struct wait_site *site)
{
    enum wait_medium medium = site->cause.medium;

    return !wake_up->is_by_network || (site->cause.kind != WAIT_DISK &&
                                       (medium == MEDIUM_DESCRIPTOR || medium == MEDIUM_EVENTS));
}

/* The thread may have gone on to other waits since the poll. */
static bool may_end_found_wait(const struct offcpu_thread *own, const struct wake_up *wake_up)
{
    const struct wait_cause *cause = &own->wait.site->cause;
    const struct wait_site *likeliest = find_site(own, wake_up);

    if (cause->medium == MEDIUM_FUTEX)
        return cause->argument == wake_up->argument || !cause->pid;
    return cause->medium != MEDIUM_DEVICE &&
           (!likeliest || likeliest->cause.medium != MEDIUM_FUTEX);
}

void wakers_note(struct offcpu_state *state, const struct wake_up *wake_up)
{
    struct offcpu_thread *own = offcpu_thread(wake_up->woken);
    struct present_wait *wait = &own->wait;
    struct wait_site *site = wait->site ? wait->site : find_site(own, wake_up);

    if (own->place != PLACE_BLOCKED || !site || wake_up->time_ns < wait->since_ns ||
        !can_end(wake_up, site) ||
        (own->has_records ? wait->wake_count > 0 : !may_end_found_wait(own, wake_up)))
        return;
    wait->wake_count += wake_up->period;
    if (wait->waker_site)
        return;

    struct wait_site *stack = wait_sites_add_running(&state->reader.sites, &wake_up->stack);

    if (own->has_records) {
        blame(state, wake_up->stack.thread, stack,
              &(struct blamed_wait){site, wait->since_ns, wake_up->time_ns, 0, wake_up->period});
        return;
    }
    wait->waker_site = stack;
    wait->waker_tid = wake_up->stack.thread->tid;
    wait->waker_period = wake_up->period;
    offcpu_thread(wake_up->stack.thread)->woke_ns = wake_up->time_ns;
}

/* For how many waits like the one that was found the sampled wake-ups stand. Only a thread of the
 * target can end a futex wait, while other waits can end in many ways. */
static double find_factor(const struct present_wait *wait, uint64_t timeslices)
{
    double factor = (double)wait->wake_count / (double)MAX(timeslices, 1);

    if (!wait->waker_site || timeslices <= FEW_TIMESLICES)
        return wait->waker_period;
    return wait->site->cause.medium == MEDIUM_FUTEX ? MAX(factor, 1) : factor;
}

/* While wake-ups cost too much to see, waits are taken to end as the last ones that were seen. */
void wakers_end_polled_wait(struct offcpu_state *state, struct offcpu_thread *own,
                            uint64_t unseen_ns, uint64_t timeslices)
{
    struct present_wait *wait = &own->wait;
    struct known_waker *known = &wait->site->wakers[wait->found_ns > wait->since_ns];
    struct blamed_wait blamed = {wait->site, wait->since_ns, MAX(wait->found_ns, wait->since_ns),
                                 unseen_ns, find_factor(wait, timeslices)};

    if (state->sees_wakers || wait->waker_site)
        known->share = known->site
                           ? known->share * SHARE_MEMORY + blamed.factor * (1 - SHARE_MEMORY)
                           : MIN(blamed.factor, 1);
    else
        blamed.factor = MIN(known->share, 1);
    if (wait->waker_site)
        *known = (struct known_waker){wait->waker_site, wait->waker_tid, known->share};

    struct thread *waker = target_thread(&state->reader.sampler->target, known->tid);

    if (waker && known->site && blamed.factor > 0)
        blame(state, waker, known->site, &blamed);
    wait->waker_site = NULL;
    wait->waker_period = 0;
}

void wakers_forget(struct offcpu_state *state, const struct thread *thread)
{
    const struct target *target = &state->reader.sampler->target;

    if (offcpu_thread(thread)->woke_ns + OFFCPU_SILENCE_NS < state->round_ns)
        return;
    vec_for_each_value (const struct thread *, other, &target->threads) {
        struct offcpu_thread *own = offcpu_thread(other);

        if (own->wait.waker_site && own->wait.waker_tid == thread->tid)
            wakers_end_polled_wait(state, own, 2 * own->wait.lead_ns, 1);
    }
}
