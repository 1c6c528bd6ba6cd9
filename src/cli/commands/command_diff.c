#include "base/text.h"
#include "cli/files/export_file.h"
#include "cli/files/snapshot_source.h"
#include "cli/files/source_file.h"
#include "cli/message.h"
#include "cli/print_report.h"
#include "query/unseen/notices.h"
#include "tui/tui.h"

#define NAME_TWO_SIDES                                                                             \
    "name two files, or one with both --old and --new, or folded stacks with two weights each"

static struct feed_status pull(void *context)
{
    (void)context;
    return (struct feed_status){.state = FEED_ENDED, .label = "DIFF"};
}

static int show(const struct snapshot_source *new, const struct baseline *baseline,
                const char *name)
{
    const struct options *options = new->options;
    struct signals signals = {.fd = -1};
    struct feed feed = {.profile = &new->profile,
                        .baseline = baseline,
                        .baseline_name = name,
                        .pull = pull,
                        .ready_fd = -1,
                        .signals = &signals,
                        .export = export_file_from_screen,
                        .read_source = source_file_read,
                        .source_folders = &options->source_folders};
    struct error error;

    if (!options_show_screen(options))
        return print_report(&new->profile, baseline, options);

    bool has_run = tui_check(&error) && signals_open(&signals, 0, &error) &&
                   tui_run(&feed, &options->query, options->view, &error);

    signals_close(&signals);
    return has_run ? STATUS_SUCCESS : message_fail(&error);
}

static bool load_side(struct snapshot_source *source, const struct options *options, size_t side,
                      struct error *error)
{
    struct options own = *options;

    own.file = options->files[MIN(side, options->file_count - 1)];
    if (options->side_ranges[side].to_ns)
        own.query.range = options->side_ranges[side];
    return snapshot_source_load(source, &own, error) &&
           (snapshot_source_check(source, error) ||
            error_set(error, "%s: %s", own.file, error->message));
}

static int compare_sides(struct snapshot_source sources[SIDE_COUNT], const struct options *options)
{
    struct snapshot_source *old = &sources[SIDE_OLD];
    struct snapshot_source *new = &sources[SIDE_NEW];
    struct error error;

    for (size_t side = 0; side < SIDE_COUNT; side++) {
        if (!load_side(&sources[side], options, side, &error))
            return message_fail(&error);
        if (snapshot_source_baseline(&sources[side])) {
            message_print("%s has two weights on each line, and so is a comparison; name it alone",
                          sources[side].options->file);
            return STATUS_FAILURE;
        }
    }
    if (old->options->query.metric != new->options->query.metric) {
        message_print("one is a snapshot, and the other folded stacks; say what those count, as in "
                      "`--metric cpu` for nanoseconds");
        return STATUS_FAILURE;
    }

    size_t printed = new->profile.session.notices.count;

    folded_weights_align(&old->profile, &new->profile);
    notices_add_for_comparison(&old->profile, &new->profile, &new->options->query,
                               options_fixed_view(new->options));
    message_print_notices(&new->profile.session, &printed);
    return show(new, &(struct baseline){&old->profile, old->options->query.range, options->basis},
                text_base_name(options->files[0]));
}

static int compare_columns(struct snapshot_source *source, const struct options *options)
{
    struct error error;
    bool is_loaded = load_side(source, options, SIDE_NEW, &error);

    if (!is_loaded && source->load.folded)
        return message_fail(&error);
    if (snapshot_source_baseline(source))
        return show(source, snapshot_source_baseline(source), SNAPSHOT_SOURCE_BASELINE_NAME);
    message_print(NAME_TWO_SIDES);
    return STATUS_USAGE;
}

static bool names_one_side(const struct options *options)
{
    return options->file_count == 1 && !options->side_ranges[SIDE_OLD].to_ns &&
           !options->side_ranges[SIDE_NEW].to_ns;
}

static bool check_options(const struct options *options, struct error *error)
{
    const struct time_range *ranges = options->side_ranges;

    if (options->file_count > SIDE_COUNT ||
        (options->file_count == 1 && !ranges[SIDE_OLD].to_ns != !ranges[SIDE_NEW].to_ns))
        return error_set(error, NAME_TWO_SIDES);
    if (!names_one_side(options) && !strcmp(options->files[0], "-") &&
        !strcmp(options->files[options->file_count - 1], "-"))
        return error_set(error, "standard input can be only one of the two");
    return options->view->naming[0] ||
           error_set(error, "the %s view is no table of amounts, so it can't be compared",
                     options->view->name);
}

static int run(const struct options *options)
{
    struct snapshot_source sources[SIDE_COUNT] = {0};
    int status = names_one_side(options) ? compare_columns(&sources[SIDE_NEW], options)
                                         : compare_sides(sources, options);

    for (size_t side = 0; side < SIDE_COUNT; side++)
        snapshot_source_free(&sources[side]);
    return status;
}

const struct command command_diff = {
    .name = "diff",
    .usage = "OLD NEW [--view VIEW] [--format text|csv|json] [OPTION...]",
    .summary = "Compare two snapshots, or two ranges of one",
    .takes = TAKES_FILES | TAKES_COMPARISON | TAKES_SYMBOLS | TAKES_MEMORY | TAKES_RANGE |
             TAKES_QUERY | TAKES_VIEW | TAKES_FORMAT | TAKES_SCREEN,
    .formats = {"text", "csv", "json"},
    .check = check_options,
    .run = run,
};
