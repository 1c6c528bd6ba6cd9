/* The forms in which stacks go to other tools. Each writer runs the query itself, and leaves write
 * errors in the stream. */
#ifndef DPROF_EXPORT_FORMATS_H
#define DPROF_EXPORT_FORMATS_H

#include <stdio.h>

#include "query/diff/comparison.h"

struct export_request {
    struct query_engine *engine;
    struct query query;
    size_t limit;              /* for folded stacks: only so many of the heaviest, or 0 */
    const char *const *labels; /* for pprof: each is KEY=VALUE */
    size_t label_count;
    const struct baseline *baseline; /* for a format that compares, or NULL */
    struct error *remark;            /* may be NULL; it is set if the format has cost some detail */
};

struct export_format {
    const char *name;
    const char *extensions[5]; /* ends with NULL */
    bool is_binary;
    bool compares;
    void (*write)(FILE *out, const struct export_request *request);
};

/* Both return NULL if there is none. */
const struct export_format *export_format_find(const char *name);
const struct export_format *export_format_infer(const char *path);

void folded_write(FILE *out, const struct export_request *request);
void svg_write(FILE *out, const struct export_request *request);
void pprof_write(FILE *out, const struct export_request *request);
void pprof_write_for_pyroscope(FILE *out, const struct export_request *request);
void speedscope_write(FILE *out, const struct export_request *request);

#endif
