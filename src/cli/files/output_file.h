/* A file that dprof writes. One that is in the way is kept, under another name. */
#ifndef DPROF_CLI_FILES_OUTPUT_FILE_H
#define DPROF_CLI_FILES_OUTPUT_FILE_H

#include <sys/types.h>

#include "base/error.h"
#include "store/profile.h"

#define OUTPUT_SUFFIX ".dprof"

struct output_file {
    int fd;
    char *path;      /* "-" for standard output; NULL before it is opened */
    char *kept_path; /* where the earlier file went, or NULL */
    bool is_new;     /* as opposed to a pipe, a device or an empty file */
};

bool output_file_open(struct output_file *file, const char *path, mode_t mode, struct error *error);
/* Opens NAME-PID-DATE.dprof in the current folder, with a number added if that exists. */
bool output_file_open_default(struct output_file *file, const struct session *session,
                              struct error *error);
/* Without OUTPUT_SUFFIX, if the path ends in that. */
int output_file_stem_length(const char *path);
/* STEM-DATE, with the default's NAME-PID in a folder or without a place. The caller frees it. */
char *output_file_dated_stem(const char *place, const struct session *session);
bool output_file_is_standard(const struct output_file *file);
/* Turns a bare cause, such as "No space left on device", into a message about this file. */
bool output_file_explain(const struct output_file *file, struct error *error);
void output_file_mention_kept(const struct output_file *file);

/* Closes the descriptor. Some file systems report a failed write only now. */
bool output_file_close(struct output_file *file, struct error *error);
/* Removes a new file, and puts back the one that it replaced. */
void output_file_undo(struct output_file *file);
void output_file_free(struct output_file *file);

/* Writes a snapshot and closes the file. On failure it undoes the file. */
bool output_file_write(struct output_file *file, const struct profile *profile,
                       uint64_t *size_bytes, struct error *error);
/* Saves a profile under the default name. Either way, `outcome` says what happened. */
void output_file_save(const struct profile *profile, struct error *outcome);

#endif
