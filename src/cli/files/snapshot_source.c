#include "cli/files/snapshot_source.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/os/io.h"
#include "base/text.h"
#include "cli/message.h"
#include "cli/print_report.h"
#include "query/unseen/notices.h"

#define PROGRESS_INTERVAL_NS (300 * NS_PER_MS)

static bool is_standard_input(const struct snapshot_source *source)
{
    return !strcmp(source->options->file, "-");
}

static bool name_file(const struct snapshot_source *source, struct error *error)
{
    return error_set(error, "%s: %s",
                     is_standard_input(source) ? "standard input" : source->options->file,
                     error->message);
}

bool snapshot_source_open(struct snapshot_source *source, const struct options *options,
                          struct error *error)
{
    struct stat status;

    *source = (struct snapshot_source){.options = &source->adapted, .adapted = *options};
    profile_init(&source->profile, options->max_memory_bytes, options->query.range);
    profile_init(&source->old_profile, options->max_memory_bytes, options->query.range);
    source->baseline = (struct baseline){&source->old_profile, options->query.range, BASIS_TOTALS};
    resymbolizer_init(&source->resymbolizer, options->symbol_places.items,
                      options->symbol_places.count);
    tick_reader_init(&source->symbol_reader, &source->profile);
    source->fd = is_standard_input(source) ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                                           : open(options->file, O_RDONLY | O_CLOEXEC | O_NOCTTY);

    int cause = errno;

    snapshot_load_init(&source->load, source->fd, &source->profile);
    source->load.old_profile = &source->old_profile;
    source->load.name =
        is_standard_input(source) ? "standard input" : text_base_name(options->file);
    if (options->command->takes & TAKES_QUERY)
        source->load.folded_metric = options->has_metric ? options->query.metric : METRIC_WEIGHT;
    if (source->fd < 0)
        return error_set(
            error, "can't read %s: %s%s", options->file, strerror(cause),
            cause == EACCES ? "; a snapshot is readable only by the user who recorded it" : "");
    if (isatty(source->fd)) {
        error_format(error, "it is a terminal; pipe a snapshot in, or name a file");
        return name_file(source, error);
    }
    if (fstat(source->fd, &status) == 0 && S_ISREG(status.st_mode))
        source->size_bytes = (uint64_t)status.st_size;
    return true;
}

void snapshot_source_free(struct snapshot_source *source)
{
    if (!source->options)
        return;
    snapshot_load_free(&source->load);
    tick_reader_free(&source->symbol_reader);
    resymbolizer_free(&source->resymbolizer);
    profile_free(&source->profile);
    profile_free(&source->old_profile);
    io_close(&source->fd);
}

static void add_notices(struct snapshot_source *source)
{
    const struct session *old = &source->old_profile.session;

    for (size_t i = 0; i < old->notices.count; i++)
        session_add_warning(&source->profile.session, old->notices.items[i]);
    if (snapshot_source_baseline(source) && (source->options->command->takes & TAKES_VIEW))
        notices_add_for_comparison(&source->old_profile, &source->profile, &source->options->query,
                                   options_fixed_view(source->options));
    if (source->options->command->takes & TAKES_QUERY)
        notices_add_for_merge(&source->profile, &source->options->query,
                              options_fixed_view(source->options),
                              source->options->command->takes & TAKES_VIEW);
}

enum load_status snapshot_source_step(struct snapshot_source *source, struct error *error)
{
    enum load_status status = snapshot_load_step(&source->load, error);

    if (status == LOAD_FAILED)
        name_file(source, error);
    if (source->load.folded)
        source->adapted.query.metric = source->load.folded_metric;
    if (status == LOAD_DONE)
        add_notices(source);
    return status;
}

const struct baseline *snapshot_source_baseline(const struct snapshot_source *source)
{
    return snapshot_load_is_paired(&source->load) ? &source->baseline : NULL;
}

bool snapshot_source_check(const struct snapshot_source *source, struct error *error)
{
    return print_report_check(&source->profile, source->options, error) &&
           (!snapshot_source_baseline(source) ||
            print_report_check(&source->old_profile, source->options, error));
}

void snapshot_source_wait(const struct snapshot_source *source)
{
    clock_poll_until(&(struct pollfd){.fd = source->fd, .events = POLLIN}, 1, INT64_MAX);
}

unsigned snapshot_source_percent(const struct snapshot_source *source)
{
    return source->size_bytes
               ? (unsigned)MIN(source->load.blocks.offset * 100 / source->size_bytes, 100)
               : 0;
}

void snapshot_source_add_symbols(struct snapshot_source *source)
{
    byte_vec *records = &source->resymbolizer.ticks.out;
    struct error error;

    if (!source->options->symbol_places.count)
        return;
    if (source->resymbolized_generation != source->profile.generation)
        source->resymbolized_frames = 0;
    resymbolizer_run(&source->resymbolizer, &source->profile.catalog, source->resymbolized_frames);
    source->resymbolized_generation = source->profile.generation;
    source->resymbolized_frames = catalog_count(&source->profile.catalog, TABLE_FRAME);
    if (!tick_reader_apply(&source->symbol_reader, records->items, records->count, &error))
        session_add_warning(&source->profile.session, error.message);
    records->count = 0;
}

bool snapshot_source_check_range(const struct snapshot_source *source, struct error *error)
{
    const struct profile *profile = &source->profile;

    if (profile->slices.count || !profile->seen_end_ns)
        return true;
    error_format(error, "no 100 ms step starts in that range; the recording is %s long",
                 units_format(UNIT_NS, (int64_t)profile->seen_end_ns).text);
    return name_file(source, error);
}

static void show_progress(const struct snapshot_source *source)
{
    struct label clock = units_format_clock(source->profile.seen_end_ns);

    if (source->size_bytes)
        message_show_status("dprof: reading, %u%% (%s of the recording)",
                            snapshot_source_percent(source), clock.text);
    else
        message_show_status("dprof: reading, %s so far", clock.text);
}

bool snapshot_source_read_all(struct snapshot_source *source, struct error *error)
{
    uint64_t show_ns = clock_now_ns() + PROGRESS_INTERVAL_NS;
    bool has_shown = false;
    enum load_status status;

    while ((status = snapshot_source_step(source, error)) == LOAD_PROGRESS || status == LOAD_WAIT) {
        if (status == LOAD_WAIT) {
            snapshot_source_wait(source);
        } else if (source->on_block &&
                   !source->on_block(source->context, &source->load.blocks.block, error)) {
            status = LOAD_FAILED;
            break;
        } else if (clock_now_ns() >= show_ns) {
            show_progress(source);
            has_shown = true;
            show_ns = clock_now_ns() + PROGRESS_INTERVAL_NS;
        }
    }
    if (has_shown)
        message_clear_status();
    return status == LOAD_DONE && snapshot_source_check_range(source, error);
}

static void let_pass(int number)
{
    (void)number;
}

/* Ctrl-C reaches the recorder at the other end of a pipe too, which then finishes the snapshot. The
 * first one is therefore no reason to give up what has been read. */
static bool read_through_interrupt(struct snapshot_source *source, struct error *error)
{
    if (!source->size_bytes)
        sigaction(SIGINT,
                  &(struct sigaction){.sa_handler = let_pass,
                                      .sa_flags = (int)(SA_RESETHAND | SA_RESTART)},
                  NULL);
    return snapshot_source_read_all(source, error);
}

static void print_notices(const struct snapshot_source *source)
{
    const struct session *session = &source->profile.session;
    size_t printed = 0;

    if (source->options->file_count < 2)
        message_print_notices(session, &printed);
    for (size_t i = printed; i < session->notices.count; i++)
        message_print("%s: %s", source->options->file, session->notices.items[i]);
}

bool snapshot_source_load(struct snapshot_source *source, const struct options *options,
                          struct error *error)
{
    if (!snapshot_source_open(source, options, error) || !read_through_interrupt(source, error))
        return false;
    snapshot_source_add_symbols(source);
    print_notices(source);
    if (options->symbol_places.count && !source->resymbolizer.improved_frames)
        message_print("--symbols added nothing; `dprof info` lists the build-ids that debug "
                      "files must have");
    return true;
}

int snapshot_source_use(const struct options *options,
                        int (*use)(const struct snapshot_source *source))
{
    struct snapshot_source source;
    struct error error;
    int status =
        snapshot_source_load(&source, options, &error) ? use(&source) : message_fail(&error);

    snapshot_source_free(&source);
    return status;
}
