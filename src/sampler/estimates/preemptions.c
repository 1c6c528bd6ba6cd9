#include "sampler/estimates/preemptions.h"

#include "base/clock.h"

enum {
    LOGGED_COUNT = 128,
    MAX_CALLS = 32,
    KEPT_CPU_SAMPLES = 32,
    LENGTH_STEP = 4,
    MAX_LENGTH_FACTOR = 256,
};

#define LONG_NS NS_PER_MS /* briefer ones are left to the CPU samples of the whole tick */
#define FADING 0.8
#define LEAST_NS ((double)(50 * NS_PER_US))

struct preemption_log {
    struct preemption {
        uint64_t from_ns;
        uint64_t to_ns;
    } list[LOGGED_COUNT];
    size_t count; /* of all that were added */
};

struct cpu_sample_log {
    struct cpu_sample {
        struct wait_site *site;
        uint64_t run_ns;
    } list[KEPT_CPU_SAMPLES];
    size_t count; /* of all that were added */
};

static struct preempted_call *find_call(struct preemptions *preemptions,
                                        const struct wait_site *call)
{
    vec_for_each (struct preempted_call, known, &preemptions->calls)
        if (known->site == call)
            return known;
    return NULL;
}

static void add_to_call(struct preemptions *preemptions, struct wait_site *call, double time_ns)
{
    struct preempted_call *known = find_call(preemptions, call);

    if (known)
        known->time_ns += time_ns;
    else if (preemptions->calls.count < MAX_CALLS)
        vec_push(&preemptions->calls, (struct preempted_call){call, time_ns});
}

void preemptions_add(struct preemptions *preemptions, struct wait_site *call,
                     const struct timed_wait *wait)
{
    if (!preemptions->latest)
        preemptions->latest = memory_zeroed(1, sizeof *preemptions->latest);
    preemptions->latest->list[preemptions->latest->count++ % LOGGED_COUNT] =
        (struct preemption){wait->end_ns - wait->length_ns, wait->end_ns};
    preemptions->count++;
    preemptions->time_ns += (double)wait->length_ns;
    if (call)
        add_to_call(preemptions, call, (double)wait->length_ns);
}

uint64_t preemptions_overlap_ns(const struct preemptions *preemptions, uint64_t from_ns,
                                uint64_t to_ns)
{
    const struct preemption_log *log = preemptions->latest;
    uint64_t sum_ns = 0;

    for (size_t age = 0; log && age < MIN(log->count, LOGGED_COUNT); age++) {
        const struct preemption *one = &log->list[(log->count - 1 - age) % LOGGED_COUNT];

        if (one->to_ns <= from_ns)
            break;
        if (one->from_ns < to_ns)
            sum_ns += MIN(one->to_ns, to_ns) - MAX(one->from_ns, from_ns);
    }
    return sum_ns;
}

/* A site of an unknown kind stands for anywhere. */
void preemptions_note_sample(struct preemptions *preemptions, struct wait_sites *sites,
                             struct wait_site *call, const struct timed_wait *wait,
                             bool is_handover)
{
    /* Those before the first are of no known place, and would stand for later ones. */
    if (!preemptions->seen[false].count && !preemptions->seen[true].count) {
        preemptions->calls.count = 0;
        preemptions->count = preemptions->time_ns = 0;
    }

    /* A time slice can end in any call, even one that is never made again. */
    bool is_typical = call && (is_handover || find_call(preemptions, call));

    seen_waits_add(&preemptions->seen[is_handover],
                   is_typical ? call : wait_sites_add_unsampled(sites, WAIT_UNKNOWN), wait);
}

static struct wait_site *guess_at_length(struct seen_waits *seen, struct timed_wait wait,
                                         uint64_t length_ns)
{
    wait.length_ns = length_ns;
    return seen_waits_guess(seen, &wait);
}

/* On a crowded core, handovers in one call differ much in length, by who else gets a turn. */
bool preemptions_guess(struct preemptions *preemptions, const struct timed_wait *wait,
                       bool is_handover, struct wait_site **call)
{
    struct seen_waits *seen = &preemptions->seen[is_handover];
    struct wait_site *site = seen_waits_guess(seen, wait);

    for (uint64_t factor = LENGTH_STEP; !site && is_handover && factor <= MAX_LENGTH_FACTOR;
         factor *= LENGTH_STEP) {
        site = guess_at_length(seen, *wait, wait->length_ns / factor);
        site = site ? site : guess_at_length(seen, *wait, wait->length_ns * factor);
    }
    *call = site && site->cause.kind == WAIT_CPU ? site : NULL;
    return site != NULL;
}

void preemptions_note_cpu_sample(struct preemptions *preemptions, struct wait_sites *sites,
                                 const struct sample *sample, uint64_t run_ns)
{
    if (preemptions->time_ns < (double)LONG_NS) {
        free(preemptions->cpu_samples);
        preemptions->cpu_samples = NULL;
        return;
    }
    if (!preemptions->cpu_samples)
        preemptions->cpu_samples = memory_zeroed(1, sizeof *preemptions->cpu_samples);
    preemptions->cpu_samples->list[preemptions->cpu_samples->count++ % KEPT_CPU_SAMPLES] =
        (struct cpu_sample){wait_sites_add_running(sites, sample), run_ns};
}

struct wait_site *preemptions_locate(const struct preemptions *preemptions,
                                     const struct timed_wait *wait)
{
    const struct cpu_sample_log *log = wait->length_ns < LONG_NS ? NULL : preemptions->cpu_samples;
    struct wait_site *nearest = NULL;
    uint64_t least_ns = UINT64_MAX;

    for (size_t i = 0; log && i < MIN(log->count, KEPT_CPU_SAMPLES); i++) {
        uint64_t distance_ns =
            MAX(log->list[i].run_ns, wait->run_ns) - MIN(log->list[i].run_ns, wait->run_ns);

        if (distance_ns < least_ns) {
            nearest = log->list[i].site;
            least_ns = distance_ns;
        }
    }
    return nearest;
}

void preemptions_fade(struct preemptions *preemptions)
{
    size_t kept = 0;

    vec_for_each (const struct preempted_call, call, &preemptions->calls)
        if (call->time_ns > LEAST_NS)
            preemptions->calls.items[kept++] =
                (struct preempted_call){call->site, call->time_ns * FADING};
    preemptions->calls.count = kept;
    preemptions->count *= FADING;
    preemptions->time_ns *= FADING;
}

void preemptions_divide(const struct preemptions *preemptions, struct wait_shares *shares,
                        uint64_t count)
{
    double sum_ns = 0;

    vec_for_each (const struct preempted_call, call, &preemptions->calls)
        sum_ns += call->time_ns;

    double by_count = (double)count / MAX(preemptions->count, 1);
    double unseen_ns = (double)shares->preempted_ns;
    double factor =
        MIN(MAX(by_count, unseen_ns / MAX(preemptions->time_ns, 1)), unseen_ns / MAX(sum_ns, 1));

    vec_for_each (const struct preempted_call, call, &preemptions->calls) {
        int64_t time_ns = (int64_t)(call->time_ns * factor);

        if (time_ns <= 0)
            continue;
        wait_shares_of(shares, call->site)->time_ns += time_ns;
        shares->preempted_ns -= time_ns;
    }
}

void preemptions_mark(const struct preemptions *preemptions)
{
    vec_for_each (const struct preempted_call, call, &preemptions->calls)
        wait_sites_mark(call->site);
    for (size_t i = 0; preemptions->cpu_samples && i < KEPT_CPU_SAMPLES; i++)
        wait_sites_mark(preemptions->cpu_samples->list[i].site);
    seen_waits_mark(&preemptions->seen[false]);
    seen_waits_mark(&preemptions->seen[true]);
}

void preemptions_free(struct preemptions *preemptions)
{
    free(preemptions->latest);
    free(preemptions->cpu_samples);
    vec_free(&preemptions->calls);
    seen_waits_free(&preemptions->seen[false]);
    seen_waits_free(&preemptions->seen[true]);
    *preemptions = (struct preemptions){0};
}
