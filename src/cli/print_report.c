#include "cli/print_report.h"

#include "cli/message.h"
#include "export/report.h"

enum {
    TEXT_ROWS = 25,
};

bool print_report_check(const struct profile *profile, const struct options *options,
                        struct error *error)
{
    const struct query *query = &options->query;

    if (query->metric != METRIC_CPU && !profile->has_metric[metric_source(query->metric)])
        return error_set(error, "the profile has no %s data; it was collected with `-c %s`",
                         metric_get(query->metric)->name,
                         session_get(&profile->session, "collect"));
    for (uint32_t id = 0; id < catalog_count(&profile->catalog, TABLE_THREAD); id++)
        if (query_matches_thread(query, &profile->catalog, id))
            return true;
    return error_set(error, "no thread has the name or id '%s'; `--view threads` lists them",
                     query->thread);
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
                          .limit = options->has_limit ? options->limit
                                   : is_text          ? TEXT_ROWS
                                                      : 0,
                          .take_part = print_part,
                          .context = &printer};
    struct error error;

    if (!print_report_check(profile, options, &error))
        return message_fail(&error);
    printer.report = (struct report){
        .engine = &engine, .query = &options->query, .table = &table, .has_more_parts = true};
    table_fill(&table, &engine, &options->query);
    printer.report.has_more_parts = false;
    print_part(&printer, &table);

    int status = message_finish_output();

    vec_free(&table.rows);
    query_engine_free(&engine);
    return status;
}
