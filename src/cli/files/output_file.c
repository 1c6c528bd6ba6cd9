#include "cli/files/output_file.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/os/io.h"
#include "base/text.h"
#include "cli/message.h"
#include "store/snapshot/profile_save.h"

enum {
    MAX_NUMBERED_NAMES = 10000,
    MAX_NAME_BYTES = 48,
};

static bool fail(const char *path, struct error *error)
{
    return error_set(error, "can't write %s: %s; choose another place with -o", path,
                     strerror(errno));
}

static bool create(struct output_file *file, const char *path, mode_t mode)
{
    file->fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    file->is_new = file->fd >= 0;
    if (file->is_new)
        flock(file->fd, LOCK_EX | LOCK_NB);
    return file->is_new;
}

/* Each dprof holds a lock on the file that it writes. */
static bool is_being_written(const char *path)
{
    int fd = io_open_regular(path);
    bool is_locked = fd >= 0 && flock(fd, LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK;

    io_close(&fd);
    return is_locked;
}

static bool move_aside(struct output_file *file)
{
    struct stat status;

    for (int number = 1; number < MAX_NUMBERED_NAMES; number++) {
        char *kept = number == 1 ? memory_format("%s.old", file->path)
                                 : memory_format("%s.old.%d", file->path, number);
        bool is_free = lstat(kept, &status) != 0;

        if (is_free && rename(file->path, kept) == 0) {
            file->kept_path = kept;
            return true;
        }
        free(kept);
        if (is_free)
            return false;
    }
    errno = EEXIST;
    return false;
}

/* Through a symbolic link it is the file that makes way, never the link: that may be /dev/stdout.
 */
static bool replace(struct output_file *file, mode_t mode, bool is_link)
{
    if (is_link) {
        char *real_path = realpath(file->path, NULL);

        if (!real_path)
            return false;
        free(file->path);
        file->path = real_path;
    }
    return move_aside(file) && create(file, file->path, mode);
}

/* Another user, such as the target's, may have put a link in the way. That is not followed. */
static bool open_existing(struct output_file *file, mode_t mode)
{
    struct stat status;

    if (lstat(file->path, &status) != 0)
        return false;

    bool is_link = S_ISLNK(status.st_mode);

    if (status.st_uid && status.st_uid != geteuid() && (is_link || S_ISREG(status.st_mode)))
        return replace(file, mode, false);
    if (is_link && stat(file->path, &status) != 0)
        return false;
    if (S_ISREG(status.st_mode) && status.st_size > 0)
        return replace(file, mode, is_link);
    file->fd = open(file->path, O_WRONLY | O_CLOEXEC | O_NOCTTY | (is_link ? 0 : O_NOFOLLOW));
    if (file->fd >= 0 && S_ISREG(status.st_mode)) {
        fchmod(file->fd, status.st_mode & mode);
        flock(file->fd, LOCK_EX | LOCK_NB);
    }
    return file->fd >= 0;
}

bool output_file_open(struct output_file *file, const char *path, mode_t mode, struct error *error)
{
    *file = (struct output_file){.fd = -1, .path = memory_copy_text(path)};
    if (!output_file_is_standard(file) && is_being_written(path)) {
        output_file_free(file);
        return error_set(error,
                         "%s is still being written; wait for that, or choose another name with -o",
                         path);
    }
    if (output_file_is_standard(file))
        file->fd = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
    else if (!create(file, path, mode) && errno == EEXIST)
        open_existing(file, mode);
    if (file->fd >= 0)
        return true;
    fail(path, error);
    output_file_undo(file);
    return false;
}

/* The name comes from the target, so only harmless characters are kept. */
static char *name_target(const struct session *session)
{
    AUTO_FREE char *name = memory_format("%.*s", MAX_NAME_BYTES, session_get(session, "name"));

    for (char *next = name; *next; next++)
        if (!(isascii(*next) && isalnum(*next)) && (next == name || !strchr("+-.", *next)))
            *next = '_';

    return memory_format("%s-%ld", *name ? name : "profile",
                         labs(strtol(session_get(session, "pids"), NULL, 10) % INT32_MAX));
}

int output_file_stem_length(const char *path)
{
    return (int)(strlen(path) - (text_ends_with(path, OUTPUT_SUFFIX) ? strlen(OUTPUT_SUFFIX) : 0));
}

char *output_file_dated_stem(const char *place, const struct session *session)
{
    AUTO_FREE char *target = name_target(session);
    time_t now = time(NULL);
    struct stat status;
    struct tm local;
    char date[32];
    char *stem;

    strftime(date, sizeof date, "%Y%m%d-%H%M%S", localtime_r(&now, &local));
    if (!place)
        stem = memory_format("%s-%s", target, date);
    else if (text_ends_with(place, "/") || (stat(place, &status) == 0 && S_ISDIR(status.st_mode)))
        stem =
            memory_format("%s%s%s-%s", place, text_ends_with(place, "/") ? "" : "/", target, date);
    else
        stem = memory_format("%.*s-%s", output_file_stem_length(place), place, date);
    return stem;
}

bool output_file_open_default(struct output_file *file, const struct session *session,
                              struct error *error)
{
    AUTO_FREE char *stem = output_file_dated_stem(NULL, session);

    *file = (struct output_file){.fd = -1};
    for (int number = 1; number < MAX_NUMBERED_NAMES; number++) {
        free(file->path);
        file->path = number == 1 ? memory_format("%s.dprof", stem)
                                 : memory_format("%s-%d.dprof", stem, number);
        if (create(file, file->path, S_IRUSR | S_IWUSR) || errno != EEXIST)
            break;
    }
    if (!file->is_new)
        error_format(error,
                     "can't write in the current folder: %s; use -o, or start dprof in another",
                     strerror(errno));
    return file->is_new;
}

bool output_file_is_standard(const struct output_file *file)
{
    return !strcmp(file->path, "-");
}

bool output_file_explain(const struct output_file *file, struct error *error)
{
    return error_set(error, "can't write %s: %s",
                     output_file_is_standard(file) ? "to standard output" : file->path,
                     error->message);
}

void output_file_mention_kept(const struct output_file *file)
{
    if (file->kept_path)
        message_print("the earlier %s is kept as %s", file->path, file->kept_path);
}

bool output_file_close(struct output_file *file, struct error *error)
{
    int result = file->fd < 0 ? 0 : close(file->fd);

    file->fd = -1;
    return result == 0 || error_set(error, "%s", strerror(errno));
}

void output_file_undo(struct output_file *file)
{
    if (file->is_new)
        unlink(file->path);
    if (file->kept_path && rename(file->kept_path, file->path) != 0)
        output_file_mention_kept(file);
    output_file_free(file);
}

void output_file_free(struct output_file *file)
{
    if (file->path)
        io_close(&file->fd);
    free(file->path);
    free(file->kept_path);
    *file = (struct output_file){.fd = -1};
}

bool output_file_write(struct output_file *file, const struct profile *profile,
                       uint64_t *size_bytes, struct error *error)
{
    struct snapshot_writer writer;

    snapshot_writer_init(&writer, file->fd);

    bool is_written = profile_save(profile, &writer, error) && output_file_close(file, error);

    *size_bytes = writer.written_bytes;
    snapshot_writer_free(&writer);
    if (!is_written) {
        output_file_explain(file, error);
        output_file_undo(file);
    }
    return is_written;
}

void output_file_save(const struct profile *profile, struct error *outcome)
{
    struct output_file file;
    uint64_t size_bytes = 0;

    if (output_file_open_default(&file, &profile->session, outcome) &&
        output_file_write(&file, profile, &size_bytes, outcome))
        error_format(outcome, "Saved %s (%s)", file.path,
                     units_format(UNIT_BYTES, (int64_t)size_bytes).text);
    output_file_free(&file);
}
