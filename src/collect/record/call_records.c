#include "collect/record/call_records.h"

#include <errno.h>

#include "store/io_object.h"

enum {
    MAX_ERRNO = 4095,
    FIRST_RESTART_ERRNO = 512, /* the kernel's own, for a call that a signal has interrupted */
    BUCKET_BITS = 10,
};

struct call_sums {
    struct series_def series; /* without its metric */
    bool is_io;
    unsigned operation; /* of I/O on its descriptor, or IO_OPERATION_COUNT */
    int64_t count;
    int64_t errors;
    int64_t bytes;
    int64_t time_ns;
    int64_t latency_ns; /* the sum */
    int64_t least_ns;
    int64_t longest_ns;
};

void call_records_free(struct call_records *records)
{
    vec_free(&records->sums);
    map_free(&records->places);
    map_free(&records->buckets);
}

static struct call_sums *add_sums(struct call_records *records, uint64_t key,
                                  struct series_def site, uint32_t object)
{
    site.object = object;
    vec_push(&records->sums, (struct call_sums){.series = site, .least_ns = INT64_MAX});
    map_put(&records->places, key, records->sums.count);
    return &vec_last(&records->sums);
}

static struct call_sums *find_sums(const struct call_records *records, uint64_t key)
{
    uint64_t place = map_get(&records->places, key);

    return place ? &records->sums.items[place - 1] : NULL;
}

static uint32_t add_object(struct catalog *catalog, const char *kind, const char *name,
                           uint64_t address)
{
    struct object_def object = {.address = address, .kind = catalog_add_string(catalog, kind)};

    object.name = catalog_add_string(catalog, name);
    return catalog_intern(catalog, TABLE_OBJECT, &object);
}

static void count_bucket(struct call_records *records, const struct call_sums *sums, bool is_size,
                         uint64_t value)
{
    uint64_t key = ((uint64_t)(sums - records->sums.items) << 1 | is_size) << BUCKET_BITS |
                   cells_bucket_of(value);

    map_put(&records->buckets, key, map_get(&records->buckets, key) + 1);
}

static void count_call(struct call_records *records, struct call_sums *sums, uint64_t duration_ns)
{
    sums->count++;
    sums->least_ns = MIN(sums->least_ns, (int64_t)duration_ns);
    sums->longest_ns = MAX(sums->longest_ns, (int64_t)duration_ns);
    count_bucket(records, sums, false, duration_ns);
}

/* Both sides of a copy get its latency, and only the write gets its time and its error. */
static void add_io(struct call_records *records, struct catalog *catalog, struct series_def site,
                   uint64_t call_key, unsigned operation, const struct traced_call *call)
{
    bool is_source = call->source && operation == IO_READ;
    const char *name = is_source ? call->source : call->descriptor;
    uint64_t key = hash_mix(call_key + is_source, hash_bytes(name, strlen(name)));
    uint64_t duration_ns = call->duration_ns - MIN(call->preempted_ns, call->duration_ns);
    struct call_sums *sums = find_sums(records, key);

    if (!sums)
        sums = add_sums(records, key, site,
                        add_object(catalog, io_kind_of_name(name), name, operation));
    sums->is_io = true;
    sums->latency_ns += (int64_t)duration_ns;
    sums->time_ns += is_source ? 0 : (int64_t)duration_ns;
    count_call(records, sums, duration_ns);
    records->reused_io_count += !call->has_own_stack;
    if (call->result < 0) {
        sums->errors += !is_source && call->result != -EAGAIN && call->result != -EINPROGRESS &&
                        call->result > -FIRST_RESTART_ERRNO;
    } else if (operation <= IO_WRITE && !strstr(call->name, "mmsg")) {
        sums->bytes += call->result;
        count_bucket(records, sums, true, (uint64_t)call->result);
    }
}

void call_records_add(struct call_records *records, struct catalog *catalog, struct series_def site,
                      const struct traced_call *call)
{
    uint64_t key = hash_mix((uint64_t)site.thread << 32 | site.stack, (uintptr_t)call->name);
    struct call_sums *sums = find_sums(records, key);

    if (!sums) {
        sums = add_sums(records, key, site, add_object(catalog, "syscall", call->name, 0));
        sums->operation = io_operation_of_call(call->name);
    }
    sums->time_ns += (int64_t)call->time_ns;
    if (!call->is_over)
        return;
    count_call(records, sums, call->duration_ns);
    sums->errors += call->result < 0 && call->result >= -MAX_ERRNO;
    records->reused_count += !call->has_own_stack;
    if (call->source) {
        add_io(records, catalog, site, key, IO_READ, call);
        add_io(records, catalog, site, key, IO_WRITE, call);
    } else if (call->descriptor && sums->operation < IO_OPERATION_COUNT) {
        add_io(records, catalog, site, key, sums->operation, call);
    }
}

static void write_cell(struct tick_writer *ticks, struct series_def series, enum metric_id metric,
                       uint64_t detail, int64_t value)
{
    series.metric = metric;
    if (value)
        tick_writer_add(ticks, series, detail, value);
}

static void write_sums(struct tick_writer *ticks, const struct call_sums *sums)
{
    struct series_def whole = {.thread = sums->series.thread, .object = sums->series.object};
    enum metric_id latency = sums->is_io ? METRIC_IO_LATENCY : METRIC_SYSCALL_LATENCY;

    write_cell(ticks, sums->series, sums->is_io ? METRIC_IO_COUNT : METRIC_SYSCALL_COUNT, 0,
               sums->count);
    write_cell(ticks, sums->series, sums->is_io ? METRIC_IO_TIME : METRIC_SYSCALL_TIME, 0,
               sums->time_ns);
    write_cell(ticks, whole, sums->is_io ? METRIC_IO_ERRORS : METRIC_SYSCALL_ERRORS, 0,
               sums->errors);
    write_cell(ticks, whole, latency, DETAIL_MINIMUM, sums->count ? sums->least_ns : 0);
    write_cell(ticks, whole, latency, DETAIL_LARGEST, sums->longest_ns);
    if (!sums->is_io)
        return;
    write_cell(ticks, sums->series, METRIC_IO_BYTES, 0, sums->bytes);
    write_cell(ticks, sums->series, METRIC_IO_SLOWEST, DETAIL_LARGEST, sums->longest_ns);
    write_cell(ticks, whole, METRIC_IO_LATENCY_SUM, 0, sums->latency_ns);
}

void call_records_flush(struct call_records *records, struct tick_writer *ticks)
{
    vec_for_each (const struct call_sums, sums, &records->sums)
        write_sums(ticks, sums);
    for (size_t i = 0; i < records->buckets.capacity; i++) {
        struct map_slot bucket = records->buckets.slots[i];
        const struct call_sums *sums =
            &records->sums.items[bucket.value ? bucket.key >> (BUCKET_BITS + 1) : 0];

        write_cell(
            ticks,
            (struct series_def){.thread = sums->series.thread, .object = sums->series.object},
            bucket.key >> BUCKET_BITS & 1 ? METRIC_IO_SIZE
            : sums->is_io                 ? METRIC_IO_LATENCY
                                          : METRIC_SYSCALL_LATENCY,
            bucket.key % (1 << BUCKET_BITS), (int64_t)bucket.value);
    }
    write_cell(ticks, (struct series_def){0}, METRIC_SYSCALL_ESTIMATED, 0, records->reused_count);
    write_cell(ticks, (struct series_def){0}, METRIC_IO_ESTIMATED, 0, records->reused_io_count);
    write_cell(ticks, (struct series_def){0}, METRIC_SYSCALL_LOST, 0, records->lost_count);
    call_records_free(records);
    *records = (struct call_records){0};
}
