#include "sampler/estimates/poll_bias.h"

#include "base/clock.h"

enum {
    MAX_STACKS = 16,
    FEW_WAITS = 8,
    RARE_FACTOR = 16,
    CATCH_UP_FINDS = 6,
};

#define MAX_FACTOR 16.0
#define LEAST_FACTOR (1 / MAX_FACTOR)
#define LIKE_LENGTH_FACTOR 4
#define MINOR_SHARE 0.02 /* of what polls find, as is the next */
#define MAJOR_SHARE 0.1
#define MEMORY_NS ((double)(3 * NS_PER_S))
#define FORGOTTEN_NS ((double)(10 * NS_PER_US))
#define FOUND_TWICE_NS (10 * NS_PER_MS)
#define LONG_NS ((double)(8 * NS_PER_MS))
#define BRIEF_NS ((double)NS_PER_MS)

static bool has_long_waits(const struct wait_site *site)
{
    return site->mean_length_ns > 0 ? site->mean_length_ns > LONG_NS
                                    : site->outlasting_count * RARE_FACTOR > site->polled_count;
}

/* One stack can have a site of long waits and one of brief ones, on different descriptors. */
static struct polled_stack *entry_of(struct poll_bias *bias, const struct wait_site *site)
{
    uint64_t hash = site && site->stack.frame_count ? site->stack_hash : 0;
    struct polled_stack fresh = {.hash = hash, .is_long = hash && has_long_waits(site)};
    struct polled_stack *lightest = bias->stacks.items;

    vec_for_each (struct polled_stack, entry, &bias->stacks) {
        if (entry->hash == hash && entry->is_long == fresh.is_long)
            return entry;
        if (entry->measured_ns + entry->found_ns < lightest->measured_ns + lightest->found_ns)
            lightest = entry;
    }
    if (bias->stacks.count < MAX_STACKS) {
        vec_push(&bias->stacks, fresh);
        return &vec_last(&bias->stacks);
    }
    *lightest = fresh;
    return lightest;
}

void poll_bias_note_timed(struct poll_bias *bias, struct wait_site *site, uint64_t length_ns)
{
    if (site)
        site->mean_length_ns +=
            ((double)length_ns - site->mean_length_ns) / (site->mean_length_ns > 0 ? FEW_WAITS : 1);

    struct polled_stack *entry = entry_of(bias, site);

    entry->measured_ns += (double)MIN(length_ns, FOUND_TWICE_NS);
    entry->measured_count++;
}

void poll_bias_note_end(struct wait_site *site, bool was_found_twice)
{
    site->polled_count++;
    site->outlasting_count += was_found_twice;
}

void poll_bias_note_polled(struct poll_bias *bias, int64_t blocked_ns, uint64_t wait_count)
{
    bias->blocked_ns += (double)blocked_ns;
    bias->wait_count += (double)wait_count;
}

/* 0 if none of its waits was measured. */
static double mean_length_ns(const struct polled_stack *entry)
{
    return entry->measured_count > 0 ? entry->measured_ns / entry->measured_count : 0;
}

/* Windows have too few of its waits, or polls find each one. */
static bool is_better_polled(const struct polled_stack *entry)
{
    return entry->is_long ||
           (mean_length_ns(entry) > BRIEF_NS && entry->measured_count < FEW_WAITS);
}

/* The one that can stand for the waits that had no stack in the windows, or NULL. */
static const struct polled_stack *find_briefest(const struct poll_bias *bias, double limit_ns,
                                                double found_ns)
{
    const struct polled_stack *briefest = NULL;

    vec_for_each (const struct polled_stack, entry, &bias->stacks) {
        if (entry->hash && !entry->is_long && entry->found_ns > MAJOR_SHARE * found_ns &&
            mean_length_ns(entry) < limit_ns) {
            briefest = entry;
            limit_ns = mean_length_ns(entry);
        }
    }
    return briefest;
}

/* The stacks of brief waits share what the others leave: as they did in the windows, or else as
 * polls find them. Windows can miss a minor stack, so that never gets less than it was found. */
static struct poll_weight correct(const struct poll_bias *bias, const struct polled_stack *own,
                                  double part_ns, double found_ns)
{
    struct polled_stack unseen = {0};
    struct polled_stack brief = {0}; /* the sum of those */
    double left_ns = bias->blocked_ns;

    vec_for_each (const struct polled_stack, entry, &bias->stacks) {
        if (!entry->hash) {
            unseen = *entry;
        } else if (is_better_polled(entry)) {
            left_ns -= entry->found_ns;
        } else if (entry->found_ns > 0) {
            brief.measured_ns += entry->measured_ns;
            brief.found_ns += entry->found_ns;
        }
    }

    const struct polled_stack *briefest =
        find_briefest(bias, LIKE_LENGTH_FACTOR * mean_length_ns(&unseen), found_ns);
    double measured_ns = brief.measured_ns + unseen.measured_ns;
    double own_ns = own->measured_ns + (own == briefest ? unseen.measured_ns : 0);
    double each = left_ns / MAX(measured_ns, 1);
    struct poll_weight weight = {
        .time_ns = part_ns,
        .is_own_time = own->hash && is_better_polled(own),
        .unseen_ns = briefest ? 0 : MAX(each * unseen.measured_ns, 0) * part_ns / found_ns};

    if (!own->hash || weight.is_own_time)
        return weight;

    double due_ns = measured_ns > 0 ? each * own_ns : left_ns * own->found_ns / brief.found_ns;
    /* How often a stack is found changes whenever dprof moves to another CPU. */
    double behind_ns = measured_ns > 0 ? due_ns - own->given_ns : 0;
    double factor = due_ns / own->found_ns + behind_ns / CATCH_UP_FINDS / part_ns;
    bool may_lose = own_ns > 0 && own->found_ns > MAJOR_SHARE * found_ns;

    weight.time_ns *= MAX(MIN(factor, MAX_FACTOR), may_lose ? LEAST_FACTOR : 1);
    return weight;
}

struct poll_weight poll_bias_weigh(struct poll_bias *bias, const struct wait_site *site,
                                   uint64_t part_ns)
{
    if (!part_ns)
        return (struct poll_weight){0};

    struct polled_stack *own = entry_of(bias, site);
    double mean_ns = bias->blocked_ns / MAX(bias->wait_count, 1);
    double found_ns = 0;

    own->found_ns += (double)part_ns;
    vec_for_each (const struct polled_stack, entry, &bias->stacks)
        found_ns += entry->found_ns;

    struct poll_weight weight = mean_ns < BRIEF_NS
                                    ? correct(bias, own, (double)part_ns, found_ns)
                                    : (struct poll_weight){.time_ns = (double)part_ns};
    double length_ns = own->measured_count > 0 ? mean_length_ns(own)
                       : own->is_long          ? LONG_NS
                                               : mean_ns;

    own->given_ns += weight.time_ns;
    weight.wait_count = weight.time_ns / MAX(length_ns, FORGOTTEN_NS);
    weight.is_mixed = mean_ns < BRIEF_NS &&
                      (MIN(own->found_ns, found_ns - own->found_ns) > MINOR_SHARE * found_ns ||
                       weight.unseen_ns > MINOR_SHARE * weight.time_ns);
    return weight;
}

void poll_bias_fade(struct poll_bias *bias, int64_t elapsed_ns)
{
    double fading = MEMORY_NS / (MEMORY_NS + (double)elapsed_ns);
    size_t kept_count = 0;

    bias->blocked_ns *= fading;
    bias->wait_count *= fading;
    vec_for_each (struct polled_stack, entry, &bias->stacks) {
        entry->measured_ns *= fading;
        entry->measured_count *= fading;
        entry->found_ns *= fading;
        entry->given_ns *= fading;
        if (entry->measured_ns + entry->found_ns > FORGOTTEN_NS)
            bias->stacks.items[kept_count++] = *entry;
    }
    bias->stacks.count = kept_count;
}

void poll_bias_free(struct poll_bias *bias)
{
    vec_free(&bias->stacks);
}
