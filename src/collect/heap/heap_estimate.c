#include "collect/heap/heap_estimate.h"

#define MAX_STRETCH 2.0

/* Divides a whole amount in proportion to weights, so that the parts add up to it. */
struct apportionment {
    double all_weight;
    double given_weight;
    uint64_t amount;
    uint64_t given;
};

void heap_estimate_free(struct heap_estimate *estimate)
{
    vec_free(&estimate->samples);
}

uint32_t heap_estimate_add(struct heap_estimate *estimate, struct heap_sample sample)
{
    uint32_t count = (uint32_t)MAX(sample.weight + estimate->rounding + 0.5, 1);

    estimate->rounding += sample.weight - count;
    estimate->unassigned_count++;
    estimate->unassigned_bytes += sample.size_bytes;
    vec_push(&estimate->samples, sample);
    return count;
}

static void fix_amount(struct apportionment *shares, uint64_t *unassigned, double stretch)
{
    shares->amount = MIN(*unassigned, (uint64_t)(shares->all_weight * stretch));
    *unassigned -= shares->amount;
}

static int64_t apportion(struct apportionment *shares, double weight)
{
    uint64_t before = shares->given;

    shares->given_weight += weight;
    shares->given =
        shares->given_weight < shares->all_weight
            ? (uint64_t)(shares->given_weight / shares->all_weight * (double)shares->amount)
            : shares->amount;
    return (int64_t)(shares->given - before);
}

void heap_estimate_settle(struct heap_estimate *estimate, struct heap_totals *totals, bool has_lost)
{
    const struct heap_sample *samples = estimate->samples.items;
    struct apportionment counts = {0};
    struct apportionment bytes = {0};

    for (size_t i = 0; i < estimate->samples.count; i++) {
        counts.all_weight += samples[i].weight;
        bytes.all_weight += samples[i].weight * samples[i].size_bytes;
    }
    fix_amount(&counts, &estimate->unassigned_count, has_lost ? 1 : MAX_STRETCH);
    fix_amount(&bytes, &estimate->unassigned_bytes, has_lost ? 1 : MAX_STRETCH);
    for (size_t i = 0; i < estimate->samples.count; i++)
        heap_totals_count(totals, samples[i].site, samples[i].size_bytes,
                          apportion(&counts, samples[i].weight),
                          apportion(&bytes, samples[i].weight * samples[i].size_bytes));
    estimate->samples.count = 0;
}

void heap_estimate_assign_rest(struct heap_estimate *estimate, struct heap_totals *totals,
                               uint32_t site)
{
    heap_totals_count_unsized(totals, site, (int64_t)estimate->unassigned_count,
                              (int64_t)estimate->unassigned_bytes);
    estimate->unassigned_count = estimate->unassigned_bytes = 0;
}
