#include "collect/feed/totals.h"

void totals_free(struct totals *totals)
{
    vec_free(&totals->cells);
    map_free(&totals->places);
}

void totals_add(struct totals *totals, enum metric_id metric, uint32_t site, uint32_t detail,
                int64_t amount)
{
    if (!amount)
        return;

    uint64_t key = totals_key(metric, site, detail);
    uint64_t place = map_get(&totals->places, key);

    if (place) {
        cells_add_to(&totals->cells.items[place - 1].value, amount);
    } else {
        totals_put(totals, metric, site, detail, amount);
        map_put(&totals->places, key, totals->cells.count);
    }
}

void totals_put(struct totals *totals, enum metric_id metric, uint32_t site, uint64_t detail,
                int64_t value)
{
    vec_push(&totals->cells, (struct site_cell){site, metric, detail, value});
}

/* A balance can't do without a cell, so a tick that is too large continues in a new epoch. */
void totals_flush(struct totals *totals, struct persistent *persistent, struct tick_writer *ticks,
                  uint64_t start_ns, uint64_t end_ns)
{
    vec_for_each_value (struct site_cell, cell, &totals->cells) {
        if (tick_writer_is_full(ticks)) {
            tick_writer_close_tick(ticks, start_ns, end_ns);
            tick_writer_keyframe(ticks);
        }

        struct series_def series = persistent_export(persistent, ticks, cell.site);

        series.metric = cell.metric;
        tick_writer_add(ticks, series, cell.detail, cell.value);
    }
    totals->cells.count = 0;
    map_free(&totals->places);
}
