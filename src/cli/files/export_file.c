#include "cli/files/export_file.h"

#include <errno.h>
#include <sys/stat.h>

#include "base/text.h"
#include "cli/files/output_file.h"
#include "export/report.h"

struct job {
    const struct export_format *format; /* with the request, or else the next two */
    const struct export_request *request;
    void (*write_report)(FILE *out, const struct report *report);
    struct report report;
};

static bool write_file(const char *path, const struct job *job, struct error *outcome)
{
    struct output_file file;

    if (!output_file_open(&file, path, DEFFILEMODE, outcome))
        return false;

    FILE *out = fdopen(file.fd, "w");
    bool is_written = out != NULL;

    if (out) {
        file.fd = -1;
        if (job->format)
            job->format->write(out, job->request);
        else if (job->write_report)
            job->write_report(out, &job->report);
        is_written = !ferror(out);
        is_written = fclose(out) == 0 && is_written;
    }
    error_format(outcome, "%s", is_written ? "" : strerror(errno));
    if (!is_written) {
        output_file_explain(&file, outcome);
        output_file_undo(&file);
    } else if (file.kept_path) {
        error_format(outcome, "the earlier %s is kept as %s", file.path, file.kept_path);
    }
    output_file_free(&file);
    return is_written;
}

bool export_file_write(const char *path, const struct export_format *format,
                       const struct export_request *request, struct error *outcome)
{
    return write_file(path, &(struct job){.format = format, .request = request}, outcome);
}

/* A plain .json is a table here, as in a report. */
static bool choose_form(const struct screen_export *shown, struct job *job, struct error *error)
{
    const char *path = shown->path;

    if (text_has_extension(path, ".json") && !text_has_extension(path, ".speedscope.json"))
        job->write_report = report_write_json;
    else if (text_has_extension(path, ".csv"))
        job->write_report = report_write_csv;
    else if (text_has_extension(path, ".txt"))
        job->write_report = report_write_text;
    else
        job->format = export_format_infer(path);
    if (job->format)
        return !shown->comparison || error_set(error, "A comparison goes to .txt, .csv or .json.");
    if (!job->write_report)
        return error_set(error,
                         "End it in .txt, .csv, .json, .svg, .pprof, .speedscope or .folded.");
    return job->write_report == report_write_text || shown->table->view->name ||
           error_set(error, "This table goes only to .txt.");
}

bool export_file_from_screen(const struct screen_export *shown, struct error *outcome)
{
    struct query_engine engine = {.profile = shown->engine->profile};
    struct export_request request = {.engine = &engine, .query = shown->engine->query};
    struct job job = {.request = &request,
                      .report = {.engine = shown->engine,
                                 .query = &shown->engine->query,
                                 .table = shown->table,
                                 .comparison = shown->comparison}};

    request.query.folds_recursion = false;

    bool is_written = choose_form(shown, &job, outcome) && write_file(shown->path, &job, outcome);

    if (is_written)
        error_format(outcome, "Wrote %s%s%s", shown->path, outcome->message[0] ? "; " : "",
                     outcome->message);
    query_engine_free(&engine);
    return is_written;
}
