#include "cli/print_report.h"

#include "cli/message.h"
#include "export/report.h"
#include "query/overview.h"

enum {
    TEXT_ROWS = 25,
};

bool print_report_check(const struct profile *profile, const struct options *options,
                        struct error *error)
{
    const struct query *query = &options->query;
    const char *reason = overview_why_unseen(profile, query->metric);
    bool is_lacking = overview_lacks(profile, query->metric) && options->view != &view_summary;

    if (is_lacking && metric_get(query->metric)->marker && *reason)
        return error_set(error, "the profile has no %s data, since %s can't be seen: %s",
                         metric_get(query->metric)->name,
                         metric_is_of_memory(query->metric) ? "the heap" : "that", reason);
    if (is_lacking)
        return error_set(error, "the profile has no %s data; it was collected with `-c %s`",
                         metric_get(query->metric)->name,
                         session_get(&profile->session, "collect"));
    for (uint32_t id = 0; id < catalog_count(&profile->catalog, TABLE_THREAD); id++)
        if (query_matches_thread(&query->only, &profile->catalog, id))
            return true;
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

int print_report(const struct profile *profile, const struct options *options)
{
    const char *format = options->format ? options->format : "text";
    bool is_text = !strcmp(format, "text");
    struct query_engine engine = {.profile = profile};
    struct printer printer = {.write = is_text                  ? report_write_text
                                       : !strcmp(format, "csv") ? report_write_csv
                                                                : report_write_json};
    struct table table = {.view = options->view,
                          .limit = options->has_limit                      ? options->limit
                                   : is_text && !options->view->is_outline ? TEXT_ROWS
                                                                           : 0,
                          .is_for_programs = !is_text,
                          .take_part = print_part,
                          .context = &printer};
    struct error error;

    if (!print_report_check(profile, options, &error))
        return message_fail(&error);
    printer.report = (struct report){
        .engine = &engine, .query = &options->query, .table = &table, .has_more_parts = true};
    query_run(&engine, &options->query);
    table_fill(&table, &engine);
    printer.report.has_more_parts = false;
    print_part(&printer, &table);

    int status = message_finish_output();

    table_free(&table);
    query_engine_free(&engine);
    return status;
}
