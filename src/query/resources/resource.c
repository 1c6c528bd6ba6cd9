#include "query/resources/resource.h"

#include "query/io/io.h"
#include "query/locks/locks.h"
#include "query/resources/overview.h"

extern const struct view view_calls;

const struct resource resources[] = {
    {'1', "CPU", {METRIC_CPU}, NULL},
    {'2', "Wall", {METRIC_WALL}, NULL},
    {'3',
     "Memory",
     {METRIC_LIVE_BYTES, METRIC_GROWTH_BYTES, METRIC_PEAK_BYTES, METRIC_ALLOC_BYTES,
      METRIC_ALLOC_COUNT, METRIC_SHORT_LIVED, METRIC_LIVE_COUNT, METRIC_MAPPED_BYTES,
      METRIC_OPEN_FDS},
     NULL},
    {'4', "I/O", {METRIC_IO_TIME, METRIC_IO_BYTES, METRIC_IO_COUNT}, &view_io},
    {'5', "Locks", {METRIC_LOCK_WAIT, METRIC_LOCK_BLAME, METRIC_LOCK_HOLD}, &view_locks},
    {'6', "Calls", {METRIC_CALL_TIME, METRIC_CALL_COUNT}, &view_calls},
    {0},
};

const struct resource *resource_of(enum metric_id metric)
{
    for (const struct resource *resource = resources; resource->key; resource++)
        for (const enum metric_id *next = resource->metrics; *next; next++)
            if (*next == metric)
                return resource;
    return resources;
}

static bool offers(const struct resource *resource, const struct profile *profile,
                   enum metric_id metric)
{
    return metric <= METRIC_WALL || profile_has(profile, metric) ||
           (metric == resource->metrics[0] &&
            (*overview_why_unseen(profile, metric) || overview_was_asked_for(profile, metric)));
}

enum metric_id resource_next_metric(const struct resource *resource, const struct profile *profile,
                                    enum metric_id after)
{
    enum metric_id first = METRIC_NONE;
    bool has_passed = false;

    for (const enum metric_id *next = resource->metrics; *next; next++) {
        bool is_offered = offers(resource, profile, *next);

        if (is_offered && has_passed)
            return *next;
        first = is_offered && !first ? *next : first;
        has_passed |= *next == after;
    }
    return first;
}
