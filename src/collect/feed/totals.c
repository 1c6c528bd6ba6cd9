#include "collect/feed/totals.h"

#include "base/clock.h"

struct flush {
    struct totals *totals;
    struct persistent *persistent;
    struct tick_writer *ticks;
    uint64_t start_ns;
    uint64_t end_ns;
};

void totals_free(struct totals *totals)
{
    vec_free(&totals->sites);
    vec_free(&totals->site_places);
    vec_free(&totals->others);
    vec_free(&totals->cells);
    map_free(&totals->other_places);
}

static struct site_sums *sums_of(struct totals *totals, uint32_t site)
{
    if (site >= totals->site_places.count)
        vec_resize(&totals->site_places, (size_t)site + 1);
    if (!totals->site_places.items[site]) {
        vec_push(&totals->sites, (struct site_sums){.site = site});
        totals->site_places.items[site] = (uint32_t)totals->sites.count;
    }
    return &totals->sites.items[totals->site_places.items[site] - 1];
}

/* `code` tells apart the details of a metric, in fewer bits. */
static struct split_sum *other_sum_of(struct totals *totals, enum metric_id metric, uint32_t site,
                                      uint32_t code, uint64_t detail)
{
    uint64_t key = (uint64_t)code << 32 | (uint64_t)metric << CELL_SERIES_BITS | site;
    uint64_t place = map_get(&totals->other_places, key);

    if (!place) {
        vec_push(&totals->others, (struct other_sum){site, metric, detail, {0}});
        place = totals->others.count;
        map_put(&totals->other_places, key, place);
    }
    return &totals->others.items[place - 1].amount;
}

static struct split_sum *balance_of(struct totals *totals, enum metric_id metric, uint32_t site,
                                    uint32_t birth)
{
    uint64_t detail = birth == totals->birth ? 0 : 1 + birth * (TICK_NS / NS_PER_MS);

    return other_sum_of(totals, metric, site, birth, detail);
}

void totals_add(struct totals *totals, enum metric_id metric, uint32_t site, uint32_t detail,
                int64_t amount)
{
    if (amount)
        cells_add_to(&other_sum_of(totals, metric, site, detail, detail)->before, amount);
}

void totals_put(struct totals *totals, enum metric_id metric, uint32_t site, uint64_t detail,
                int64_t value)
{
    vec_push(&totals->cells, (struct site_cell){site, metric, detail, value});
}

static void flush_sizes(struct totals *totals, struct site_sums *sums)
{
    totals_add(totals, METRIC_ALLOC_SIZE, sums->site, sums->bucket, sums->bucket_count);
    sums->bucket_count = 0;
}

void totals_count_unsized(struct totals *totals, uint32_t site, int64_t count, int64_t bytes)
{
    struct site_sums *sums = sums_of(totals, site);

    cells_add_to(&sums->count, count);
    cells_add_to(&sums->bytes, bytes);
}

void totals_count(struct totals *totals, uint32_t site, uint64_t size_bytes, int64_t count,
                  int64_t bytes)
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

void totals_count_short_lived(struct totals *totals, uint32_t site, int64_t count)
{
    cells_add_to(&sums_of(totals, site)->short_lived, count);
}

/* A new highest point puts all that came so far before it, which each sum learns when next used. */
static void catch_up(const struct totals *totals, struct split_sum *sum)
{
    if (sum->peak_count != totals->peak_count)
        *sum = (struct split_sum){cells_add(sum->before, sum->after), 0, totals->peak_count};
}

void totals_change(struct totals *totals, enum metric_id metric, uint32_t site, uint32_t birth,
                   int64_t amount)
{
    cells_add_to(&balance_of(totals, metric, site, birth)->before, amount);
}

void totals_change_heap(struct totals *totals, uint32_t site, uint32_t birth, int64_t count,
                        int64_t bytes)
{
    struct split_sum *growth;

    if (birth == totals->birth) {
        struct site_sums *sums = sums_of(totals, site);

        cells_add_to(&sums->live_count, count);
        growth = &sums->growth;
    } else {
        totals_change(totals, METRIC_LIVE_COUNT, site, birth, count);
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

/* A balance can't do without a cell, so a tick that is too large continues in a new epoch. */
static void write_any(const struct flush *flush, struct site_cell cell)
{
    if (tick_writer_is_full(flush->ticks)) {
        tick_writer_close_tick(flush->ticks, flush->start_ns, flush->end_ns);
        tick_writer_keyframe(flush->ticks);
    }

    struct series_def series = persistent_export(flush->persistent, flush->ticks, cell.site);

    series.metric = cell.metric;
    tick_writer_add(flush->ticks, series, cell.detail, cell.value);
}

static void write_cell(const struct flush *flush, enum metric_id metric, uint32_t site,
                       uint64_t detail, int64_t value)
{
    if (value)
        write_any(flush, (struct site_cell){site, metric, detail, value});
}

static void write_split(const struct flush *flush, struct other_sum sum)
{
    catch_up(flush->totals, &sum.amount);
    write_cell(flush, sum.metric, sum.site, sum.detail, sum.amount.before);
    write_cell(flush, sum.metric, sum.site, sum.detail | DETAIL_AFTER_PEAK, sum.amount.after);
}

void totals_flush(struct totals *totals, struct persistent *persistent, struct tick_writer *ticks,
                  uint64_t start_ns, uint64_t end_ns)
{
    struct flush flush = {totals, persistent, ticks, start_ns, end_ns};

    for (size_t i = 0; i < totals->sites.count; i++) {
        const struct site_sums *sums = &totals->sites.items[i];

        write_cell(&flush, METRIC_ALLOC_COUNT, sums->site, 0, sums->count);
        write_cell(&flush, METRIC_ALLOC_BYTES, sums->site, 0, sums->bytes);
        write_cell(&flush, METRIC_ALLOC_SIZE, sums->site, sums->bucket, sums->bucket_count);
        write_cell(&flush, METRIC_SHORT_LIVED, sums->site, 0, sums->short_lived);
        write_cell(&flush, METRIC_LIVE_COUNT, sums->site, 0, sums->live_count);
        write_split(&flush, (struct other_sum){sums->site, METRIC_GROWTH_BYTES, 0, sums->growth});
        totals->site_places.items[sums->site] = 0;
    }
    for (size_t i = 0; i < totals->others.count; i++)
        write_split(&flush, totals->others.items[i]);
    for (size_t i = 0; i < totals->cells.count; i++)
        write_any(&flush, totals->cells.items[i]);
    totals->sites.count = totals->others.count = totals->cells.count = 0;
    map_free(&totals->other_places);
    totals->height = totals->highest = 0;
    totals->birth = (uint32_t)(end_ns / TICK_NS);
}
