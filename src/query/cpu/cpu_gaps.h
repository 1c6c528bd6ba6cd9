/* The CPU time that can't be laid to a named function. */
#ifndef DPROF_QUERY_CPU_CPU_GAPS_H
#define DPROF_QUERY_CPU_CPU_GAPS_H

#include "query/query.h"

struct cpu_gaps {
    int64_t cpu_ns;
    int64_t unnamed_ns;
    int64_t unsampled_ns;
    int64_t callerless_ns; /* in the kernel, with no stack */
    int64_t unsplit_ns;    /* of all these, that which isn't even split into functions */
    uint32_t worst;        /* the catalog's module with the most unnamed time */
};

/* The last query must be for CPU time or wall time. */
struct cpu_gaps cpu_gaps_measure(const struct query_engine *engine);
/* A sentence, with a remedy if it is 1% or more. The caller frees it. */
char *cpu_gaps_describe_unnamed(const struct query_engine *engine, const struct cpu_gaps *gaps);
char *cpu_gaps_describe_unsampled(const struct query_engine *engine, const struct cpu_gaps *gaps);

#endif
