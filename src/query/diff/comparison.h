/* Sets a query's result beside that for an older recording, or for another range of the same. Any
 * view that has naming columns is filled from both, and its rows are joined by those. */
#ifndef DPROF_QUERY_DIFF_COMPARISON_H
#define DPROF_QUERY_DIFF_COMPARISON_H

#include "query/diff/change.h"

enum basis {
    BASIS_AUTO, /* totals if both hold a command that ran to its end, and otherwise rates */
    BASIS_TOTALS,
    BASIS_RATES,
};

struct baseline {
    const struct profile *profile;
    struct time_range range;
    enum basis basis;
};

struct comparison_side {
    const struct query_engine *engine;
    double factor; /* from an amount to what is compared */
    double period; /* what one sample weighs; 0 for what isn't sampled at a rate */
    struct table table;
};

struct comparison {
    struct baseline baseline;
    struct query_engine old_engine;
    struct map shared_modules;
    struct map shared_duplicates;
    struct comparison_side sides[SIDE_COUNT];

    /* From the last run: */
    bool is_of_rates;
    bool is_void; /* a side was not measured at all, so there are no rows */
    struct change whole;
    double growth_percent; /* infinite if there was nothing before */

    /* For the table that was last filled: */
    struct view layout;
    VEC(struct change) changes;
};

/* The comparison must stay at its address, and the engine outlive it. If the two profiles differ,
 * both are complete, and the engine has run no query yet. */
void comparison_init(struct comparison *comparison, const struct baseline *baseline,
                     struct query_engine *engine);
void comparison_free(struct comparison *comparison);

/* Follows each query of the engine. */
void comparison_run(struct comparison *comparison);
/* As table_fill. A limit keeps the largest changes either way. The rows last until the next call.
 */
void comparison_fill(struct comparison *comparison, struct table *table);
/* "1.20 s -> 1.44 s, +20.0%, as totals". The caller frees it. */
char *comparison_describe(const struct comparison *comparison);

/* For comparison_join.c, from amounts as they were measured: */
struct change comparison_weigh(const struct comparison *comparison, struct change measured,
                               bool is_estimate);

#endif
