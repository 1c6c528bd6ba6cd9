/* Adds folded stacks to a profile, all in one tick. Cells are whole numbers, so from the first
 * fraction on, the profile counts its weights in millionths. */
#ifndef DPROF_STORE_IMPORT_FOLDED_WEIGHTS_H
#define DPROF_STORE_IMPORT_FOLDED_WEIGHTS_H

#include "base/error.h"
#include "store/profile.h"

struct folded_weights {
    struct profile *profile;
    enum metric_id metric;
    enum unit unit;
    cell_vec cells;        /* that the profile has yet to get */
    size_t catalog_bytes;  /* when it last got some */
    long double bulk;      /* the weights so far, without their signs */
    long double remainder; /* that rounding has left over, for the next stack */
};

/* The weights count as that metric. */
void folded_weights_init(struct folded_weights *weights, struct profile *profile,
                         enum metric_id metric, const char *name);
void folded_weights_free(struct folded_weights *weights);
/* It changes `names`. The error completes "line 7 ...". */
bool folded_weights_add(struct folded_weights *weights, char *names, long double weight,
                        struct error *error);
void folded_weights_finish(struct folded_weights *weights);

/* The unit of a metric's amounts in any profile. */
enum unit folded_weights_unit(const struct profile *profile, enum metric_id metric);
/* Gives the weights of two profiles one unit, so that they compare. */
void folded_weights_align(struct profile *one, struct profile *other);

#endif
