#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"
#include "cli/files/output_file.h"
#include "cli/files/snapshot_source.h"
#include "cli/message.h"
#include "store/compact/merger.h"

enum {
    MAX_INPUTS = 10000,
};

static void plan(struct merger *merger, const struct snapshot_source *source)
{
    const char *name = text_base_name(source->options->file);
    AUTO_FREE char *stem = memory_format("%.*s", output_file_stem_length(name), name);

    merger_plan(merger, &source->profile, stem);
}

/* Each input is read twice: for the plan, and then for its cells. */
static bool read_inputs(struct merger *merger, bool is_planned, const struct options *options,
                        struct error *error)
{
    struct options own = *options;
    bool is_read = true;

    for (size_t i = 0; is_read && i < options->file_count; i++) {
        struct snapshot_source source;

        own.file = options->files[i];
        is_read = snapshot_source_open(&source, &own, error) &&
                  (source.size_bytes ||
                   error_set(error, "%s is empty or no file; each is read twice", own.file)) &&
                  snapshot_source_read_all(&source, error);
        if (is_read && is_planned)
            merger_add(merger, i, &source.profile);
        else if (is_read)
            plan(merger, &source);
        snapshot_source_free(&source);
    }
    return is_read;
}

static bool merge(struct profile *profile, const struct options *options, struct error *error)
{
    struct merger merger = {0};
    bool is_merged = read_inputs(&merger, false, options, error);

    if (is_merged) {
        merger_start(&merger, profile);
        is_merged = read_inputs(&merger, true, options, error);
    }
    if (is_merged)
        merger_finish(&merger);
    merger_free(&merger);
    return is_merged;
}

static bool check_options(const struct options *options, struct error *error)
{
    if (!options->output)
        return error_set(error, "name the merged file with -o");
    if (!strcmp(options->output, "-") && isatty(STDOUT_FILENO))
        return error_set(error, "a snapshot is binary, and standard output is a terminal");
    return options->file_count <= MAX_INPUTS ||
           error_set(error, "at most %d files can be merged at once; merge the results again",
                     MAX_INPUTS);
}

/* The output is opened last, since it may be one of the inputs. */
static int run(const struct options *options)
{
    struct output_file file = {.fd = -1};
    struct profile profile;
    struct error error;
    uint64_t size_bytes = 0;
    size_t printed = 0;

    profile_init(&profile, options->max_memory_bytes, TIME_RANGE_ALL);

    bool is_written = merge(&profile, options, &error) &&
                      output_file_open(&file, options->output, S_IRUSR | S_IWUSR, &error) &&
                      output_file_write(&file, &profile, &size_bytes, &error);

    if (is_written) {
        message_print_notices(&profile.session, &printed);
        output_file_mention_kept(&file);
        message_print("merged %zu snapshot%s; wrote %s to %s", options->file_count,
                      options->file_count == 1 ? "" : "s",
                      units_format(UNIT_BYTES, (int64_t)size_bytes).text,
                      output_file_is_standard(&file) ? "standard output" : file.path);
    }
    output_file_free(&file);
    profile_free(&profile);
    return is_written ? STATUS_SUCCESS : message_fail(&error);
}

const struct command command_merge = {
    .name = "merge",
    .usage = "FILE... -o OUT [OPTION...]",
    .summary = "Join snapshots of many processes or hosts",
    .takes = TAKES_FILES | TAKES_OUTPUT | TAKES_MEMORY,
    .check = check_options,
    .run = run,
};
