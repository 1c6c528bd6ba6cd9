#include "collect/io/io_ledger.h"

#include <errno.h>

#include "base/clock.h"
#include "store/io_object.h"

/* Below this, one example a tick is enough. */
#define NOTABLE_NS (100 * NS_PER_US)

void io_ledger_free(struct io_ledger *io)
{
    vec_free(&io->tallies);
    map_free(&io->places);
}

static struct io_tally *tally_of(struct io_ledger *io, struct lasting *lasting,
                                 const struct io_call *call)
{
    uint64_t key = (uint64_t)call->site << 32 | call->object;
    uint64_t place = map_get(&io->places, key);

    if (place)
        return &io->tallies.items[place - 1];

    struct series_def site = *catalog_series(&lasting->catalog, call->site);
    uint64_t operation =
        catalog_object(&lasting->catalog, call->object)->address & IO_OPERATION_MASK;
    struct io_tally tally = {.has_sizes = operation <= IO_WRITE, .least_ns = INT64_MAX};

    tally.site = persistent_object_site(lasting, site.thread, site.stack, call->object);
    tally.object_site = persistent_object_site(lasting, site.thread, 0, call->object);
    vec_push(&io->tallies, tally);
    map_put(&io->places, key, io->tallies.count);
    return &vec_last(&io->tallies);
}

static void put_away_sizes(struct io_tally *tally, struct hook_ledger *ledger)
{
    if (tally->size_count)
        hook_ledger_add(ledger, METRIC_IO_SIZE, tally->object_site, tally->size_bucket,
                        tally->size_count);
    tally->size_count = 0;
}

static void add_latency(struct io_tally *tally, struct hook_ledger *ledger, int64_t latency_ns)
{
    hook_ledger_add(ledger, METRIC_IO_LATENCY, tally->object_site,
                    (uint32_t)cells_bucket_of((uint64_t)latency_ns), 1);
    tally->latency_ns = cells_add(tally->latency_ns, latency_ns);
    tally->least_ns = MIN(tally->least_ns, latency_ns);
    for (size_t i = 0; i < CELLS_LARGEST_KEPT; i++) {
        int64_t less_ns = MIN(tally->slowest_ns[i], latency_ns);

        tally->slowest_ns[i] = MAX(tally->slowest_ns[i], latency_ns);
        latency_ns = less_ns;
    }
}

void io_ledger_add(struct io_ledger *io, struct hook_ledger *ledger, struct lasting *lasting,
                   const struct io_call *call)
{
    struct io_tally *tally = tally_of(io, lasting, call);
    int64_t duration_ns = (int64_t)MIN(call->duration_ns, INT64_MAX);

    tally->count++;
    tally->time_ns = cells_add(tally->time_ns, call->is_untimed ? 0 : duration_ns);
    add_latency(tally, ledger, duration_ns);
    if (call->result < 0) {
        tally->errors += call->result != -EAGAIN && call->result != -EINPROGRESS;
    } else if (tally->has_sizes) {
        uint32_t bucket = (uint32_t)cells_bucket_of((uint64_t)call->result);

        if (bucket != tally->size_bucket)
            put_away_sizes(tally, ledger);
        tally->size_bucket = bucket;
        tally->size_count++;
        tally->bytes = cells_add(tally->bytes, call->result);
    }
}

void io_ledger_flush(struct io_ledger *io, struct hook_ledger *ledger)
{
    for (size_t i = 0; i < io->tallies.count; i++) {
        struct io_tally *tally = &io->tallies.items[i];

        put_away_sizes(tally, ledger);
        hook_ledger_put(ledger, METRIC_IO_COUNT, tally->site, 0, tally->count);
        hook_ledger_add(ledger, METRIC_IO_BYTES, tally->site, 0, tally->bytes);
        hook_ledger_add(ledger, METRIC_IO_TIME, tally->site, 0, tally->time_ns);
        hook_ledger_add(ledger, METRIC_IO_ERRORS, tally->object_site, 0, tally->errors);
        hook_ledger_add(ledger, METRIC_IO_LATENCY_SUM, tally->object_site, 0, tally->latency_ns);
        hook_ledger_put(ledger, METRIC_IO_LATENCY, tally->object_site, DETAIL_MINIMUM,
                        tally->least_ns);
        for (size_t j = 0;
             j < CELLS_LARGEST_KEPT && (!j || tally->slowest_ns[j] >= (int64_t)NOTABLE_NS); j++) {
            hook_ledger_put(ledger, METRIC_IO_LATENCY, tally->object_site, DETAIL_LARGEST,
                            tally->slowest_ns[j]);
            hook_ledger_put(ledger, METRIC_IO_SLOWEST, tally->site, DETAIL_LARGEST,
                            tally->slowest_ns[j]);
        }
    }
    io->tallies.count = 0;
    map_free(&io->places);
}
