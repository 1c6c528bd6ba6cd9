/* The summary's sentences on I/O. */
#include "query/table/summary.h"

#include "query/io/io_sums.h"
#include "query/io/parts.h"
#include "query/table/outline.h"
#include "query/tree/wrappers.h"

enum {
    MANY_CALLS = 10000,
    SMALL_BYTES = 128,
    NOTABLE_FRACTION = 100,
};

static const struct summary_topic topic = {"io", "I/O", TOPIC_USUAL};

/* What is read from anything but a file, or accepted, is mostly waited for. */
static bool is_work(const struct io_sum *sum)
{
    unsigned operation = sum->operation & IO_OPERATION_MASK;

    return operation != IO_ACCEPT &&
           (operation != IO_READ || !strcmp(sum->kind, "file") || strstr(sum->name, " -> "));
}

static const char *name_caller(const struct query_engine *engine, struct table *table, uint32_t id)
{
    AUTO_FREE stack_sum_vec sums =
        outline_sum_stacks(engine, &table->ids, id, METRIC_IO_TIME, METRIC_IO_COUNT);
    uint32_t site =
        sums.count ? wrappers_skip(&engine->tree, engine->series_nodes.items[sums.items->series])
                   : 0;

    return summary_name(table, engine, engine->tree.nodes.items[site].function);
}

/* Returns the I/O that it has told of, or NULL. */
static const struct io_sum *add_slowest(const struct query_engine *engine, struct table *table,
                                        const io_sum_vec *sums)
{
    const struct io_sum *top = NULL;

    for (size_t i = 0; i < sums->count; i++)
        if (is_work(&sums->items[i]) && !sums->items[i].is_sampled &&
            (!top || sums->items[i].time_ns > top->time_ns))
            top = &sums->items[i];
    if (!top || top->time_ns <= (int64_t)(profile_measured_ns(engine->profile, METRIC_IO_TIME,
                                                              engine->query.range) /
                                          NOTABLE_FRACTION))
        return NULL;

    int64_t count = MAX(io_sum_count_calls(top), 1);
    int64_t size_bytes = cells_add(top->bytes[IO_READ], top->bytes[IO_WRITE]) / count;

    summary_add(table, &topic, "%s%s went to %s %s, in %s of %s%s%s on average, most of all in %s.",
                top->operation & IO_IS_UPPER_BOUND ? "Up to " : "",
                units_format(UNIT_NS, top->time_ns).text, io_operation_verb(top->operation),
                top->name, units_format_counted(count, "call").text,
                size_bytes ? units_format(UNIT_BYTES, size_bytes).text : "",
                size_bytes ? " and " : "", units_format(UNIT_NS, top->time_ns / count).text,
                name_caller(engine, table, (uint32_t)(top - sums->items) + 1));
    return top;
}

static void add_small_calls(const struct query_engine *engine, struct table *table,
                            const io_sum_vec *sums, const struct io_sum *told)
{
    const struct io_sum *top = NULL;
    int64_t most = MANY_CALLS;
    int64_t size_bytes = 0;

    for (size_t i = 0; i < sums->count; i++) {
        const struct io_sum *sum = &sums->items[i];
        int64_t count = cells_add(sum->calls[IO_READ], sum->calls[IO_WRITE]);
        int64_t bytes = cells_add(sum->bytes[IO_READ], sum->bytes[IO_WRITE]);

        if (sum != told && count > most && bytes / count < SMALL_BYTES &&
            !strcmp(sum->kind, "file")) {
            top = sum;
            most = count;
            size_bytes = bytes / count;
        }
    }
    if (top)
        summary_add(table, &topic, "%s is %s %s in %s calls of only %s on average.",
                    name_caller(engine, table, (uint32_t)(top - sums->items) + 1),
                    io_operation_verb(top->operation), top->name,
                    units_format(UNIT_COUNT, most).text, units_format(UNIT_BYTES, size_bytes).text);
}

static void add_totals(const struct query_engine *engine, struct table *table,
                       const io_sum_vec *sums)
{
    int64_t count = query_sum_kept(engine, METRIC_IO_COUNT);
    int64_t errors = query_sum_kept(engine, METRIC_IO_ERRORS);
    int64_t bytes[2] = {0};

    for (size_t i = 0; i < sums->count; i++)
        for (size_t j = 0; j < 2 && !sums->items[i].is_unattributed; j++)
            cells_add_to(&bytes[j], sums->items[i].bytes[j]);
    if (count)
        summary_add(table, &topic, "%s read %s and wrote %s%s%s%s.",
                    units_format_counted(count, "I/O call").text,
                    units_format(UNIT_BYTES, bytes[IO_READ]).text,
                    units_format(UNIT_BYTES, bytes[IO_WRITE]).text, errors ? "; " : "",
                    errors ? units_format(UNIT_COUNT, errors).text : "", errors ? " failed" : "");
}

void io_summarize(const struct query_engine *engine, struct table *table)
{
    if (!profile_has(engine->profile, METRIC_IO_COUNT))
        return;

    AUTO_FREE io_sum_vec sums = io_sums_gather(engine, IO_BY_OPERATION, &table->ids);

    add_small_calls(engine, table, &sums, add_slowest(engine, table, &sums));
    add_totals(engine, table, &sums);
}
