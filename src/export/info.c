#include "export/info.h"

#include "base/text.h"
#include "export/json_text.h"
#include "query/history/timeline.h"
#include "query/resources/overview.h"

enum {
    LABEL_WIDTH = 16,
};

static json_t *describe_metrics(const struct profile *profile)
{
    json_t *names = json_array();

    for (enum metric_id id = 0; id < METRIC_COUNT; id++)
        if (metric_get(id)->title && profile_has(profile, id))
            json_array_append_new(names, json_string(metric_get(id)->name));
    return names;
}

/* A module's symbols are as good as those of most of its frames. */
static json_t *describe_modules(const struct catalog *catalog)
{
    static const char *const qualities[] = {"offsets", "offsets", "names", "lines"};
    size_t count = catalog_count(catalog, TABLE_MODULE);
    size_t(*frames)[RANK_LINES + 1] = memory_zeroed(count, sizeof *frames);
    json_t *modules = json_array();

    for (uint32_t id = 1; id < catalog_count(catalog, TABLE_FRAME); id++)
        frames[catalog_frame(catalog, id)->module][catalog_frame(catalog, id)->rank]++;
    for (uint32_t id = 1; id < count; id++) {
        const struct module_def *module = catalog_module(catalog, id);
        size_t usual = 0;

        for (size_t rank = 1; rank <= RANK_LINES; rank++)
            usual = frames[id][rank] >= frames[id][usual] ? rank : usual;
        if (module->kind != MODULE_KIND_MARKER)
            json_array_append_new(
                modules,
                json_pack("{so so ss}", "path",
                          json_text_string(catalog_string(catalog, module->path)), "build_id",
                          json_text_string(catalog_string(catalog, module->build_id)), "symbols",
                          qualities[usual]));
    }
    free(frames);
    return modules;
}

static json_t *describe_marks(const struct profile *profile)
{
    struct timeline timeline = {0};
    json_t *times = json_array();

    timeline_load_marks(&timeline, profile);
    for (size_t i = 0; i < timeline.marks.count; i++)
        json_array_append_new(times, json_integer((json_int_t)timeline.marks.items[i].time_ns));
    timeline_free(&timeline);
    return times;
}

static json_t *describe_sources(const struct catalog *catalog)
{
    json_t *sources = json_array();
    struct map seen = {0};

    for (uint32_t id = 1; id < catalog_count(catalog, TABLE_THREAD); id++) {
        uint32_t source = catalog_thread(catalog, id)->source;

        if (source && !map_get(&seen, source))
            json_array_append_new(sources, json_text_string(catalog_string(catalog, source)));
        map_put(&seen, source, 1);
    }
    map_free(&seen);
    return sources;
}

static json_t *describe(const struct profile *profile, uint32_t format_version)
{
    static const char *const texts[] = {
        "command",     "pids",          "mode",       "started",        "ended_by",
        "signal",      "trigger",       "host",       "kernel",         "machine",
        "cpu",         "dprof_version", "collect",    "collect_partly", "backend",
        "heap_unseen", "hooks_unseen",  "oom_killed", "scan",           "scan_missed"};
    const struct properties *typed = &profile->session.typed;
    const struct {
        const char *key;
        int64_t value;
    } numbers[] = {{"frequency_hz", typed->frequency_hz},
                   {"cpus", typed->cpus},
                   {"attached_ns", typed->attached_ns},
                   {"attach_pause_ns", typed->attach_pause_ns},
                   {"scan_pause_ns", typed->scan_pause_ns}};
    struct overview overview = overview_measure(profile, TIME_RANGE_ALL);
    json_t *info = json_pack("{sI}", "format_version", (json_int_t)format_version);

    for (size_t i = 0; i < ARRAY_COUNT(texts); i++)
        json_object_set_new(info, texts[i],
                            json_text_string(session_get(&profile->session, texts[i])));
    for (size_t i = 0; i < ARRAY_COUNT(numbers); i++)
        json_object_set_new(info, numbers[i].key, json_integer(numbers[i].value));

    json_t *figures = json_pack(
        "{sI sI so sI sI sI sI sI sI sb so so so}", "duration_ns",
        (json_int_t)(overview.covered.to_ns - overview.covered.from_ns), "paused_ns",
        (json_int_t)overview.paused_ns, "marks_ns", describe_marks(profile), "samples",
        (json_int_t)overview.samples, "lost", (json_int_t)overview.lost, "truncated",
        (json_int_t)overview.truncated, "estimated", (json_int_t)overview.estimated, "dropped",
        (json_int_t)overview.dropped, "uncovered_threads", (json_int_t)overview.uncovered_threads,
        "complete", profile->is_complete, "metrics", describe_metrics(profile), "modules",
        describe_modules(&profile->catalog), "notices", json_text_notices(&profile->session));

    json_object_set_new(info, "sources", describe_sources(&profile->catalog));
    json_object_set_new(info, "start_ns", json_integer((json_int_t)overview.covered.from_ns));
    json_object_update(info, figures);
    json_decref(figures);
    return info;
}

void info_write_json(FILE *out, const struct profile *profile, uint32_t format_version)
{
    json_t *info = describe(profile, format_version);

    json_dumpf(info, out, JSON_TEXT_FLAGS | JSON_INDENT(2));
    fputc('\n', out);
    json_decref(info);
}

static void write_value(FILE *out, json_t *value, enum unit unit)
{
    if (json_is_object(value)) {
        fprintf(out, "%-8s", json_string_value(json_object_get(value, "symbols")));
        write_value(out, json_object_get(value, "path"), unit);
        if (json_string_length(json_object_get(value, "build_id"))) {
            fprintf(out, "\n%*s", LABEL_WIDTH + 10, "");
            write_value(out, json_object_get(value, "build_id"), unit);
        }
    } else if (json_is_string(value)) {
        text_write(out, json_string_value(value));
    } else {
        fputs(json_is_boolean(value) ? (json_is_true(value) ? "yes" : "no")
                                     : units_format(unit, json_integer_value(value)).text,
              out);
    }
}

/* The same facts, under labels that are made from their keys. What is empty is left out. */
void info_write_text(FILE *out, const struct profile *profile, uint32_t format_version)
{
    json_t *info = describe(profile, format_version);

    for (void *next = json_object_iter(info); next; next = json_object_iter_next(info, next)) {
        const char *key = json_object_iter_key(next);
        json_t *value = json_object_iter_value(next);
        bool is_time = text_ends_with(key, "_ns");
        size_t count = json_is_array(value) ? json_array_size(value)
                       : json_is_string(value)
                           ? json_string_length(value) > 0
                           : !is_time || json_integer_value(value) || !strcmp(key, "duration_ns");

        for (size_t i = 0; i < count; i++) {
            size_t length = i ? 0 : strlen(key) - (is_time ? strlen("_ns") : 0);

            for (size_t at = 0; at < LABEL_WIDTH + 2; at++)
                fputc(at < length && key[at] != '_' ? key[at] : ' ', out);
            write_value(out, json_is_array(value) ? json_array_get(value, i) : value,
                        is_time ? UNIT_NS : UNIT_COUNT);
            fputc('\n', out);
        }
    }
    json_decref(info);
}
