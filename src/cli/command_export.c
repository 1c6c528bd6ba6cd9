#include <errno.h>
#include <sys/stat.h>

#include "cli/message.h"
#include "cli/output_file.h"
#include "cli/print_report.h"
#include "cli/snapshot_source.h"
#include "export/folded.h"

static void write_folded(FILE *out, const struct snapshot_source *source)
{
    struct query_engine engine = {.profile = &source->profile};

    folded_write(out, &engine, &source->options->query, source->options->limit);
    query_engine_free(&engine);
}

static bool write_file(const struct snapshot_source *source, struct error *error)
{
    struct output_file file;

    if (!output_file_open(&file, source->options->output, DEFFILEMODE, error))
        return false;

    FILE *out = fdopen(file.fd, "w");
    bool is_written = out != NULL;

    if (out) {
        file.fd = -1;
        write_folded(out, source);
        is_written = !ferror(out);
        is_written = fclose(out) == 0 && is_written;
    }
    if (is_written) {
        output_file_mention_kept(&file);
    } else {
        error_format(error, "%s", strerror(errno));
        output_file_explain(&file, error);
        output_file_undo(&file);
    }
    output_file_free(&file);
    return is_written;
}

static int export(const struct snapshot_source *source)
{
    const char *output = source->options->output;
    struct error error;

    if (!print_report_check(&source->profile, source->options, &error))
        return message_fail(&error);
    if (output && strcmp(output, "-") != 0)
        return write_file(source, &error) ? STATUS_SUCCESS : message_fail(&error);
    write_folded(stdout, source);
    return message_finish_output();
}

static int run(const struct options *options)
{
    return snapshot_source_use(options, export);
}

const struct command command_export = {
    .name = "export",
    .usage = "FILE|- --format folded [-o OUT] [OPTION...]",
    .summary = "Write a snapshot's stacks for other tools",
    .takes = TAKES_OUTPUT | TAKES_SYMBOLS | TAKES_MEMORY | TAKES_RANGE | TAKES_QUERY | TAKES_FORMAT,
    .formats = {"folded"},
    .run = run,
};
