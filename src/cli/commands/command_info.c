#include "cli/files/snapshot_source.h"
#include "cli/message.h"
#include "export/info.h"

static int print(const struct snapshot_source *source)
{
    if (!strcmp(source->options->format, "json"))
        info_write_json(stdout, &source->profile, source->load.blocks.version);
    else
        info_write_text(stdout, &source->profile, source->load.blocks.version);
    return message_finish_output();
}

static int run(const struct options *options)
{
    return snapshot_source_use(options, print);
}

const struct command command_info = {
    .name = "info",
    .usage = "FILE|- [--format text|json]",
    .summary = "Say what a snapshot holds, and where it came from",
    .takes = TAKES_SYMBOLS | TAKES_MEMORY | TAKES_RANGE | TAKES_FORMAT,
    .formats = {"text", "json"},
    .run = run,
};
