#include "collect/feed/hook_ledger.h"

#include "base/clock.h"

struct flush {
    struct hook_ledger *ledger;
    struct lasting *lasting;
    struct tick_writer *ticks;
    uint64_t start_ns;
    uint64_t end_ns;
};

void hook_ledger_free(struct hook_ledger *ledger)
{
    vec_free(&ledger->sites);
    vec_free(&ledger->site_places);
    vec_free(&ledger->others);
    vec_free(&ledger->cells);
    map_free(&ledger->other_places);
}

static struct site_sums *sums_of(struct hook_ledger *ledger, uint32_t site)
{
    if (site >= ledger->site_places.count)
        vec_resize(&ledger->site_places, (size_t)site + 1);
    if (!ledger->site_places.items[site]) {
        vec_push(&ledger->sites, (struct site_sums){.site = site});
        ledger->site_places.items[site] = (uint32_t)ledger->sites.count;
    }
    return &ledger->sites.items[ledger->site_places.items[site] - 1];
}

/* `code` tells apart the details of a metric, in fewer bits. */
static struct split_sum *other_sum_of(struct hook_ledger *ledger, enum metric_id metric,
                                      uint32_t site, uint32_t code, uint64_t detail)
{
    uint64_t key = (uint64_t)code << 32 | (uint64_t)metric << CELL_SERIES_BITS | site;
    uint64_t place = map_get(&ledger->other_places, key);

    if (!place) {
        vec_push(&ledger->others, (struct other_sum){site, metric, detail, {0}});
        place = ledger->others.count;
        map_put(&ledger->other_places, key, place);
    }
    return &ledger->others.items[place - 1].amount;
}

static struct split_sum *balance_of(struct hook_ledger *ledger, enum metric_id metric,
                                    uint32_t site, uint32_t birth)
{
    uint64_t detail = birth == ledger->birth ? 0 : 1 + birth * (TICK_NS / NS_PER_MS);

    return other_sum_of(ledger, metric, site, birth, detail);
}

void hook_ledger_add(struct hook_ledger *ledger, enum metric_id metric, uint32_t site,
                     uint32_t detail, int64_t amount)
{
    if (amount)
        cells_add_to(&other_sum_of(ledger, metric, site, detail, detail)->before, amount);
}

void hook_ledger_put(struct hook_ledger *ledger, enum metric_id metric, uint32_t site,
                     uint64_t detail, int64_t value)
{
    vec_push(&ledger->cells, (struct site_cell){site, metric, detail, value});
}

static void put_away_sizes(struct hook_ledger *ledger, struct site_sums *sums)
{
    hook_ledger_add(ledger, METRIC_ALLOC_SIZE, sums->site, sums->bucket, sums->bucket_count);
    sums->bucket_count = 0;
}

void hook_ledger_count_unsized(struct hook_ledger *ledger, uint32_t site, int64_t count,
                               int64_t bytes)
{
    struct site_sums *sums = sums_of(ledger, site);

    cells_add_to(&sums->count, count);
    cells_add_to(&sums->bytes, bytes);
}

void hook_ledger_count(struct hook_ledger *ledger, uint32_t site, uint64_t size_bytes,
                       int64_t count, int64_t bytes)
{
    struct site_sums *sums = sums_of(ledger, site);
    uint32_t bucket = (uint32_t)cells_bucket_of(size_bytes);

    if (bucket != sums->bucket)
        put_away_sizes(ledger, sums);
    sums->bucket = bucket;
    cells_add_to(&sums->bucket_count, count);
    cells_add_to(&sums->count, count);
    cells_add_to(&sums->bytes, bytes);
}

void hook_ledger_count_short_lived(struct hook_ledger *ledger, uint32_t site, int64_t count)
{
    cells_add_to(&sums_of(ledger, site)->short_lived, count);
}

/* A new highest point puts all that came so far before it, which each sum learns when next used. */
static void catch_up(const struct hook_ledger *ledger, struct split_sum *sum)
{
    if (sum->peak_count != ledger->peak_count)
        *sum = (struct split_sum){cells_add(sum->before, sum->after), 0, ledger->peak_count};
}

void hook_ledger_change(struct hook_ledger *ledger, enum metric_id metric, uint32_t site,
                        uint32_t birth, int64_t amount)
{
    cells_add_to(&balance_of(ledger, metric, site, birth)->before, amount);
}

void hook_ledger_change_heap(struct hook_ledger *ledger, uint32_t site, uint32_t birth,
                             int64_t count, int64_t bytes)
{
    struct split_sum *growth;

    if (birth == ledger->birth) {
        struct site_sums *sums = sums_of(ledger, site);

        cells_add_to(&sums->live_count, count);
        growth = &sums->growth;
    } else {
        hook_ledger_change(ledger, METRIC_LIVE_COUNT, site, birth, count);
        growth = balance_of(ledger, METRIC_GROWTH_BYTES, site, birth);
    }
    catch_up(ledger, growth);
    cells_add_to(&growth->after, bytes);
    cells_add_to(&ledger->height, bytes);
    if (ledger->height > ledger->highest) {
        ledger->highest = ledger->height;
        ledger->peak_count++;
    }
}

/* A balance can't do without a cell, so a tick that is too large continues in a new epoch. */
static void write_any(const struct flush *flush, struct site_cell cell)
{
    if (tick_writer_is_full(flush->ticks)) {
        tick_writer_close_tick(flush->ticks, flush->start_ns, flush->end_ns);
        tick_writer_keyframe(flush->ticks);
    }

    struct series_def series = persistent_export(flush->lasting, flush->ticks, cell.site);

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
    catch_up(flush->ledger, &sum.amount);
    write_cell(flush, sum.metric, sum.site, sum.detail, sum.amount.before);
    write_cell(flush, sum.metric, sum.site, sum.detail | DETAIL_AFTER_PEAK, sum.amount.after);
}

void hook_ledger_flush(struct hook_ledger *ledger, struct lasting *lasting,
                       struct tick_writer *ticks, uint64_t start_ns, uint64_t end_ns)
{
    struct flush flush = {ledger, lasting, ticks, start_ns, end_ns};

    for (size_t i = 0; i < ledger->sites.count; i++) {
        const struct site_sums *sums = &ledger->sites.items[i];

        write_cell(&flush, METRIC_ALLOC_COUNT, sums->site, 0, sums->count);
        write_cell(&flush, METRIC_ALLOC_BYTES, sums->site, 0, sums->bytes);
        write_cell(&flush, METRIC_ALLOC_SIZE, sums->site, sums->bucket, sums->bucket_count);
        write_cell(&flush, METRIC_SHORT_LIVED, sums->site, 0, sums->short_lived);
        write_cell(&flush, METRIC_LIVE_COUNT, sums->site, 0, sums->live_count);
        write_split(&flush, (struct other_sum){sums->site, METRIC_GROWTH_BYTES, 0, sums->growth});
        ledger->site_places.items[sums->site] = 0;
    }
    for (size_t i = 0; i < ledger->others.count; i++)
        write_split(&flush, ledger->others.items[i]);
    for (size_t i = 0; i < ledger->cells.count; i++)
        write_any(&flush, ledger->cells.items[i]);
    ledger->sites.count = ledger->others.count = ledger->cells.count = 0;
    map_free(&ledger->other_places);
    ledger->height = ledger->highest = 0;
    ledger->birth = (uint32_t)(end_ns / TICK_NS);
}
