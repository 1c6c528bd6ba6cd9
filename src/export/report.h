/* Tables as text, CSV and JSON. Write errors are left in the stream for the caller to find. */
#ifndef DPROF_EXPORT_REPORT_H
#define DPROF_EXPORT_REPORT_H

#include <stdio.h>

#include "query/diff/comparison.h"
#include "query/unseen/unseen.h"

struct report {
    const struct query_engine *engine;
    const struct query *query;
    const struct table *table;
    const struct comparison *comparison; /* that filled it, or NULL */
    /* A long table comes in parts: */
    size_t written_rows;
    bool has_more_parts;
};

/* What its view can't see. The caller frees that. */
struct unseen report_find_unseen(const struct report *report);

void report_write_text(FILE *out, const struct report *report);
void report_write_csv(FILE *out, const struct report *report);
void report_write_json(FILE *out, const struct report *report);

#endif
