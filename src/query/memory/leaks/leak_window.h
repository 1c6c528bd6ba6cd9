/* The time in which leaks are looked for: the latest in which memory was watched without a break,
 * up to the end of the last query's range, less a program's start-up and its clean-up at the exit.
 */
#ifndef DPROF_QUERY_MEMORY_LEAKS_LEAK_WINDOW_H
#define DPROF_QUERY_MEMORY_LEAKS_LEAK_WINDOW_H

#include "query/query.h"

#define LEAK_WINDOW_LEAST_NS (2 * NS_PER_S)

struct leak_window {
    struct time_range watched;
    struct time_range range; /* the same without those two ends */
};

struct leak_window leak_window_find(const struct query_engine *engine);

static inline bool leak_window_is_long_enough(struct leak_window window)
{
    return window.watched.to_ns - window.watched.from_ns >= LEAK_WINDOW_LEAST_NS;
}

#endif
