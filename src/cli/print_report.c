#include "cli/print_report.h"

#include "cli/message.h"
#include "export/report.h"
#include "query/filter.h"
#include "query/resources/overview.h"

enum {
    TEXT_ROWS = 25,
};

/* The metric of a view that has a spare one depends on the profile. */
static struct query choose_query(const struct profile *profile, const struct options *options)
{
    struct query query = options->query;

    if (options->view->spare_metric)
        query.metric = view_metric(options->view, profile);
    return query;
}

bool print_report_check(const struct profile *profile, const struct options *options,
                        struct error *error)
{
    const struct query chosen = choose_query(profile, options);
    const struct query *query = &chosen;
    const struct resource *resource = resource_of(query->metric);
    const char *reason = overview_why_unseen(profile, query->metric);
    const char *noun = resource_metric_of(query->metric)->noun;
    bool is_lacking = overview_lacks(profile, query->metric) && !options->view->is_about_all;

    if (!filter_check(&query->only, profile, error))
        return false;
    if (session_is_folded(&profile->session) &&
        (!options->view->needs_only_names || query_picks_threads(&query->only) ||
         query->only.module || query->only.object || query->only.states || query->only.hides_idle))
        return error_set(error,
                         "folded stacks have only names; use --view functions, tree, callers "
                         "or flame, and --filter");
    if (is_lacking && *reason)
        return error_set(error, "the profile has no %s data, since %s can't be seen: %s",
                         metric_get(query->metric)->name, noun ? noun : resource->noun, reason);
    if (is_lacking && resource_metric_of(query->metric)->absence)
        return error_set(error, "the profile has no %s data. %s", metric_get(query->metric)->name,
                         resource_metric_of(query->metric)->absence);
    if (is_lacking && resource->needs && overview_was_asked_for(profile, query->metric))
        return error_set(error, "the profile has no %s; %s", resource->noun, resource->needs);
    if (is_lacking && profile->session.typed.mode == MODE_MERGED)
        return error_set(error, "none of the merged recordings has %s data",
                         metric_get(query->metric)->name);
    if (is_lacking)
        return error_set(error, "the profile has no %s data; it was collected with `-c %s`",
                         metric_get(query->metric)->name,
                         session_get(&profile->session, "collect"));
    for (uint32_t id = 0; id < catalog_count(&profile->catalog, TABLE_THREAD); id++)
        if (query_matches_thread(&query->only, &profile->catalog, id))
            return true;
    if (query->only.source && !query->only.thread && !query->only.pid)
        return error_set(
            error, "the profile has no source '%s'; `dprof info` lists those of a merged snapshot",
            query->only.source);
    if (!query->only.thread)
        return error_set(error, "the profile has no process %u; `--view threads` lists them",
                         query->only.pid);
    return error_set(error, "no thread%s has the name or id '%s'; `--view threads` lists them",
                     query->only.pid ? " of that process" : "", query->only.thread);
}

struct printer {
    struct report report;
    void (*write)(FILE *out, const struct report *report);
};

static void print_part(void *context, const struct table *table)
{
    struct printer *printer = context;

    printer->write(stdout, &printer->report);
    printer->report.written_rows += table->rows.count;
}

/* CSV has no place for these. */
static void print_hidden_gaps(const struct report *report)
{
    struct unseen unseen = report_find_unseen(report);

    for (size_t i = 0; i < unseen.gaps.count; i++)
        if (unseen.gaps.items[i].weight == GAP_HIDDEN)
            message_print("unseen: %s", unseen.gaps.items[i].text);
    unseen_free(&unseen);
}

/* `comparison` may be NULL. */
static int print_table(const struct query_engine *engine, struct comparison *comparison,
                       const struct options *options)
{
    const char *format = options->format ? options->format : "text";
    bool is_text = !strcmp(format, "text");
    struct printer printer = {.write = is_text                  ? report_write_text
                                       : !strcmp(format, "csv") ? report_write_csv
                                                                : report_write_json};
    struct table table = {
        .view = options->view,
        .limit = options->has_limit ? options->limit
                 : is_text && !options->view->is_outline && !options->view->is_about_all ? TEXT_ROWS
                                                                                         : 0,
        .is_for_programs = !is_text,
        .take_part = print_part,
        .context = &printer};

    printer.report = (struct report){.engine = engine,
                                     .query = &options->query,
                                     .table = &table,
                                     .comparison = comparison,
                                     .has_more_parts = true};
    if (comparison)
        comparison_fill(comparison, &table);
    else
        table_fill(&table, engine);
    printer.report.has_more_parts = false;
    print_part(&printer, &table);
    if (printer.write == report_write_csv && !table.view->is_about_all)
        print_hidden_gaps(&printer.report);
    table_free(&table);
    return message_finish_output();
}

static int print_comparison(struct comparison *comparison, const struct query_engine *engine,
                            const struct options *options)
{
    int status = comparison->is_void ? STATUS_FAILURE : print_table(engine, comparison, options);
    AUTO_FREE char *text = comparison_describe(comparison);

    if (comparison->is_void) {
        message_print("%s", text);
    } else if (!status && options->has_growth_limit &&
               comparison->growth_percent > options->growth_limit_percent) {
        message_print("%s has grown by more than %g%%: %s", metric_get(options->query.metric)->name,
                      options->growth_limit_percent, text);
        status = STATUS_GROWN;
    }
    return status;
}

int print_report(const struct profile *profile, const struct baseline *baseline,
                 const struct options *given)
{
    struct options chosen = *given;
    const struct options *options = &chosen;
    struct query_engine engine = {.profile = profile};
    struct comparison comparison = {0};
    struct error error;

    chosen.query = choose_query(profile, given);
    if (baseline && overview_lacks(baseline->profile, chosen.query.metric))
        chosen.query = choose_query(baseline->profile, given);
    if (!print_report_check(profile, options, &error) ||
        (baseline && !print_report_check(baseline->profile, options, &error)))
        return message_fail(&error);
    if (baseline)
        comparison_init(&comparison, baseline, &engine);
    query_run(&engine, &options->query);
    if (baseline)
        comparison_run(&comparison);

    int status = baseline ? print_comparison(&comparison, &engine, options)
                          : print_table(&engine, NULL, options);

    comparison_free(&comparison);
    query_engine_free(&engine);
    return status;
}
