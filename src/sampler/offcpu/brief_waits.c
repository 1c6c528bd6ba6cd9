#include "sampler/offcpu/brief_waits.h"

enum {
    MOSTLY_BLOCKED_FACTOR = 2,
};

/* Dividing that much halves what polls have found. */
#define MEMORY_NS ((double)(100 * NS_PER_MS))
#define MAX_EARLY_CPU_NS ((int64_t)(100 * NS_PER_MS))

void brief_waits_take_exact(struct brief_waits *brief, struct offcpu_thread *own)
{
    struct wait_shares *shares = &own->shares;
    double weight_ns = wait_shares_weight_ns(shares);

    if (weight_ns <= 0) {
        brief->shares.blocked_ns += shares->blocked_ns;
        shares->blocked_ns = shares->brief_ns = 0;
    }
    if (!own->has_running_site) {
        brief->shares.preempted_ns += shares->preempted_ns;
        shares->preempted_ns = 0;
    }
    vec_for_each (const struct wait_share, share, &shares->list)
        if (share->site->cause.kind != WAIT_CPU && weight_ns > (double)shares->blocked_ns &&
            weight_ns > 0)
            wait_shares_of(&brief->shares, share->site)->weight_ns +=
                share->weight_ns * (1 - (double)shares->blocked_ns / weight_ns);
}

/* One that has hardly run since it first did is waiting for a CPU after a wake-up, often because of
 * the round itself. */
static bool has_just_woken(const struct offcpu_thread *own)
{
    return own->time.timeslices && (own->time.run_ns + own->time.wait_ns) * MOSTLY_BLOCKED_FACTOR <
                                       own->polled_ns - own->born_ns;
}

void brief_waits_take_polled(struct brief_waits *brief, const struct offcpu_thread *own,
                             uint64_t end_ns)
{
    bool is_blocked = own->place == PLACE_BLOCKED && own->wait.site;
    double weight_ns = (double)own->unseen_life_ns;

    *(is_blocked || has_just_woken(own) ? &brief->blocked_ns : &brief->ready_ns) += weight_ns;
    if (is_blocked)
        wait_shares_of(&brief->shares, own->wait.site)->weight_ns += weight_ns;
    if (end_ns)
        brief->life_ns += MAX((int64_t)(end_ns - own->polled_ns), 0);
    else if (is_blocked)
        brief->shares.blocked_ns += (int64_t)own->unseen_life_ns;
}

/* A thread that isn't blocked either runs, which CPU samples account for, or waits for a CPU. */
static void divide_lives(struct brief_waits *brief)
{
    double found_ns = brief->blocked_ns + brief->ready_ns;
    double fading = MEMORY_NS / (MEMORY_NS + (double)brief->life_ns);
    int64_t blocked_ns = found_ns > 0
                             ? MIN((int64_t)((double)brief->life_ns * brief->blocked_ns / found_ns),
                                   MAX(brief->life_ns - brief->cpu_ns, 0))
                             : 0;
    int64_t runnable_ns = brief->life_ns - blocked_ns - brief->cpu_ns;

    brief->shares.blocked_ns += blocked_ns;
    *(found_ns > 0 ? &brief->shares.preempted_ns : &brief->shares.blocked_ns) +=
        MAX(runnable_ns, 0);
    brief->cpu_ns = brief->life_ns ? MIN(MAX(-runnable_ns, 0), MAX_EARLY_CPU_NS) : 0;
    brief->life_ns = 0;
    brief->blocked_ns *= fading;
    brief->ready_ns *= fading;
}

void brief_waits_settle(struct brief_waits *brief, struct blocked_reader *reader)
{
    divide_lives(brief);
    wait_shares_divide(&brief->shares, &reader->sites);
    wait_shares_deliver(&brief->shares, &reader->sampler->sink, NULL, INT64_MAX / 2, 0);
}
