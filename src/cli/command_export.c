#include <unistd.h>

#include "base/text.h"
#include "cli/export_file.h"
#include "cli/message.h"
#include "cli/print_report.h"
#include "cli/snapshot_source.h"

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

static int export(const struct snapshot_source *source)
{
    const struct options *options = source->options;
    struct query_engine engine = {.profile = &source->profile};
    struct export_request request = {&engine, options->query, options->limit, options->labels.items,
                                     options->labels.count};
    struct error error = {""};
    int status = STATUS_SUCCESS;

    if (!print_report_check(&source->profile, options, &error))
        return message_fail(&error);
    if (!is_to_file(options)) {
        choose_format(options)->write(stdout, &request);
        status = message_finish_output();
    } else if (!export_file_write(options->output, choose_format(options), &request, &error)) {
        status = STATUS_FAILURE;
    }
    if (error.message[0])
        message_print("%s", error.message);
    if (engine.query.keeps_gains)
        message_print(
            "stacks with a negative amount are left out, since that format can't show them");
    query_engine_free(&engine);
    return status;
}

static bool check_options(const struct options *options, struct error *error)
{
    const struct export_format *format = choose_format(options);

    if (is_to_file(options) && !options->has_format && !export_format_infer(options->output) &&
        strchr(text_base_name(options->output), '.') && !text_ends_with(options->output, ".txt"))
        return error_set(error, "that name implies no format; end it in .svg, .pb.gz, "
                                ".speedscope.json or .folded, or add --format");
    if (options->labels.count && format->write != pprof_write)
        return error_set(error, "only pprof has labels; add --format pprof");
    if (options->limit && format->write != folded_write)
        return error_set(error, "--limit is for folded stacks; narrow the rest with --filter");
    return !format->is_binary || is_to_file(options) || !isatty(STDOUT_FILENO) ||
           error_set(error, "%s is binary, and standard output is a terminal; add -o FILE",
                     format->name);
}

static int run(const struct options *options)
{
    struct error error;

    if (check_options(options, &error))
        return snapshot_source_use(options, export);
    message_fail(&error);
    return STATUS_USAGE;
}

const struct command command_export = {
    .name = "export",
    .usage = "FILE|- [--format folded|svg|pprof|speedscope] [-o OUT] [OPTION...]",
    .summary = "Write a snapshot's stacks as a flame graph, or for other tools",
    .takes = TAKES_OUTPUT | TAKES_SYMBOLS | TAKES_MEMORY | TAKES_RANGE | TAKES_QUERY |
             TAKES_FORMAT | TAKES_LABELS,
    .formats = {"folded", "svg", "pprof", "speedscope"},
    .run = run,
};
