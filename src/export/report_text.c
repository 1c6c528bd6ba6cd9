#include "export/report.h"

#include <inttypes.h>

#include "base/text.h"
#include "query/resources/overview.h"

enum {
    MAX_PADDED_WIDTH = 60, /* a longer name pushes its own line out, and no other */
    MAX_INDENT_LEVELS = 40,
};

static void write_title(FILE *out, const struct report *report, struct time_range covered)
{
    const struct session *session = &report->engine->profile->session;
    const struct query_filter *only = &report->query->only;

    text_write(out, session_get(session, "name"));
    fputs(*session_get(session, "pids") ? " " : "", out);
    text_write(out, session_get(session, "pids"));
    if (report->table->view->subject)
        fprintf(out, ": %s by %s", metric_get(report->query->metric)->title,
                report->table->view->subject);
    else
        fprintf(out, ": %s", report->table->view->title);
    if (only->pid)
        fprintf(out, ", in process %" PRIu32, only->pid);
    if (only->thread) {
        fputs(", in thread ", out);
        text_write(out, only->thread);
    }
    if (only->source) {
        fputs(", from ", out);
        text_write(out, only->source);
    }
    if (query_picks_stacks(only))
        fputs(", filtered", out);
    if (only->hides_idle)
        fputs(", without idle threads", out);
    if (covered.from_ns)
        fprintf(out, ", from %s", units_format(UNIT_NS, (int64_t)covered.from_ns).text);
    if (metric_needs_hooks(report->query->metric) && session_is_attached_late(session) &&
        !profile_has_sampled(report->engine->profile, report->query->metric))
        fputs(", since the attach", out);
    if (report->table->scale.is_estimate)
        fputs(", estimated", out);
    fputc('\n', out);
}

static void write_metric_heading(FILE *out, const struct report *report,
                                 const struct overview *overview)
{
    const struct scale *scale = &report->table->scale;
    const struct metric *metric = metric_get(report->query->metric);

    fprintf(out, "%s: %s%s %s %s",
            report->table->view->total_title ? report->table->view->total_title : metric->title,
            scale->is_estimate && !scale->is_total_exact ? "~" : "",
            units_format(scale->unit, scale->total).text,
            metric->is_balance && !metric->is_peak ? "after" : "in",
            units_format(UNIT_NS,
                         (int64_t)(metric->is_balance && !metric->is_peak ? overview->covered.to_ns
                                                                          : scale->duration_ns))
                .text);
    if (overview->dropped)
        fprintf(out, "; %s hook events dropped", units_format(UNIT_COUNT, overview->dropped).text);
    fputs("\n\n", out);
}

static void write_time_heading(FILE *out, const struct report *report, struct overview overview)
{
    const struct profile *profile = report->engine->profile;
    const struct scale *scale = &report->table->scale;
    AUTO_FREE char *flaws = overview_describe_flaws(&overview);
    AUTO_FREE char *usage = overview_describe_usage(report->engine, false);

    fprintf(out, "%s in %s", units_format(scale->unit, scale->total).text,
            units_format(UNIT_NS, (int64_t)scale->duration_ns).text);
    if (report->query->metric == METRIC_CPU && !overview.lost)
        fprintf(out, " (%s of a core)",
                units_format_share(scale->total, (int64_t)scale->duration_ns).text);
    fprintf(out, "; %s, ", overview_describe_samples(&overview, report->query).text);
    text_write(out, session_get(&profile->session, "backend"));
    if (overview.rate_hz)
        fprintf(out, " %" PRId64 " Hz", overview.rate_hz);
    fprintf(out, "%s%s\n%s%s\n", *flaws ? "; " : "", flaws, usage, *usage ? "\n" : "");
}

static void write_comparison(FILE *out, const struct comparison *comparison)
{
    AUTO_FREE char *text = comparison_describe(comparison);

    fprintf(out, "%s\n\n", text);
}

static void write_heading(FILE *out, const struct report *report)
{
    struct overview overview = overview_measure(report->engine->profile, report->query->range);

    write_title(out, report, overview.covered);
    if (report->comparison)
        write_comparison(out, report->comparison);
    else if (session_is_folded(&report->engine->profile->session))
        fprintf(out, "%s in all\n\n",
                units_format(report->table->scale.unit, report->table->scale.total).text);
    else if (overview_names_metric(report->query->metric))
        write_metric_heading(out, report, &overview);
    else
        write_time_heading(out, report, overview);
}

/* A NULL row gives the heading. The caller frees the result. */
static char *format_cell(const struct table *table, const struct column *column,
                         const struct row *row)
{
    if (!row)
        return memory_copy_text(column_heading(column, &table->scale));

    AUTO_FREE char *plain = column_format(column, row, &table->scale);
    AUTO_FREE char *escaped = text_escape(plain, TEXT_TERMINAL);
    uint32_t levels = column->type == COLUMN_NAME ? row->depth : 0;
    return levels > MAX_INDENT_LEVELS
               ? memory_format("%*" PRIu32 " %s", MAX_INDENT_LEVELS, levels, escaped)
               : memory_format("%*s%s", (int)levels, "", escaped);
}

static size_t measure_column(const struct table *table, const struct column *column)
{
    size_t width = 0;

    for (size_t i = 0; i < table->rows.count; i++) {
        AUTO_FREE char *cell = format_cell(table, column, &table->rows.items[i]);
        size_t cell_width = text_width(cell);

        width = MAX(width, cell_width);
    }
    if (width || !column_is_sparse(column))
        width = MAX(width, strlen(column_heading(column, &table->scale)));
    return MIN(width, MAX_PADDED_WIDTH);
}

static void write_row(FILE *out, const struct table *table, const size_t *widths,
                      const struct row *row)
{
    size_t owed = 0; /* spaces, written only if something follows them */
    bool is_first = true;

    for (size_t i = 0; table->layout->shown[i]; i++) {
        const struct column *column = table->layout->shown[i];

        if (column->type == COLUMN_TREND || column_is_void(column, &table->scale) || !widths[i])
            continue;

        AUTO_FREE char *cell = format_cell(table, column, row);
        size_t width = text_width(cell);
        size_t padding = widths[i] - MIN(width, widths[i]);

        owed += (is_first ? 0 : 2) + (column_is_text(column) ? 0 : padding);
        if (*cell) {
            fprintf(out, "%*s%s", (int)owed, "", cell);
            owed = 0;
        }
        owed += column_is_text(column) ? padding : 0;
        is_first = false;
    }
    fputc('\n', out);
}

/* The summary has its gaps as rows, and a missing metric is the reason why there are none. */
static void write_ending(FILE *out, const struct report *report)
{
    const struct table *table = report->table;
    struct unseen unseen =
        table->view->is_about_all ? (struct unseen){0} : report_find_unseen(report);
    bool is_lacking = overview_lacks(report->engine->profile, report->query->metric);

    if (!report->written_rows && !table->rows.count) {
        text_write(out, overview_explain_emptiness(report->engine, table->view->emptiness,
                                                   unseen_is_blind(&unseen))
                            .text);
        fputc('\n', out);
    } else if (table->is_limited) {
        fputs("(there are more rows; --limit 0 shows all)\n", out);
    }
    for (size_t i = 0; !is_lacking && i < unseen.gaps.count; i++) {
        fprintf(out, "%s%s: ", i ? "" : "\n",
                unseen.gaps.items[i].weight == GAP_NOTE ? "Note" : "Unseen");
        text_write(out, unseen.gaps.items[i].text);
        fputc('\n', out);
    }
    unseen_free(&unseen);
}

void report_write_text(FILE *out, const struct report *report)
{
    const struct table *table = report->table;
    size_t widths[VIEW_MAX_COLUMNS] = {0};

    if (!report->written_rows)
        write_heading(out, report);
    for (size_t i = 0; table->layout->shown[i]; i++)
        widths[i] = measure_column(table, table->layout->shown[i]);
    if (!report->written_rows && table->rows.count)
        write_row(out, table, widths, NULL);
    for (size_t i = 0; i < table->rows.count; i++)
        write_row(out, table, widths, &table->rows.items[i]);
    if (!report->has_more_parts)
        write_ending(out, report);
}
