#include "sampler/estimates/wait_shares.h"

#include "base/clock.h"

#define STEP_NS ((int64_t)(100 * NS_PER_US)) /* round amounts compress better */
#define PREEMPTED_STEP_NS ((int64_t)NS_PER_MS)
#define MEMORY_NS ((double)(30 * NS_PER_MS)) /* dividing that much halves the weights */
#define LONG_MEMORY_NS ((double)(250 * NS_PER_MS))
#define MAX_DEBT_NS ((int64_t)(100 * NS_PER_MS))
#define MAX_LATE_DELAY_NS ((int64_t)(20 * NS_PER_MS))
#define LEAST_WEIGHT_SHARE 0.002
#define NOTABLE_NS ((int64_t)(5 * NS_PER_MS))
#define SCANT_FACTOR 10
#define SLOW_FADING 0.9 /* in each tick */
#define MAX_TRIM_NS ((double)(100 * NS_PER_US))
#define CPU_LAG_NS ((int64_t)(30 * NS_PER_MS)) /* so much CPU time can come late */

struct wait_share *wait_shares_of(struct wait_shares *shares, struct wait_site *site)
{
    for (size_t i = shares->list.count; i--;)
        if (shares->list.items[i].site == site)
            return &shares->list.items[i];
    vec_push(&shares->list, (struct wait_share){.site = site});
    return &vec_last(&shares->list);
}

void wait_shares_weigh(struct wait_shares *shares, struct wait_site *site, double weight_ns,
                       double wake_count)
{
    struct wait_share *share = wait_shares_of(shares, site);

    share->weight_ns += weight_ns;
    share->wake_count += wake_count;
}

static bool is_preempted(const struct wait_share *share)
{
    return share->site->cause.kind == WAIT_CPU;
}

static double sum_weights_ns(const struct wait_shares *shares, bool of_preempted)
{
    double sum_ns = 0;

    vec_for_each (const struct wait_share, share, &shares->list)
        sum_ns += is_preempted(share) == of_preempted ? share->weight_ns : 0;
    return sum_ns;
}

double wait_shares_weight_ns(const struct wait_shares *shares)
{
    return sum_weights_ns(shares, false);
}

void wait_shares_assign(struct wait_shares *shares, struct wait_site *site, int64_t time_ns)
{
    wait_shares_of(shares, site)->time_ns += time_ns;
    shares->blocked_ns -= time_ns;
}

void wait_shares_claim_brief(struct wait_shares *shares, struct wait_site *site)
{
    if (shares->brief_ns)
        wait_shares_assign(shares, site, shares->brief_ns);
    shares->brief_ns = 0;
}

void wait_shares_lighten(struct wait_shares *shares)
{
    double factor = MEMORY_NS / MAX(sum_weights_ns(shares, false), MEMORY_NS);

    vec_for_each (struct wait_share, share, &shares->list)
        share->weight_ns *= is_preempted(share) ? 1 : factor;
}

bool wait_shares_lack_sites(const struct wait_shares *shares)
{
    double weight_ns = 0;

    if (shares->blocked_ns <= NOTABLE_NS)
        return false;
    if (shares->brief_ns > NOTABLE_NS)
        return true;
    vec_for_each (const struct wait_share, share, &shares->list)
        if (!is_preempted(share) && !wait_site_lacks_callers(share->site))
            weight_ns += share->weight_ns;
    return weight_ns * SCANT_FACTOR < (double)shares->blocked_ns;
}

static void divide_blocked(struct wait_shares *shares, struct wait_sites *sites)
{
    double sum_ns = sum_weights_ns(shares, false);
    double unseen_ns = (double)shares->blocked_ns;
    double memory_ns = shares->has_uneven_weights ? LONG_MEMORY_NS : MEMORY_NS;
    double fading = memory_ns / (memory_ns + unseen_ns);
    /* Weights that fade together keep their proportions, so they need never reach 0. */
    double floor = MIN(1, (double)STEP_NS / MAX(sum_ns, 1));

    if (sum_ns <= 0)
        wait_shares_of(shares, wait_sites_add_unsampled(sites, WAIT_UNKNOWN))->time_ns +=
            shares->blocked_ns;
    vec_for_each (struct wait_share, share, &shares->list) {
        if (is_preempted(share) || sum_ns <= 0)
            continue;
        share->time_ns += (int64_t)(unseen_ns * share->weight_ns / sum_ns);
        share->weight_ns *= share->weight_ns < LEAST_WEIGHT_SHARE * sum_ns ? 0 : MAX(fading, floor);
    }
    shares->blocked_ns = 0;
}

/* A thread can run at very many stacks, so each gets whole steps or nothing. Only the site that was
 * sampled last keeps a weight, for a tick without samples. */
static void divide_preempted(struct wait_shares *shares, struct wait_sites *sites)
{
    double sum_ns = sum_weights_ns(shares, true);
    int64_t unseen_ns = MAX(shares->preempted_ns, 0) / PREEMPTED_STEP_NS * PREEMPTED_STEP_NS;
    struct wait_share *last = NULL;
    double due_ns = (double)PREEMPTED_STEP_NS / 2;

    if (sum_ns <= 0 && unseen_ns)
        wait_shares_of(shares, wait_sites_add_unsampled(sites, WAIT_CPU))->time_ns += unseen_ns;
    vec_for_each (struct wait_share, share, &shares->list) {
        if (!is_preempted(share) || share->weight_ns <= 0)
            continue;
        due_ns += (double)unseen_ns * share->weight_ns / sum_ns;

        int64_t taken_ns = (int64_t)due_ns / PREEMPTED_STEP_NS * PREEMPTED_STEP_NS;

        due_ns -= (double)taken_ns;
        share->time_ns += taken_ns;
        share->weight_ns = 0;
        last = share;
    }
    if (last)
        last->weight_ns = 1;
    shares->preempted_ns -= unseen_ns;
}

static int64_t spare_ns(const struct wait_shares *shares, int64_t room_ns)
{
    vec_for_each (const struct wait_share, share, &shares->list)
        room_ns -= share->time_ns;
    return room_ns - shares->blocked_ns - shares->preempted_ns;
}

void wait_shares_drop_stolen(struct wait_shares *shares, int64_t room_ns)
{
    shares->blocked_ns -= MAX(MIN(-spare_ns(shares, room_ns), shares->blocked_ns), 0);
}

int64_t wait_shares_take_stolen(struct wait_shares *shares, int64_t room_ns)
{
    int64_t taken_ns = MAX(MIN(shares->stolen_ns, spare_ns(shares, room_ns)) - CPU_LAG_NS, 0);

    shares->stolen_ns = MAX(MIN(shares->stolen_ns - taken_ns, 2 * CPU_LAG_NS), -CPU_LAG_NS);
    return taken_ns;
}

int64_t wait_shares_pay_claims(struct wait_shares *shares, enum stolen_claim kind, int64_t time_ns)
{
    double claimed_ns = 0;

    vec_for_each (const struct wait_share, share, &shares->list)
        claimed_ns += share->claims_ns[kind];

    double paid = MIN((double)time_ns / MAX(claimed_ns, 1), 1);

    vec_for_each (struct wait_share, share, &shares->list) {
        int64_t paid_ns = (int64_t)(share->claims_ns[kind] * paid);

        share->time_ns += paid_ns;
        time_ns -= paid_ns;
        share->claims_ns[kind] *= (1 - paid) * SLOW_FADING;
    }
    return time_ns;
}

void wait_shares_add_delay(struct wait_shares *shares, int64_t time_ns)
{
    double holes_ns = 0;

    shares->blocked_ns += time_ns;
    shares->delay_ns += time_ns;
    vec_for_each (const struct wait_share, share, &shares->list)
        holes_ns += MAX(share->holes_ns, 0);
    vec_for_each (struct wait_share, share, &shares->list) {
        int64_t part_ns = (int64_t)((double)time_ns * MAX(share->holes_ns, 0) / MAX(holes_ns, 1));

        share->time_ns += part_ns;
        shares->blocked_ns -= part_ns;
    }
}

void wait_shares_divide(struct wait_shares *shares, struct wait_sites *sites)
{
    vec_for_each (struct wait_share, share, &shares->list)
        if (share->site->explanation)
            share->site = wait_sites_stand_in(sites, share->site);
    if (shares->brief_ns)
        wait_shares_claim_brief(shares, wait_sites_add_unsampled(sites, WAIT_UNKNOWN));
    if (shares->blocked_ns > 0)
        divide_blocked(shares, sites);
    divide_preempted(shares, sites);
    shares->blocked_ns = MAX(shares->blocked_ns, -MAX_DEBT_NS);
    shares->preempted_ns = MAX(shares->preempted_ns, -MAX_DEBT_NS);
}

/* What one amount loses by rounding goes to the next. */
static int64_t round_amount(struct wait_shares *shares, int64_t time_ns)
{
    int64_t rounded_ns = (time_ns + shares->rounding_ns) / STEP_NS * STEP_NS;

    shares->rounding_ns += time_ns - rounded_ns;
    return rounded_ns;
}

static void deliver_share(struct wait_shares *shares, const struct sample_sink *sink,
                          struct thread *thread, struct wait_site *site, int64_t time_ns,
                          int64_t delay_ns)
{
    delay_ns = MIN(delay_ns, time_ns) / PREEMPTED_STEP_NS * PREEMPTED_STEP_NS;
    shares->delay_ns -= delay_ns;
    if (delay_ns)
        sink->wait(sink->context, thread, site, true, (uint64_t)delay_ns);
    if (time_ns > delay_ns)
        sink->wait(sink->context, thread, site, false, (uint64_t)(time_ns - delay_ns));
}

/* A part of each switch is both CPU time and waiting, so what doesn't fit is taken off by wake-ups.
 * Returns how much that was. */
static int64_t trim(struct wait_shares *shares, int64_t excess_ns, double wake_count)
{
    double each_ns = wake_count > 0 ? MIN((double)excess_ns / wake_count, MAX_TRIM_NS) : 0;
    int64_t trimmed_ns = 0;

    vec_for_each (struct wait_share, share, &shares->list) {
        int64_t part_ns = MAX(MIN((int64_t)(each_ns * share->wake_count), share->time_ns), 0);

        share->time_ns -= part_ns;
        trimmed_ns += part_ns;
    }
    return trimmed_ns;
}

/* Each wake-up is taken to have had the same delay. */
int64_t wait_shares_deliver(struct wait_shares *shares, const struct sample_sink *sink,
                            struct thread *thread, int64_t room_ns, int64_t kept_ns)
{
    int64_t all_ns = 0;
    int64_t delivered_ns = 0;
    double wake_count = 0;
    size_t kept_count = 0;

    vec_for_each (const struct wait_share, share, &shares->list) {
        all_ns += share->time_ns;
        wake_count += share->time_ns ? share->wake_count : 0;
    }

    int64_t taken_ns = MAX(MIN(all_ns, room_ns - shares->rounding_ns), 0);

    all_ns -= trim(shares, all_ns - taken_ns - kept_ns, wake_count);

    double taken = (double)taken_ns / (double)MAX(all_ns, 1);
    double kept = (double)MIN(all_ns - taken_ns, kept_ns) / (double)MAX(all_ns, 1);
    double delay_ns = wake_count > 0 ? (double)MAX(shares->delay_ns, 0) / wake_count : 0;

    vec_for_each (struct wait_share, share, &shares->list) {
        int64_t time_ns =
            share->time_ns ? round_amount(shares, (int64_t)((double)share->time_ns * taken)) : 0;

        deliver_share(shares, sink, thread, share->site, time_ns,
                      (int64_t)(delay_ns * share->wake_count));
        delivered_ns += time_ns;
        share->time_ns = (int64_t)((double)share->time_ns * kept);
        share->wake_count /= 2;
        share->holes_ns *= SLOW_FADING;
        if (time_ns || share->time_ns || share->weight_ns > 0 ||
            share->claims_ns[CLAIM_LATE_SAMPLES] + share->claims_ns[CLAIM_QUICK_CALLS] >
                (double)STEP_NS)
            shares->list.items[kept_count++] = *share;
    }
    shares->list.count = kept_count;
    shares->delay_ns = MAX(MIN(shares->delay_ns, MAX_LATE_DELAY_NS + kept_ns), -MAX_DEBT_NS);
    return delivered_ns;
}

void wait_shares_mark(const struct wait_shares *shares)
{
    vec_for_each (const struct wait_share, share, &shares->list)
        wait_sites_mark(share->site);
}

void wait_shares_free(struct wait_shares *shares)
{
    vec_free(&shares->list);
    *shares = (struct wait_shares){0};
}
