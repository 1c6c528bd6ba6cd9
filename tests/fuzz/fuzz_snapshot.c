/* The readers of snapshots and folded stacks, and all that is done with what they read.
 *
 * Input that starts like a snapshot is read as a file. Anything else is taken as the records of a
 * block, since a fuzzer would seldom get past the checksums. */
#include "fuzz.h"

#include <sys/mman.h>
#include <unistd.h>

#include "export/formats.h"
#include "export/info.h"
#include "export/report.h"
#include "query/diff/comparison.h"
#include "query/history/timeline.h"
#include "query/history/trend.h"
#include "query/locks/deadlocks.h"
#include "query/views/views.h"
#include "store/compact/merger.h"
#include "store/snapshot/profile_save.h"
#include "store/snapshot/snapshot_format.h"
#include "store/snapshot/snapshot_load.h"

enum {
    SMALL_CAP_BYTES = 16 * 1024, /* so that short inputs coarsen and fold */
};

static void export_comparison(const struct profile *old, const struct profile *new)
{
    FILE *out = memory_check(fopen("/dev/null", "w"));

    for (int i = 0; i < 2; i++) {
        struct query_engine engine = {.profile = new};
        struct export_request request = {
            .engine = &engine,
            .query = {.metric = METRIC_WEIGHT, .range = TIME_RANGE_ALL},
            .baseline = &(struct baseline){.profile = old, .range = TIME_RANGE_ALL}};

        (i ? svg_write : folded_write)(out, &request);
        query_engine_free(&engine);
    }
    fclose(out);
}

static enum load_status load_file(int fd, struct profile *profile)
{
    struct snapshot_load load;
    struct profile old;
    struct error error;
    enum load_status status;

    lseek(fd, 0, SEEK_SET);
    snapshot_load_init(&load, fd, profile);
    profile_init(&old, profile->cap_bytes, TIME_RANGE_ALL);
    load.old_profile = &old;
    load.name = "input";
    load.folded_metric = METRIC_WEIGHT;
    while ((status = snapshot_load_step(&load, &error)) == LOAD_PROGRESS)
        continue;
    if (status == LOAD_DONE && snapshot_load_is_paired(&load))
        export_comparison(&old, profile);
    snapshot_load_free(&load);
    profile_free(&old);
    close(fd);
    return status;
}

static void read_input(const uint8_t *data, size_t size_bytes, struct profile *profile)
{
    struct tick_reader reader;
    struct error error;

    if (size_bytes && data[0] == (uint8_t)SNAPSHOT_SIGNATURE[0]) {
        load_file(fuzz_open(data, size_bytes), profile);
        return;
    }
    tick_reader_init(&reader, profile);
    tick_reader_apply(&reader, data, size_bytes, &error);
    tick_reader_free(&reader);
}

/* As the screen does for Enter on the first row. */
static void open_first_row(const struct query_engine *engine, const struct table *table)
{
    const struct view_enter *enter = &table->view->enter;
    struct table opened = {.view = enter->view};

    if (!table->rows.count || !enter->find_subject)
        return;
    opened.subject_key = enter->find_subject(engine, table->rows.items).key;
    table_fill(&opened, engine);
    table_free(&opened);
}

static void write_comparison(FILE *out, struct query_engine *engine, const struct view *view)
{
    struct comparison comparison;
    struct table table = {.view = view};

    comparison_init(&comparison, &(struct baseline){.profile = engine->profile, .range = {0, 1}},
                    engine);
    comparison_run(&comparison);
    comparison_fill(&comparison, &table);
    report_write_json(out, &(struct report){.engine = engine,
                                            .query = &engine->query,
                                            .table = &table,
                                            .comparison = &comparison});
    table_free(&table);
    comparison_free(&comparison);
}

static void write_views(FILE *out, const struct profile *profile, enum metric_id metric,
                        size_t choice)
{
    struct query query = {.metric = metric, .range = TIME_RANGE_ALL};
    struct query_engine engine = {.profile = profile};
    struct table table = {.limit = choice % 4 + 1};
    struct timeline timeline = {0};
    struct trends trends = {0};
    double bins[7];

    query.only.hides_idle = choice % 11 == 0;
    query.only.object = choice % 13 ? NULL : "o";
    query.only.thread = choice % 17 ? NULL : "journal";
    query.keeps_gains = choice % 7 == 0;
    query_run(&engine, &query);
    for (size_t i = 0; views_list()[i]; i++) {
        table.view = views_list()[i];
        query_refold(&engine, table.view->starts_folded && choice % 2);
        table_fill(&table, &engine);
        open_first_row(&engine, &table);
        if (table.view->mark)
            trends_measure(&trends, &engine, &table, 0, table.rows.count);

        struct report report = {.engine = &engine, .query = &query, .table = &table};

        (choice % 3 == 0   ? report_write_text
         : choice % 3 == 1 ? report_write_csv
                           : report_write_json)(out, &report);
        if (table.view->naming[0] && (choice + i) % 4 == 0)
            write_comparison(out, &engine, table.view);
    }
    deadlocks_count_threads(profile, query.range);
    timeline_load_whole(&timeline, &engine, METRIC_IO_BYTES, query.range);
    timeline_load_whole(&timeline, &engine, METRIC_LIVE_BYTES, query.range);
    timeline_load(&timeline, &engine, metric, query.range);
    timeline_fill_bins(&timeline, profile_covered(profile, query.range), bins, ARRAY_COUNT(bins));
    export_format_find(
        (const char *[]){"folded", "svg", "pprof", "speedscope", "pyroscope"}[choice % 5])
        ->write(out, &(struct export_request){.engine = &engine, .query = query});
    timeline_free(&timeline);
    trends_free(&trends);
    table_free(&table);
    query_engine_free(&engine);
}

/* Whatever was read must survive being saved. */
static void check_saving(const struct profile *profile)
{
    struct snapshot_writer writer;
    struct profile again;
    struct error error;

    snapshot_writer_init(&writer, memfd_create("saved", 0));
    profile_init(&again, PROFILE_DEFAULT_CAP_BYTES, TIME_RANGE_ALL);
    if (!profile_save(profile, &writer, &error) || load_file(writer.fd, &again) != LOAD_DONE ||
        again.is_complete == profile->is_cut ||
        again.metric_totals[METRIC_CPU] != profile->metric_totals[METRIC_CPU])
        abort();
    snapshot_writer_free(&writer);
    profile_free(&again);
}

static void merge_with_itself(const struct profile *profile)
{
    struct merger merger = {0};
    struct profile merged;

    profile_init(&merged, PROFILE_DEFAULT_CAP_BYTES, TIME_RANGE_ALL);
    merger_plan(&merger, profile, "one");
    merger_plan(&merger, profile, "other");
    merger_start(&merger, &merged);
    merger_add(&merger, 0, profile);
    merger_add(&merger, 1, profile);
    merger_finish(&merger);
    check_saving(&merged);
    merger_free(&merger);
    profile_free(&merged);
}

/* Frees the profile. */
static void use(struct profile *profile, size_t choice)
{
    FILE *out = fopen("/dev/null", "w");

    if (!out)
        abort();
    for (enum metric_id metric = 0; metric < METRIC_COUNT; metric++)
        if (metric_get(metric)->title && profile->has_metric[metric_source(metric)])
            write_views(out, profile, metric, choice);
    info_write_text(out, profile, SNAPSHOT_VERSION);
    check_saving(profile);
    if (choice % 8 == 2)
        merge_with_itself(profile);
    profile_free(profile);
    fclose(out);
}

void fuzz_snapshot(const uint8_t *data, size_t size_bytes)
{
    struct profile profile;

    profile_init(&profile, size_bytes % 2 ? SMALL_CAP_BYTES : PROFILE_DEFAULT_CAP_BYTES,
                 (struct time_range){size_bytes % 5 ? 0 : 1, PROFILE_NO_END});
    read_input(data, size_bytes, &profile);
    use(&profile, size_bytes);
}

void fuzz_folded(const uint8_t *data, size_t size_bytes)
{
    struct profile profile;

    profile_init(&profile, size_bytes % 2 ? SMALL_CAP_BYTES : PROFILE_DEFAULT_CAP_BYTES,
                 TIME_RANGE_ALL);
    load_file(fuzz_open(data, size_bytes), &profile);
    use(&profile, size_bytes);
}
