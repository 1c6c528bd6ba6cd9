/* Finds the source file that debug information names, for the screen. */
#ifndef DPROF_CLI_FILES_SOURCE_FILE_H
#define DPROF_CLI_FILES_SOURCE_FILE_H

#include "tui/model/feed.h"

/* As a feed's `read_source`. */
char *source_file_read(const struct source_request *request, struct error *note);

#endif
