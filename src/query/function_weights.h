/* Each function's weight, with its part of the stacks that were folded into "[other]". */
#ifndef DPROF_QUERY_FUNCTION_WEIGHTS_H
#define DPROF_QUERY_FUNCTION_WEIGHTS_H

#include "query/query.h"

/* As the engine's `function_weights`. "[other]" keeps only what no function is known to have had.
 * The caller frees the result. */
struct weight *function_weights_unfold(const struct query_engine *engine);
/* Makes the same change to weights by module, which were taken from the call tree. */
void function_weights_unfold_modules(const struct query_engine *engine, struct weight *weights);
/* The same for each function's own CPU time, whatever the query's metric. */
void function_weights_add_folded_cpu(const struct query_engine *engine, int64_t *selves);

#endif
