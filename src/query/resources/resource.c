#include "query/resources/resource.h"

#define DECLARE(word, ...) extern const struct resource resource_##word;
#define ADDRESS(word, ...) &resource_##word,

EACH_RESOURCE(DECLARE)

const struct resource *const resources[] = {EACH_RESOURCE(ADDRESS) NULL};

const struct resource *resource_of(enum metric_id metric)
{
    for (size_t i = 1; resources[i]; i++) {
        if (metric_is_of(metric, resources[i]->collected))
            return resources[i];
        for (const struct resource_metric *entry = resources[i]->metrics;
             metric_get(metric)->is_always_collected && entry->id; entry++)
            if (entry->id == metric)
                return resources[i];
    }
    return resources[0];
}

const struct resource_metric *resource_metric_of(enum metric_id metric)
{
    const struct resource_metric *entry = resource_of(metric)->metrics;

    while (entry->id && entry->id != metric)
        entry++;
    return entry;
}
