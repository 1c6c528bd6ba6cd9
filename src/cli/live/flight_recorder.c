#include "cli/live/flight_recorder.h"

#include <errno.h>
#include <libgen.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"
#include "cli/live/live.h"
#include "cli/message.h"

enum {
    USUAL_MAX_FILES = 100,
    FORGETTING_FRACTION = 20, /* of the time that is kept; forgetting takes a pass over it all */
};

#define STEP_NS (250 * NS_PER_MS)
#define MAX_TRIGGER_GAP_NS (60 * NS_PER_S)

struct flight_recorder {
    const struct options *options;
    char *place; /* as -o gave it; a folder stays one even if it goes missing */
    struct live live;
    VEC(struct trigger) triggers;
    uint64_t judged_ns;       /* the triggers have seen the slices up to then */
    uint64_t next_trigger_ns; /* none fires before then */
    uint64_t next_rotation_ns;
    VEC(char *) paths; /* of the files that it has written and not removed, the oldest first */
};

static char *choose_path(const struct flight_recorder *recorder)
{
    AUTO_FREE char *stem = output_file_dated_stem(recorder->place, &recorder->live.profile.session);
    char *path = memory_format("%s" OUTPUT_SUFFIX, stem);
    struct stat status;

    for (int number = 2; lstat(path, &status) == 0; number++) {
        free(path);
        path = memory_format("%s_%d" OUTPUT_SUFFIX, stem, number);
    }
    return path;
}

static void remove_oldest(struct flight_recorder *recorder)
{
    size_t max_count =
        recorder->options->max_files ? recorder->options->max_files : USUAL_MAX_FILES;

    if (recorder->paths.count <= max_count)
        return;
    if (unlink(recorder->paths.items[0]) != 0 && errno != ENOENT)
        message_print("can't remove %s: %s", recorder->paths.items[0], strerror(errno));
    free(recorder->paths.items[0]);
    memmove(recorder->paths.items, recorder->paths.items + 1,
            --recorder->paths.count * sizeof *recorder->paths.items);
}

/* Whoever watches the folder sees only whole files. */
static bool write_file(const char *path, const struct profile *part, uint64_t *size_bytes,
                       struct error *error)
{
    AUTO_FREE char *partial_path = memory_format("%s.part", path);
    struct output_file file;
    bool is_written = output_file_open(&file, partial_path, S_IRUSR | S_IWUSR, error) &&
                      output_file_write(&file, part, size_bytes, error) &&
                      (rename(partial_path, path) == 0 ||
                       error_set(error, "can't rename %s: %s", partial_path, strerror(errno)));

    output_file_free(&file);
    return is_written;
}

/* Writes the slices that start before `end_ns`. Both texts may be NULL. */
static void write_part(struct flight_recorder *recorder, uint64_t end_ns, const char *ending,
                       const char *cause)
{
    struct profile *profile = &recorder->live.profile;
    char *path = choose_path(recorder);
    uint64_t size_bytes = 0;
    struct error error;

    if (recorder->options->keep_ns && profile->seen_end_ns > recorder->options->keep_ns)
        profile_forget_before(profile, MIN(profile->seen_end_ns - recorder->options->keep_ns,
                                           vec_last(&profile->slices).start_ns));

    struct profile part = *profile;

    part.slices.count = profile_slice_at(profile, end_ns);
    part.session = session_copy(&profile->session);
    if (ending)
        properties_set(&part.session, "ended_by", ending);
    if (cause)
        properties_set(&part.session, "trigger", cause);

    struct time_range covered = profile_covered(&part, TIME_RANGE_ALL);

    if (write_file(path, &part, &size_bytes, &error)) {
        message_print("wrote %s, %s, to %s%s%s",
                      units_format(UNIT_NS, (int64_t)(covered.to_ns - covered.from_ns)).text,
                      units_format(UNIT_BYTES, (int64_t)size_bytes).text, path,
                      cause ? ", for " : "", cause ? cause : "");
        vec_push(&recorder->paths, path);
        remove_oldest(recorder);
    } else {
        message_fail(&error);
        recorder->live.has_failed = true;
        free(path);
    }
    session_free(&part.session);
}

/* Returns the text of a trigger that has fired, or NULL. */
static const char *judge(struct flight_recorder *recorder)
{
    const struct profile *profile = &recorder->live.profile;
    const char *fired = NULL;

    for (size_t i = profile_slice_at(profile, recorder->judged_ns); i < profile->slices.count;
         i++) {
        const struct slice *slice = &profile->slices.items[i];

        vec_for_each (struct trigger, trigger, &recorder->triggers) {
            if (!trigger_advance(trigger, profile, slice))
                continue;
            if (slice->end_ns >= recorder->next_trigger_ns) {
                trigger->has_fired = true;
                fired = trigger->text;
            } else {
                session_add_warning(&recorder->live.profile.session,
                                    "a condition came true too soon after the last trigger, and "
                                    "fires only if it lasts; triggers are a minute apart, or the "
                                    "length of --keep");
            }
        }
        recorder->judged_ns = slice->end_ns;
    }
    if (fired)
        recorder->next_trigger_ns =
            recorder->judged_ns + MIN(recorder->options->keep_ns, MAX_TRIGGER_GAP_NS);
    return fired;
}

static void keep(struct flight_recorder *recorder, bool is_asked)
{
    struct profile *profile = &recorder->live.profile;
    uint64_t keep_ns = recorder->options->keep_ns;
    const char *cause = judge(recorder);

    if ((cause || is_asked) && !recorder->live.has_ended)
        write_part(recorder, PROFILE_NO_END, "trigger", cause ? cause : "SIGUSR1");
    else if (recorder->live.has_ended)
        write_part(recorder, PROFILE_NO_END, NULL, cause);
    else if (profile->seen_end_ns >
             profile->slices.items[0].start_ns + keep_ns + keep_ns / FORGETTING_FRACTION)
        profile_forget_before(
            profile, MIN(profile->seen_end_ns - keep_ns, vec_last(&profile->slices).start_ns));
}

static void rotate(struct flight_recorder *recorder, bool is_asked)
{
    struct profile *profile = &recorder->live.profile;

    for (; profile->seen_end_ns >= recorder->next_rotation_ns;
         recorder->next_rotation_ns += recorder->options->rotate_ns) {
        bool is_last =
            recorder->live.has_ended && profile->seen_end_ns < recorder->next_rotation_ns + TICK_NS;

        if (!is_last && profile_slice_at(profile, recorder->next_rotation_ns)) {
            write_part(recorder, recorder->next_rotation_ns, "rotation", NULL);
            profile_forget_before(profile, recorder->next_rotation_ns);
        }
    }
    if (profile->slices.count && (is_asked || recorder->live.has_ended)) {
        write_part(recorder, PROFILE_NO_END, recorder->live.has_ended ? NULL : "trigger",
                   is_asked ? "SIGUSR1" : NULL);
        profile_forget_before(profile, PROFILE_NO_END);
    }
}

static bool is_folder(const char *path)
{
    struct stat status;

    return !text_ends_with(path, "/") && stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

/* Nobody is there to hear of it when the first file is due. */
static bool check_folder(const struct options *options, struct error *error)
{
    AUTO_FREE char *stem = output_file_dated_stem(options->output, &(struct session){0});
    const char *folder = dirname(stem);
    return access(folder, W_OK | X_OK) == 0 ||
           error_set(error, "can't write in %s: %s; choose another place with -o", folder,
                     strerror(errno));
}

static void record(struct flight_recorder *recorder)
{
    struct live *live = &recorder->live;

    if (recorder->options->keep_ns)
        message_print("holding the last %s; `kill -USR1 %d` writes it",
                      units_format(UNIT_NS, (int64_t)recorder->options->keep_ns).text, getpid());
    while (!live->has_ended) {
        live_step(live, STEP_NS);
        message_print_notices(&live->profile.session, &live->printed_notices);
        if (!live->profile.slices.count)
            continue;
        (recorder->options->keep_ns ? keep : rotate)(recorder, live->is_asked_to_save);
        live->is_asked_to_save = false;
    }
}

int flight_recorder_run(const struct options *options)
{
    struct live_config config = {
        .duration_ns = options->duration_ns, .save_signal = SIGUSR1, .command_fds = {-1, -1, -1}};
    struct flight_recorder recorder = {.options = options, .next_rotation_ns = options->rotate_ns};
    struct error error;
    int status = check_folder(options, &error) ? live_start(&recorder.live, options, &config)
                                               : message_fail(&error);

    if (status)
        return status;
    if (options->output)
        recorder.place =
            memory_format("%s%s", options->output, is_folder(options->output) ? "/" : "");
    vec_append(&recorder.triggers, options->triggers.items, options->triggers.count);
    record(&recorder);
    status = live_wait_for_command(&recorder.live);
    if (!status && recorder.live.has_failed)
        status = STATUS_FAILURE;
    live_free(&recorder.live);
    for (size_t i = 0; i < recorder.triggers.count; i++)
        trigger_free(&recorder.triggers.items[i]);
    for (size_t i = 0; i < recorder.paths.count; i++)
        free(recorder.paths.items[i]);
    vec_free(&recorder.triggers);
    vec_free(&recorder.paths);
    free(recorder.place);
    return status;
}
