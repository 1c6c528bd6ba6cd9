/* speedscope's JSON: a profile of all threads, and one for each of the heaviest. Stacks are summed,
 * so its time order means nothing. */
#include "export/formats.h"

#include <inttypes.h>

#include "export/json_text.h"
#include "query/resources/overview.h"
#include "store/import/folded_weights.h"

enum {
    MAX_THREADS = 100,
};

struct part {
    uint32_t node;
    int64_t weight;
};

typedef VEC(struct part) part_vec;

struct thread_parts {
    uint32_t thread;
    int64_t total;
    part_vec parts;
};

static void put_text(FILE *out, const char *text)
{
    json_t *string = json_text_string(text);

    json_dumpf(string, out, JSON_TEXT_FLAGS | JSON_ENCODE_ANY);
    json_decref(string);
}

/* Returns each function's index among the frames. The caller frees that. */
static uint32_t *write_frames(FILE *out, const struct query_engine *engine)
{
    const struct call_tree *tree = &engine->tree;
    uint32_t *indexes = memory_zeroed(tree->functions.count, sizeof *indexes);
    uint32_t count = 0;

    fputs("\"shared\": {\"frames\": [", out);
    for (uint32_t id = 1; id < tree->functions.count; id++) {
        if (!engine->function_weights.items[id].total)
            continue;
        fputs(count ? ",\n{\"name\": " : "\n{\"name\": ", out);
        put_text(out, call_tree_function_name(tree, id));
        fputs(", \"file\": ", out);
        put_text(out, tree->modules.items[tree->functions.items[id].module].name);
        fputc('}', out);
        indexes[id] = count++;
    }
    fputs("]},\n", out);
    return indexes;
}

static void write_profile(FILE *out, const struct query_engine *engine, const uint32_t *indexes,
                          const char *name, const struct thread_parts *sums)
{
    static const char *const units[] = {[UNIT_COUNT] = "none",
                                        [UNIT_NS] = "nanoseconds",
                                        [UNIT_BYTES] = "bytes",
                                        [UNIT_MILLIONTHS] = "none"};
    enum unit unit = folded_weights_unit(engine->profile, engine->query.metric);
    AUTO_FREE u32_vec path = {0};

    fputs("{\"type\": \"sampled\", \"name\": ", out);
    put_text(out, name);
    fprintf(out, ", \"unit\": \"%s\", \"startValue\": 0, \"endValue\": %s,\n\"samples\": [",
            units[unit], units_format_bare(unit, sums->total).text);
    for (size_t i = 0; i < sums->parts.count; i++) {
        call_tree_trace(&engine->tree, sums->parts.items[i].node, &path);
        fputs(i ? ",\n[" : "[", out);
        for (size_t depth = path.count; depth--;)
            fprintf(out, depth ? "%" PRIu32 "," : "%" PRIu32, indexes[path.items[depth]]);
        fputc(']', out);
    }
    fputs("],\n\"weights\": [", out);
    for (size_t i = 0; i < sums->parts.count; i++)
        fprintf(out, "%s%s", i ? "," : "",
                units_format_bare(unit, sums->parts.items[i].weight).text);
    fputs("]}", out);
}

static int compare_totals(const void *left_item, const void *right_item)
{
    const struct thread_parts *left = left_item;
    const struct thread_parts *right = right_item;

    return left->total != right->total ? COMPARE(right->total, left->total)
                                       : COMPARE(left->thread, right->thread);
}

static void write_threads(FILE *out, const struct query_engine *engine, const uint32_t *indexes)
{
    const struct catalog *catalog = &engine->profile->catalog;
    size_t count = catalog_count(catalog, TABLE_THREAD);
    AUTO_FREE struct thread_parts *threads = memory_zeroed(count + 1, sizeof *threads);

    for (uint32_t id = 1; id < engine->series_values.count; id++) {
        struct part part = {engine->series_nodes.items[id], engine->series_values.items[id]};
        uint32_t thread = catalog_series(catalog, id)->thread;

        if (!thread || part.weight <= 0)
            continue;
        threads[thread].thread = thread;
        cells_add_to(&threads[thread].total, part.weight);
        vec_push(&threads[thread].parts, part);
    }
    qsort(threads, count, sizeof *threads, compare_totals);
    for (size_t i = 0; threads[1].thread && threads[i].thread && i < MAX_THREADS; i++) {
        const struct thread_def *thread = catalog_thread(catalog, threads[i].thread);
        bool hides_others = i + 1 == MAX_THREADS && threads[i + 1].thread;
        AUTO_FREE char *name = memory_format(
            "%s %" PRIu32 "%s%s%s", catalog_string(catalog, thread->name), thread->tid,
            thread->source ? " in " : "", catalog_string(catalog, thread->source),
            hides_others ? " (lighter threads are only in the first profile)" : "");

        fputs(",\n", out);
        write_profile(out, engine, indexes, name, &threads[i]);
    }
    for (size_t i = 0; i < count; i++)
        vec_free(&threads[i].parts);
}

/* It takes no negative weights. A stack's gain may be one thread's, less another's loss. */
void speedscope_write(FILE *out, const struct export_request *request)
{
    struct query_engine *engine = request->engine;
    struct thread_parts all = {0};

    query_run_for_boxes(engine, &request->query);
    all.total = engine->total;
    for (uint32_t node = 0; node < engine->node_self.count; node++)
        if (engine->node_self.items[node])
            vec_push(&all.parts, (struct part){node, engine->node_self.items[node]});

    AUTO_FREE char *title = overview_title(engine);
    AUTO_FREE char *name = memory_format("%s (summed, so not in order of time)", title);

    fputs("{\"$schema\": \"https://www.speedscope.app/file-format-schema.json\",\n"
          "\"exporter\": \"" PACKAGE_STRING "\", \"activeProfileIndex\": 0, \"name\": ",
          out);
    put_text(out, title);
    fputs(",\n", out);

    AUTO_FREE uint32_t *indexes = write_frames(out, engine);

    fputs("\"profiles\": [", out);
    write_profile(out, engine, indexes, name, &all);
    if (!engine->query.keeps_gains)
        write_threads(out, engine, indexes);
    fputs("]}\n", out);
    vec_free(&all.parts);
}
