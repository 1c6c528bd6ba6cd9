#include "collect/heap/heap_estimate.h"

#define MAX_STRETCH 2.0

/* Deals out a whole amount in proportion to weights, so that the parts add up to it. */
struct dealer {
    double all_weight;
    double dealt_weight;
    uint64_t amount;
    uint64_t dealt;
};

void heap_estimate_free(struct heap_estimate *estimate)
{
    vec_free(&estimate->samples);
}

uint32_t heap_estimate_add(struct heap_estimate *estimate, struct heap_sample sample)
{
    uint32_t count = (uint32_t)MAX(sample.weight + estimate->rounding + 0.5, 1);

    estimate->rounding += sample.weight - count;
    estimate->owed_count++;
    estimate->owed_bytes += sample.size_bytes;
    vec_push(&estimate->samples, sample);
    return count;
}

static void fix_amount(struct dealer *dealer, uint64_t *owed, double stretch)
{
    dealer->amount = MIN(*owed, (uint64_t)(dealer->all_weight * stretch));
    *owed -= dealer->amount;
}

static int64_t deal(struct dealer *dealer, double weight)
{
    uint64_t before = dealer->dealt;

    dealer->dealt_weight += weight;
    dealer->dealt =
        dealer->dealt_weight < dealer->all_weight
            ? (uint64_t)(dealer->dealt_weight / dealer->all_weight * (double)dealer->amount)
            : dealer->amount;
    return (int64_t)(dealer->dealt - before);
}

void heap_estimate_settle(struct heap_estimate *estimate, struct hook_ledger *ledger, bool has_lost)
{
    const struct heap_sample *samples = estimate->samples.items;
    struct dealer counts = {0};
    struct dealer bytes = {0};

    for (size_t i = 0; i < estimate->samples.count; i++) {
        counts.all_weight += samples[i].weight;
        bytes.all_weight += samples[i].weight * samples[i].size_bytes;
    }
    fix_amount(&counts, &estimate->owed_count, has_lost ? 1 : MAX_STRETCH);
    fix_amount(&bytes, &estimate->owed_bytes, has_lost ? 1 : MAX_STRETCH);
    for (size_t i = 0; i < estimate->samples.count; i++)
        hook_ledger_count(ledger, samples[i].site, samples[i].size_bytes,
                          deal(&counts, samples[i].weight),
                          deal(&bytes, samples[i].weight * samples[i].size_bytes));
    estimate->samples.count = 0;
}

void heap_estimate_write_off(struct heap_estimate *estimate, struct hook_ledger *ledger,
                             uint32_t site)
{
    hook_ledger_count_unsized(ledger, site, (int64_t)estimate->owed_count,
                              (int64_t)estimate->owed_bytes);
    estimate->owed_count = estimate->owed_bytes = 0;
}
