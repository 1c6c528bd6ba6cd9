#include <unistd.h>

#include "base/text.h"
#include "cli/files/export_file.h"
#include "cli/files/snapshot_source.h"
#include "cli/message.h"
#include "export/pyroscope.h"
#include "query/resources/overview.h"

static bool is_to_file(const struct options *options)
{
    return options->output && strcmp(options->output, "-") != 0;
}

static const struct export_format *choose_format(const struct options *options)
{
    const struct export_format *inferred =
        is_to_file(options) && !options->has_format ? export_format_infer(options->output) : NULL;

    return inferred ? inferred : export_format_find(options->format);
}

static void print_remarks(const struct snapshot_source *source, const struct query_engine *engine)
{
    const struct export_format *format = choose_format(source->options);
    struct error remark;

    if (engine->query.keeps_gains)
        message_print(
            "stacks with a negative amount are left out, since that format can't show them");
    if (snapshot_source_baseline(source) && !format->compares)
        message_print("%s can't hold a comparison, so it has the second weights alone; svg and "
                      "folded have both",
                      format->name);
    if (format->write == pprof_write_for_pyroscope &&
        !pyroscope_check_age(overview_start_ns(engine), &remark))
        message_print("%s", remark.message);
}

static int export(const struct snapshot_source *source)
{
    const struct options *options = source->options;
    const struct export_format *format = choose_format(options);
    struct query_engine engine = {.profile = &source->profile};
    struct error remark = {""};
    struct export_request request = {.engine = &engine,
                                     .query = options->query,
                                     .limit = options->limit,
                                     .labels = options->labels.items,
                                     .label_count = options->labels.count,
                                     .baseline = snapshot_source_baseline(source),
                                     .remark = &remark};
    struct error error = {""};
    int status = STATUS_SUCCESS;

    if (!snapshot_source_check(source, &error))
        return message_fail(&error);
    if (!is_to_file(options)) {
        format->write(stdout, &request);
        status = message_finish_output();
    } else if (!export_file_write(options->output, format, &request, &error)) {
        status = STATUS_FAILURE;
    }
    if (error.message[0])
        message_print("%s", error.message);
    if (remark.message[0])
        message_print("%s", remark.message);
    print_remarks(source, &engine);
    query_engine_free(&engine);
    return status;
}

static bool check_options(const struct options *options, struct error *error)
{
    const struct export_format *format = choose_format(options);

    if (is_to_file(options) && !options->has_format && !export_format_infer(options->output) &&
        strchr(text_base_name(options->output), '.') &&
        !text_has_extension(options->output, ".txt"))
        return error_set(error, "that name implies no format; end it in .svg, .pb.gz, "
                                ".speedscope.json or .folded, or add --format");
    if (format->write == pprof_write_for_pyroscope &&
        !pyroscope_check_labels(options->labels.items, options->labels.count, error))
        return false;
    if (options->labels.count && format->write != pprof_write &&
        format->write != pprof_write_for_pyroscope)
        return error_set(error, "only pprof has labels; add --format pprof");
    if (options->limit && format->write != folded_write)
        return error_set(error,
                         "--limit is for folded stacks; reduce the other formats with --filter");
    return !format->is_binary || is_to_file(options) || !isatty(STDOUT_FILENO) ||
           error_set(error, "%s is binary, and standard output is a terminal; add -o FILE",
                     format->name);
}

static int run(const struct options *options)
{
    return snapshot_source_use(options, export);
}

const struct command command_export = {
    .name = "export",
    .usage = "FILE|- [--format folded|svg|pprof|pyroscope|speedscope] [-o OUT] [OPTION...]",
    .summary = "Write a snapshot's stacks as a flame graph, or for other tools",
    .takes = TAKES_OUTPUT | TAKES_SYMBOLS | TAKES_MEMORY | TAKES_RANGE | TAKES_QUERY |
             TAKES_FORMAT | TAKES_LABELS,
    .formats = {"folded", "svg", "pprof", "pyroscope", "speedscope"},
    .check = check_options,
    .run = run,
};
