#include "collect/heap/heap_totals.h"

#include "base/clock.h"

void heap_totals_free(struct heap_totals *totals)
{
    vec_free(&totals->sites);
    vec_free(&totals->site_places);
    vec_free(&totals->balances);
    map_free(&totals->balance_places);
}

static __attribute__((noinline)) void add_site(struct heap_totals *totals, uint32_t site)
{
    if (site >= totals->site_places.count)
        vec_resize(&totals->site_places, (size_t)site + 1);
    vec_push(&totals->sites, (struct site_sums){.site = site});
    totals->site_places.items[site] = (uint32_t)totals->sites.count;
}

static inline struct site_sums *sums_of(struct heap_totals *totals, uint32_t site)
{
    if (site >= totals->site_places.count || !totals->site_places.items[site])
        add_site(totals, site);
    return &totals->sites.items[totals->site_places.items[site] - 1];
}

static struct split_sum *balance_of(struct heap_totals *totals, enum metric_id metric,
                                    uint32_t site, uint32_t birth)
{
    uint64_t key = totals_key(metric, site, birth);
    uint64_t place = map_get(&totals->balance_places, key);

    if (!place) {
        uint64_t detail = birth == totals->birth ? 0 : 1 + birth * (TICK_NS / NS_PER_MS);

        vec_push(&totals->balances, (struct balance){site, metric, detail, {0}});
        place = totals->balances.count;
        map_put(&totals->balance_places, key, place);
    }
    return &totals->balances.items[place - 1].amount;
}

static void flush_sizes(struct heap_totals *totals, struct site_sums *sums)
{
    totals_add(totals->out, METRIC_ALLOC_SIZE, sums->site, sums->bucket, sums->bucket_count);
    sums->bucket_count = 0;
}

void heap_totals_count_unsized(struct heap_totals *totals, uint32_t site, int64_t count,
                               int64_t bytes)
{
    struct site_sums *sums = sums_of(totals, site);

    cells_add_to(&sums->count, count);
    cells_add_to(&sums->bytes, bytes);
}

void heap_totals_count(struct heap_totals *totals, uint32_t site, uint64_t size_bytes,
                       int64_t count, int64_t bytes)
{
    struct site_sums *sums = sums_of(totals, site);
    uint32_t bucket = (uint32_t)cells_bucket_of(size_bytes);

    if (bucket != sums->bucket)
        flush_sizes(totals, sums);
    sums->bucket = bucket;
    cells_add_to(&sums->bucket_count, count);
    cells_add_to(&sums->count, count);
    cells_add_to(&sums->bytes, bytes);
}

void heap_totals_count_short_lived(struct heap_totals *totals, uint32_t site, int64_t count)
{
    cells_add_to(&sums_of(totals, site)->short_lived, count);
}

/* A new highest point puts all that came so far before it, which each sum learns when next used. */
static void catch_up(const struct heap_totals *totals, struct split_sum *sum)
{
    if (sum->peak_count != totals->peak_count)
        *sum = (struct split_sum){cells_add(sum->before, sum->after), 0, totals->peak_count};
}

void heap_totals_change(struct heap_totals *totals, enum metric_id metric, uint32_t site,
                        uint32_t birth, int64_t amount)
{
    cells_add_to(&balance_of(totals, metric, site, birth)->before, amount);
}

void heap_totals_change_blocks(struct heap_totals *totals, uint32_t site, uint32_t birth,
                               int64_t count, int64_t bytes)
{
    struct split_sum *growth;

    if (birth == totals->birth) {
        struct site_sums *sums = sums_of(totals, site);

        cells_add_to(&sums->live_count, count);
        growth = &sums->growth;
    } else {
        heap_totals_change(totals, METRIC_LIVE_COUNT, site, birth, count);
        growth = balance_of(totals, METRIC_GROWTH_BYTES, site, birth);
    }
    catch_up(totals, growth);
    cells_add_to(&growth->after, bytes);
    cells_add_to(&totals->height, bytes);
    if (totals->height > totals->highest) {
        totals->highest = totals->height;
        totals->peak_count++;
    }
}

static void write_cell(const struct heap_totals *totals, enum metric_id metric, uint32_t site,
                       uint64_t detail, int64_t value)
{
    if (value)
        totals_put(totals->out, metric, site, detail, value);
}

static void write_split(const struct heap_totals *totals, struct balance sum)
{
    catch_up(totals, &sum.amount);
    write_cell(totals, sum.metric, sum.site, sum.detail, sum.amount.before);
    write_cell(totals, sum.metric, sum.site, sum.detail | DETAIL_AFTER_PEAK, sum.amount.after);
}

void heap_totals_flush(struct heap_totals *totals, uint64_t end_ns)
{
    vec_for_each (const struct site_sums, sums, &totals->sites) {
        write_cell(totals, METRIC_ALLOC_COUNT, sums->site, 0, sums->count);
        write_cell(totals, METRIC_ALLOC_BYTES, sums->site, 0, sums->bytes);
        write_cell(totals, METRIC_ALLOC_SIZE, sums->site, sums->bucket, sums->bucket_count);
        write_cell(totals, METRIC_SHORT_LIVED, sums->site, 0, sums->short_lived);
        write_cell(totals, METRIC_LIVE_COUNT, sums->site, 0, sums->live_count);
        write_split(totals, (struct balance){sums->site, METRIC_GROWTH_BYTES, 0, sums->growth});
        totals->site_places.items[sums->site] = 0;
    }
    for (size_t i = 0; i < totals->balances.count; i++)
        write_split(totals, totals->balances.items[i]);
    totals->sites.count = totals->balances.count = 0;
    map_free(&totals->balance_places);
    totals->height = totals->highest = 0;
    totals->birth = (uint32_t)(end_ns / TICK_NS);
}
