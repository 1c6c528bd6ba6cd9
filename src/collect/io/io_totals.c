#include "collect/io/io_totals.h"

#include <errno.h>

#include "base/clock.h"
#include "store/io_object.h"

/* Below this, one example a tick is enough. */
#define NOTABLE_NS (100 * NS_PER_US)

void io_totals_free(struct io_totals *io)
{
    vec_free(&io->sums);
    map_free(&io->places);
}

static struct io_sums *sums_of(struct io_totals *io, struct persistent *persistent,
                               const struct io_call *call)
{
    uint64_t key = (uint64_t)call->site << 32 | call->object;
    uint64_t place = map_get(&io->places, key);

    if (place)
        return &io->sums.items[place - 1];

    struct series_def site = *catalog_series(&persistent->catalog, call->site);
    uint64_t operation =
        catalog_object(&persistent->catalog, call->object)->address & IO_OPERATION_MASK;
    struct io_sums sums = {.has_sizes = operation <= IO_WRITE, .least_ns = INT64_MAX};

    sums.site = persistent_object_site(persistent, site.thread, site.stack, call->object);
    sums.object_site = persistent_object_site(persistent, site.thread, 0, call->object);
    vec_push(&io->sums, sums);
    map_put(&io->places, key, io->sums.count);
    return &vec_last(&io->sums);
}

static void flush_sizes(struct io_sums *sums, struct totals *totals)
{
    if (sums->size_count)
        totals_add(totals, METRIC_IO_SIZE, sums->object_site, sums->size_bucket, sums->size_count);
    sums->size_count = 0;
}

static void add_latency(struct io_sums *sums, struct totals *totals, int64_t latency_ns)
{
    totals_add(totals, METRIC_IO_LATENCY, sums->object_site,
               (uint32_t)cells_bucket_of((uint64_t)latency_ns), 1);
    sums->latency_ns = cells_add(sums->latency_ns, latency_ns);
    sums->least_ns = MIN(sums->least_ns, latency_ns);
    for (size_t i = 0; i < CELLS_LARGEST_KEPT; i++) {
        int64_t less_ns = MIN(sums->slowest_ns[i], latency_ns);

        sums->slowest_ns[i] = MAX(sums->slowest_ns[i], latency_ns);
        latency_ns = less_ns;
    }
}

void io_totals_add(struct io_totals *io, struct totals *totals, struct persistent *persistent,
                   const struct io_call *call)
{
    struct io_sums *sums = sums_of(io, persistent, call);
    int64_t duration_ns = (int64_t)MIN(call->duration_ns, INT64_MAX);

    sums->count++;
    sums->time_ns = cells_add(sums->time_ns, call->is_untimed ? 0 : duration_ns);
    add_latency(sums, totals, duration_ns);
    if (call->result < 0) {
        sums->errors += call->result != -EAGAIN && call->result != -EINPROGRESS;
    } else if (sums->has_sizes) {
        uint32_t bucket = (uint32_t)cells_bucket_of((uint64_t)call->result);

        if (bucket != sums->size_bucket)
            flush_sizes(sums, totals);
        sums->size_bucket = bucket;
        sums->size_count++;
        sums->bytes = cells_add(sums->bytes, call->result);
    }
}

void io_totals_flush(struct io_totals *io, struct totals *totals)
{
    vec_for_each (struct io_sums, sums, &io->sums) {
        flush_sizes(sums, totals);
        totals_put(totals, METRIC_IO_COUNT, sums->site, 0, sums->count);
        totals_add(totals, METRIC_IO_BYTES, sums->site, 0, sums->bytes);
        totals_add(totals, METRIC_IO_TIME, sums->site, 0, sums->time_ns);
        totals_add(totals, METRIC_IO_ERRORS, sums->object_site, 0, sums->errors);
        totals_add(totals, METRIC_IO_LATENCY_SUM, sums->object_site, 0, sums->latency_ns);
        totals_put(totals, METRIC_IO_LATENCY, sums->object_site, DETAIL_MINIMUM, sums->least_ns);
        for (size_t j = 0;
             j < CELLS_LARGEST_KEPT && (!j || sums->slowest_ns[j] >= (int64_t)NOTABLE_NS); j++) {
            totals_put(totals, METRIC_IO_LATENCY, sums->object_site, DETAIL_LARGEST,
                       sums->slowest_ns[j]);
            totals_put(totals, METRIC_IO_SLOWEST, sums->site, DETAIL_LARGEST, sums->slowest_ns[j]);
        }
    }
    io->sums.count = 0;
    map_free(&io->places);
}
