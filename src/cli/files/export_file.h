/* Writes an export to a file, for `dprof export` and for the screen. */
#ifndef DPROF_CLI_FILES_EXPORT_FILE_H
#define DPROF_CLI_FILES_EXPORT_FILE_H

#include "export/formats.h"
#include "tui/model/feed.h"

/* On success, `outcome` says where an earlier file went, or is empty. */
bool export_file_write(const char *path, const struct export_format *format,
                       const struct export_request *request, struct error *outcome);
/* The `export` of a struct feed. */
bool export_file_from_screen(const struct screen_export *shown, struct error *outcome);

#endif
