/* The resources that the digits choose between, each with its metrics. */
#ifndef DPROF_QUERY_RESOURCES_RESOURCE_H
#define DPROF_QUERY_RESOURCES_RESOURCE_H

#include "query/table/table.h"

struct resource {
    char key;
    const char *title;
    enum metric_id metrics[10];    /* ends with METRIC_NONE */
    const struct view *first_view; /* if the digit goes to one */
};

/* Ends with one that has no key. */
extern const struct resource resources[];

const struct resource *resource_of(enum metric_id metric);
/* The resource's next metric after that one, among those that the profile has; else METRIC_NONE.
 * CPU and wall time are always offered, and so is what the hooks can't see: each says what to do.
 */
enum metric_id resource_next_metric(const struct resource *resource, const struct profile *profile,
                                    enum metric_id after);

#endif
