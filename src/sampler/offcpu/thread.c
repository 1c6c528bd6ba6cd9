#include "sampler/offcpu/thread.h"

enum {
    CATCH_UP_FRACTION = 25, /* by that part of itself, a tick may make up for earlier ones */
};

#define MAX_LATE_NS ((int64_t)(20 * NS_PER_MS))

void offcpu_thread_count(struct offcpu_thread *own, uint64_t until_ns)
{
    int64_t time_ns = (int64_t)(until_ns - own->counted_until_ns);
    bool is_preempted = own->place == PLACE_PREEMPTED;

    if (time_ns <= 0 || (!is_preempted && own->place != PLACE_BLOCKED))
        return;
    own->counted_until_ns = until_ns;
    own->counted_ns += time_ns;
    if (is_preempted) {
        own->runnable_ns -= time_ns;
        own->preempted_ns += time_ns;
        own->measured_preempted_ns += (double)time_ns;
    }
    if (own->wait.site)
        wait_shares_of(&own->shares, own->wait.site)->time_ns += time_ns;
    else
        *(is_preempted ? &own->shares.preempted_ns : &own->shares.blocked_ns) += time_ns;
}

void offcpu_thread_remember(struct offcpu_thread *own, struct past_wait wait)
{
    if (!own->past)
        own->past = memory_zeroed(1, sizeof *own->past);
    past_waits_add(own->past, wait);
}

/* What is stolen from user code shows in its samples. So for an ordinary user, the rest was stolen
 * in the kernel, and only the holes in the samples tell where. */
static void place_stolen_time(struct offcpu_thread *own, struct wait_sites *sites)
{
    struct wait_shares *shares = &own->shares;
    int64_t stolen_ns = wait_shares_pay_claims(shares, CLAIM_LATE_SAMPLES,
                                               wait_shares_take_stolen(shares, own->room_ns));
    int64_t in_calls_ns = blocking_calls_take_unpaid(&own->blocking_calls, stolen_ns);

    stolen_ns = wait_shares_pay_claims(shares, CLAIM_QUICK_CALLS, stolen_ns - in_calls_ns);

    int64_t near_ns =
        (int64_t)((double)stolen_ns * blocking_calls_share_of_holes(&own->blocking_calls));

    wait_shares_add_delay(shares, in_calls_ns + near_ns);
    stolen_ns -= near_ns;
    if (stolen_ns && own->has_records && own->blocking_calls.cover == COVERS_USER)
        wait_shares_of(shares, wait_sites_add_unsampled(sites, WAIT_CPU))->time_ns += stolen_ns;
    else
        shares->preempted_ns += stolen_ns;
}

/* CPU time is sampled, so with exact waits a thread could come to more than it has lived. */
void offcpu_thread_settle(struct thread *thread, struct blocked_reader *reader, uint64_t end_ns)
{
    struct offcpu_thread *own = offcpu_thread(thread);
    int64_t length_ns = MAX((int64_t)(end_ns - own->settled_ns), 0);
    int64_t ahead_ns = MAX((int64_t)(own->polled_ns - end_ns), 0);

    own->settled_ns += (uint64_t)length_ns;
    own->room_ns += length_ns - own->cpu_ns;
    poll_bias_fade(&own->poll_bias, length_ns);
    if (!own->has_records && own->records_end_ns + (uint64_t)length_ns < own->settled_ns)
        wait_shares_drop_stolen(&own->shares, own->room_ns + ahead_ns + MAX_LATE_NS);
    place_stolen_time(own, &reader->sites);
    wait_shares_divide(&own->shares, &reader->sites);
    own->room_ns -= wait_shares_deliver(
        &own->shares, &reader->sampler->sink, thread,
        MIN(own->room_ns, length_ns + length_ns / CATCH_UP_FRACTION - own->cpu_ns),
        ahead_ns + MAX_LATE_NS);
    own->cpu_ns = 0;
}

void offcpu_thread_restart(struct offcpu_thread *own, uint64_t now_ns)
{
    wait_shares_free(&own->shares);
    own->wait = (struct present_wait){.site = own->wait.site, .since_ns = now_ns};
    own->polled_ns = own->counted_until_ns = own->settled_ns = now_ns;
    own->counted_ns = own->room_ns = own->cpu_ns = own->runnable_ns = own->advanced_ns = 0;
}

void offcpu_thread_mark(const struct offcpu_thread *own)
{
    wait_shares_mark(&own->shares);
    seen_waits_mark(&own->seen);
    call_places_mark(&own->places);
    preemptions_mark(&own->preemptions);
    wait_sites_mark(own->wait.site);
    wait_sites_mark(own->last_site);
    wait_sites_mark(own->wait.woken_futex);
    wait_sites_mark(own->wait.waker.site);
    wait_sites_mark(own->sample.site);
    vec_for_each (const struct early_find, find, &own->early_finds)
        wait_sites_mark(find->site);
    wait_sites_mark(own->reading.site);
    for (size_t i = 0; own->past && i < own->past->count; i++) {
        wait_sites_mark(own->past->list[i].site);
        wait_sites_mark(own->past->list[i].waker.site);
    }
}

void offcpu_thread_free(struct offcpu_thread *own)
{
    wait_shares_free(&own->shares);
    poll_bias_free(&own->poll_bias);
    seen_waits_free(&own->seen);
    free(own->past);
    vec_free(&own->places);
    vec_free(&own->early_finds);
    preemptions_free(&own->preemptions);
    blocking_calls_free(&own->blocking_calls);
    own->past = NULL;
}
