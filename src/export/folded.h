/* Folded stacks, as flame graph tools read them: "main;parse;read 2004008". */
#ifndef DPROF_EXPORT_FOLDED_H
#define DPROF_EXPORT_FOLDED_H

#include <stdio.h>

#include "query/query.h"

/* With a limit, it writes only that many of the heaviest stacks. */
void folded_write(FILE *out, struct query_engine *engine, const struct query *query, size_t limit);

#endif
