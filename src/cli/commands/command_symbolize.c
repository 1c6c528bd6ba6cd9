/* Copies a snapshot block by block, and appends the symbols that were found. */
#include <errno.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/files/output_file.h"
#include "cli/files/snapshot_source.h"
#include "cli/message.h"
#include "store/snapshot/snapshot_writer.h"

struct job {
    struct snapshot_source source;
    struct resymbolizer resymbolizer;
    struct catalog frames; /* of every epoch, each with its best symbol */
    struct output_file file;
    struct snapshot_writer writer;
    bool is_in_place; /* `file` is then a temporary one beside the original */
};

static void look_up_frames(struct job *job)
{
    resymbolizer_run(&job->resymbolizer, &job->frames, 1);
    catalog_free(&job->frames);
    catalog_init(&job->frames);
}

/* A frame's symbol may come in a later epoch, so frames are looked up as late as memory allows. */
static void gather_frames(void *context, const struct catalog *epoch)
{
    struct job *job = context;
    struct catalog_copy copy = {.from = epoch, .to = &job->frames};

    for (uint32_t id = 1; id < catalog_count(epoch, TABLE_FRAME); id++)
        catalog_copy_entry(&copy, TABLE_FRAME, id);
    catalog_copy_reset(&copy);
    if (catalog_bytes(&job->frames) > job->source.profile.cap_bytes / 4)
        look_up_frames(job);
}

static bool copy_records(void *context, const byte_vec *records, struct error *error)
{
    struct job *job = context;

    return snapshot_writer_append(&job->writer, records->items, records->count, error) ||
           output_file_explain(&job->file, error);
}

static bool is_same_file(int fd, const char *path)
{
    struct stat first;
    struct stat second;

    return fstat(fd, &first) == 0 && stat(path, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

static bool open_output(struct job *job, const struct options *options, struct error *error)
{
    const char *output = options->output ? options->output : options->file;

    job->is_in_place = strcmp(output, "-") != 0 && is_same_file(job->source.fd, output);
    if (job->is_in_place && !job->source.size_bytes)
        return error_set(error, "%s is empty or not a regular file; name the result with -o",
                         output);

    AUTO_FREE char *path =
        job->is_in_place ? memory_format("%s.%d.tmp", output, getpid()) : memory_copy_text(output);
    bool is_open = output_file_open(&job->file, path, S_IRUSR | S_IWUSR, error);

    return is_open &&
           (!isatty(job->file.fd) ||
            error_set(error,
                      "a snapshot is binary, and won't go to a terminal; name a file with -o"));
}

static bool convert(struct job *job, struct error *error)
{
    struct snapshot_source *source = &job->source;

    source->profile.is_stats_only = true;
    source->on_block = copy_records;
    source->load.ticks.on_epoch_end = gather_frames;
    source->context = source->load.ticks.context = job;
    if (!snapshot_source_read_all(source, error))
        return false;
    gather_frames(job, &source->load.ticks.epoch);
    look_up_frames(job);
    return copy_records(job, &job->resymbolizer.ticks.out, error) &&
           ((snapshot_writer_flush(&job->writer, error) && output_file_close(&job->file, error)) ||
            output_file_explain(&job->file, error));
}

/* The original gets its second name before the new file takes the first. */
static bool replace_original(struct job *job, const char *path, struct error *error)
{
    struct output_file place;

    if (!output_file_open(&place, path, S_IRUSR | S_IWUSR, error))
        return false;

    bool is_replaced = rename(job->file.path, place.path) == 0;

    if (is_replaced) {
        output_file_mention_kept(&place);
    } else {
        error_format(error, "can't replace %s: %s; name the result with -o", path, strerror(errno));
        output_file_undo(&place);
    }
    output_file_free(&place);
    return is_replaced;
}

static bool finish(struct job *job, const struct options *options, struct error *error)
{
    const char *output = options->output ? options->output : options->file;
    const struct resymbolizer *found = &job->resymbolizer;
    size_t printed = 0;

    message_print_notices(&job->source.profile.session, &printed);
    printed = 0;
    message_print_notices(&found->ticks.session, &printed);
    if (!found->improved_frames && found->unnamed_frames)
        return error_set(error,
                         "no file has better symbols and a matching build-id, so nothing was "
                         "written; `dprof info` lists the build-ids that --symbols must hold");
    if (job->is_in_place && !found->improved_frames) {
        message_print("%s has names throughout, and no file adds to them; it is unchanged", output);
        output_file_undo(&job->file);
        return true;
    }
    if (job->is_in_place && !replace_original(job, output, error))
        return false;
    output_file_mention_kept(&job->file);
    message_print("improved %s addresses in %zu module%s; wrote %s",
                  units_format(UNIT_COUNT, (int64_t)found->improved_frames).text,
                  found->improved_modules, found->improved_modules == 1 ? "" : "s",
                  output_file_is_standard(&job->file) ? "to standard output" : output);
    return true;
}

static int run(const struct options *options)
{
    struct job job = {.file.fd = -1};
    struct error error;

    signal(SIGXFSZ, SIG_IGN);
    catalog_init(&job.frames);
    resymbolizer_init(&job.resymbolizer, options->symbol_places.items,
                      options->symbol_places.count);
    resymbolizer_allow_downloads(&job.resymbolizer);

    bool is_done =
        snapshot_source_open(&job.source, options, &error) && open_output(&job, options, &error);

    snapshot_writer_init(&job.writer, job.file.fd);
    is_done = is_done && convert(&job, &error) && finish(&job, options, &error);
    if (!is_done)
        output_file_undo(&job.file);
    snapshot_writer_free(&job.writer);
    output_file_free(&job.file);
    resymbolizer_free(&job.resymbolizer);
    catalog_free(&job.frames);
    snapshot_source_free(&job.source);
    return is_done ? STATUS_SUCCESS : message_fail(&error);
}

const struct command command_symbolize = {
    .name = "symbolize",
    .usage = "FILE [--symbols DIR] [-o OUT]",
    .summary = "Add names and lines to a snapshot, from files that match by build-id",
    .takes = TAKES_OUTPUT | TAKES_SYMBOLS,
    .run = run,
};
