#include "export/report.h"

#include <inttypes.h>
#include <math.h>

#include "export/json_text.h"
#include "query/resources/overview.h"

static json_t *describe_stack(const struct call_tree *tree, uint32_t node)
{
    json_t *names = json_array();
    AUTO_FREE u32_vec path = {0};

    for (call_tree_trace(tree, node, &path); path.count;)
        json_array_append_new(
            names, json_text_string(call_tree_function_name(tree, path.items[--path.count])));
    return names;
}

/* An address is a string, since most JSON readers round numbers above 2^53. */
static json_t *describe_cell(const struct call_tree *tree, const struct column *column,
                             const struct row *row)
{
    struct datum datum = column->get(row);

    if (datum.is_missing)
        return json_null();
    if (datum.text)
        return json_text_string(datum.text);
    if (column->type == COLUMN_STACK)
        return describe_stack(tree, (uint32_t)datum.number);
    if (column->type == COLUMN_GROWTH)
        return json_real((double)datum.number / 1000);
    if (column->type == COLUMN_ADDRESS)
        return json_sprintf("0x%" PRIx64, (uint64_t)datum.number);
    return column->type == COLUMN_FLAG ? json_boolean(datum.number) : json_integer(datum.number);
}

static json_t *describe_row(const struct call_tree *tree, const struct table *table,
                            const struct row *row)
{
    const struct column *const *columns = table->layout->exported;
    size_t count = column_count_exported(columns, &table->scale);
    json_t *object = json_object();

    for (size_t i = 0; i < count; i++)
        json_object_set_new_nocheck(object, columns[i]->key, describe_cell(tree, columns[i], row));
    return object;
}

static json_t *describe_report(const struct report *report)
{
    const struct profile *profile = report->engine->profile;
    const struct metric *metric = metric_get(report->query->metric);
    struct overview overview = overview_measure(profile, report->query->range);

    return json_pack("{ss ss ss sI sb sI sI sI sI sI sI sI so}", "view", report->table->view->name,
                     "metric", metric->name, "unit", units_name(metric->unit), "total",
                     (json_int_t)report->table->scale.total, "exact",
                     !metric->is_sampled && !report->table->scale.is_estimate, "start_ns",
                     (json_int_t)overview.covered.from_ns, "end_ns",
                     (json_int_t)overview.covered.to_ns, "samples", (json_int_t)overview.samples,
                     "lost", (json_int_t)overview.lost, "truncated", (json_int_t)overview.truncated,
                     "estimated", (json_int_t)overview.estimated, "dropped",
                     (json_int_t)overview.dropped, "notices", json_text_notices(&profile->session));
}

static json_t *describe_comparison(const struct report *report)
{
    const struct comparison *comparison = report->comparison;
    const struct metric *metric = metric_get(report->query->metric);
    const struct change *whole = &comparison->whole;
    bool is_exact = !metric->is_sampled && !comparison->sides[SIDE_OLD].table.scale.is_estimate &&
                    !comparison->sides[SIDE_NEW].table.scale.is_estimate;

    return json_pack(
        "{ss ss ss ss sI sI sI so sb sb}", "view", report->table->view->name, "metric",
        metric->name, "unit", units_name(metric->unit), "basis",
        comparison->is_of_rates ? "rates" : "totals", "old", (json_int_t)whole->amounts[SIDE_OLD],
        "new", (json_int_t)whole->amounts[SIDE_NEW], "delta", (json_int_t)change_delta(whole),
        "percent",
        isfinite(comparison->growth_percent) ? json_real(comparison->growth_percent) : json_null(),
        "noise", whole->is_noise, "exact", is_exact);
}

static json_t *describe_unseen(const struct report *report)
{
    struct unseen unseen = report_find_unseen(report);
    json_t *sentences = json_array();

    for (size_t i = 0; i < unseen.gaps.count; i++)
        if (unseen.gaps.items[i].weight != GAP_NOTE)
            json_array_append_new(sentences, json_text_string(unseen.gaps.items[i].text));
    unseen_free(&unseen);
    return sentences;
}

/* Weights that have fractions are counted in millionths. */
static json_t *restore_fractions(json_t *object, const struct scale *scale)
{
    static const char *const amounts[] = {"self", "own",   "total",      "old",
                                          "new",  "delta", "total_delta"};

    for (size_t i = 0; scale->unit == UNIT_MILLIONTHS && i < ARRAY_COUNT(amounts); i++) {
        const json_t *amount = json_object_get(object, amounts[i]);

        if (json_is_integer(amount))
            json_object_set_new(object, amounts[i],
                                json_real((double)json_integer_value(amount) / UNITS_MILLION));
    }
    return object;
}

static void write_and_free(FILE *out, json_t *value, size_t flags)
{
    json_dumpf(value, out, JSON_TEXT_FLAGS | flags);
    json_decref(value);
}

/* Rows are written one at a time, so that a large table is never in memory twice. */
void report_write_json(FILE *out, const struct report *report)
{
    const struct table *table = report->table;

    if (!report->written_rows) {
        json_t *head = report->comparison ? describe_comparison(report) : describe_report(report);

        json_object_set_new(head, "unseen", describe_unseen(report));
        fputc('{', out);
        write_and_free(out, restore_fractions(head, &table->scale),
                       JSON_EMBED |
                           JSON_REAL_PRECISION(table->scale.unit == UNIT_MILLIONTHS ? 15 : 6));
        fputs(", \"rows\": [", out);
    }
    for (size_t i = 0; i < table->rows.count; i++) {
        fputs(i || report->written_rows ? ",\n" : "\n", out);
        write_and_free(
            out,
            restore_fractions(describe_row(&report->engine->tree, table, &table->rows.items[i]),
                              &table->scale),
            JSON_REAL_PRECISION(15));
    }
    if (!report->has_more_parts)
        fputs("\n]}\n", out);
}
