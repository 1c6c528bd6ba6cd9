#include "query/resources/resource.h"

#define RESOURCES(X)                                                                               \
    X(resource_cpu)                                                                                \
    X(resource_wall)                                                                               \
    X(resource_memory)                                                                             \
    X(resource_io)                                                                                 \
    X(resource_locks)                                                                              \
    X(resource_calls)

#define DECLARE(name) extern const struct resource name;
#define ADDRESS(name) &(name),

RESOURCES(DECLARE)

const struct resource *const resources[RESOURCE_MAX + 1] = {RESOURCES(ADDRESS)};

const struct resource *resource_of(enum metric_id metric)
{
    for (size_t i = 1; resources[i]; i++)
        if (metric_is_of(metric, resources[i]->collected))
            return resources[i];
    return resources[0];
}

const struct resource_metric *resource_metric_of(enum metric_id metric)
{
    const struct resource_metric *entry = resource_of(metric)->metrics;

    while (entry->id && entry->id != metric)
        entry++;
    return entry;
}
