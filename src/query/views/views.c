#include "query/views/views.h"

#define VIEWS(X)                                                                                   \
    X(view_functions)                                                                              \
    X(view_leaks)                                                                                  \
    X(view_outstanding)                                                                            \
    X(view_io)                                                                                     \
    X(view_latency)                                                                                \
    X(view_locks)                                                                                  \
    X(view_lock_sites)                                                                             \
    X(view_deadlocks)                                                                              \
    X(view_calls)                                                                                  \
    X(view_threads)                                                                                \
    X(view_waits)                                                                                  \
    X(view_modules)                                                                                \
    X(view_tree)                                                                                   \
    X(view_callers)                                                                                \
    X(view_flame)                                                                                  \
    X(view_history)                                                                                \
    X(view_sizes)                                                                                  \
    X(view_rss)                                                                                    \
    X(view_lines)                                                                                  \
    X(view_addresses)                                                                              \
    X(view_stacks)                                                                                 \
    X(view_io_details)                                                                             \
    X(view_blame)                                                                                  \
    X(view_summary)

#define DECLARE(name) extern const struct view name;
#define ADDRESS(name) &(name),

VIEWS(DECLARE)

const struct view *const *views_list(void)
{
    static const struct view *const list[] = {VIEWS(ADDRESS) NULL};

    return list;
}

const struct view *views_find(const char *name)
{
    const struct view *const *view = views_list();

    while (*view && strcmp((*view)->name, name) != 0)
        view++;
    return *view;
}
