/* Each function's weight, with its part of the stacks that were folded into "[other]". */
#ifndef DPROF_QUERY_FUNCTION_WEIGHTS_H
#define DPROF_QUERY_FUNCTION_WEIGHTS_H

#include "query/query.h"

/* Moves what "[other]" has of the metric to the weights, which are by function or by module. It
 * keeps only what no function is known to have had. The metric is the last query's, or CPU time. */
void function_weights_unfold(const struct query_engine *engine, enum metric_id metric,
                             struct weight *weights, bool is_by_module);

#endif
