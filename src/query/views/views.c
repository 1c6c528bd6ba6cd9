#include "query/views/views.h"

#include "query/resources/resource.h"

enum {
    MAX_OF_RESOURCES = RESOURCE_COUNT * RESOURCE_MAX_VIEWS,
};

/* The views for any metric. Each resource lists its own. */
#define VIEWS(X)                                                                                   \
    X(view_functions)                                                                              \
    X(view_threads)                                                                                \
    X(view_processes)                                                                              \
    X(view_modules)                                                                                \
    X(view_tree)                                                                                   \
    X(view_callers)                                                                                \
    X(view_flame)                                                                                  \
    X(view_history)                                                                                \
    X(view_lines)                                                                                  \
    X(view_addresses)                                                                              \
    X(view_stacks)                                                                                 \
    X(view_summary)

#define DECLARE(name) extern const struct view name;
#define ADDRESS(name) &(name),

VIEWS(DECLARE)

const struct view *const *views_list(void)
{
    static const struct view *const general[] = {VIEWS(ADDRESS)};
    static const struct view *list[ARRAY_COUNT(general) + MAX_OF_RESOURCES];
    size_t count = 0;

    if (list[0])
        return list;
    for (size_t i = 0; i < ARRAY_COUNT(general); i++) {
        list[count++] = general[i];
        for (const struct resource *const *resource = resources; *resource; resource++)
            for (const struct view *const *view = (*resource)->views; *view; view++)
                if ((*view)->follows ? (*view)->follows == general[i] : !i)
                    list[count++] = *view;
    }
    return list;
}

const struct view *views_find(const char *name)
{
    const struct view *const *view = views_list();

    while (*view && strcmp((*view)->name, name) != 0)
        view++;
    return *view;
}
