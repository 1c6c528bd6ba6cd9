#include "cli/files/snapshot_source.h"
#include "cli/print_report.h"

static int print(const struct snapshot_source *source)
{
    return print_report(&source->profile, snapshot_source_baseline(source), source->options);
}

static int run(const struct options *options)
{
    return snapshot_source_use(options, print);
}

const struct command command_report = {
    .name = "report",
    .usage = "FILE|- [--view VIEW] [--format text|csv|json] [OPTION...]",
    .summary = "Print one view of a snapshot",
    .takes = TAKES_SYMBOLS | TAKES_MEMORY | TAKES_RANGE | TAKES_QUERY | TAKES_VIEW | TAKES_FORMAT,
    .formats = {"text", "csv", "json"},
    .run = run,
};
