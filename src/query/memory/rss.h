/* The whole target's resident memory at a moment, and how much of it the heap explains. */
#ifndef DPROF_QUERY_MEMORY_RSS_H
#define DPROF_QUERY_MEMORY_RSS_H

#include "query/query.h"

/* All in bytes. */
struct rss_breakdown {
    int64_t rss;
    /* These add up to it: */
    int64_t heap;
    int64_t untouched; /* 0 or less: the heap that can't be resident */
    int64_t overhead;  /* the allocator's, by a rule of thumb */
    int64_t other;     /* the rest of the anonymous memory */
    int64_t files;
    int64_t shared;
    int64_t overlap; /* 0 or less: what several processes have, and so those count too often */
    /* These add up to `other`, if `has_parts`: */
    bool has_parts;
    int64_t kept; /* free, by the allocator */
    int64_t stacks;
    int64_t rest;
    /* What can account for the rest: */
    int64_t freed_since_peak;
    int64_t mapped;

    bool is_before_exit; /* it leaves out the last tick */
};

/* As the last query's range ends, whatever its filter. */
struct rss_breakdown rss_measure(const struct query_engine *engine);

#endif
