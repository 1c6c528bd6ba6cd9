#include "query/runtime_sets.h"

static uint32_t set_of(enum runtime_id id)
{
    return id ? 1U << id : 0;
}

void runtime_sets_update(struct runtime_sets *runtimes, const struct call_tree *tree)
{
    if (runtimes->generation != tree->generation)
        runtimes->of_function.count = runtimes->all = 0;
    runtimes->generation = tree->generation;
    if (!runtimes->of_function.count)
        vec_push(&runtimes->of_function, RUNTIME_NONE);
    if (runtimes->of_function.count >= tree->functions.count)
        return;

    uint8_t *of_module = memory_zeroed(tree->modules.count, sizeof *of_module);

    for (size_t id = 1; id < tree->modules.count; id++)
        of_module[id] = (uint8_t)runtime_of_module(tree->modules.items[id].name, false);
    for (size_t id = runtimes->of_function.count; id < tree->functions.count; id++) {
        enum runtime_id found = of_module[tree->functions.items[id].module];

        found = found ? found : runtime_of_function(call_tree_function_name(tree, (uint32_t)id));
        vec_push(&runtimes->of_function, (uint8_t)found);
        runtimes->all |= set_of(found);
    }
    free(of_module);
}

void runtime_sets_free(struct runtime_sets *runtimes)
{
    vec_free(&runtimes->of_function);
}

uint32_t *runtime_sets_by_node(const struct runtime_sets *runtimes, const struct call_tree *tree)
{
    uint32_t *sets = memory_zeroed(tree->nodes.count, sizeof *sets);

    for (size_t id = 1; runtimes->all && id < tree->nodes.count; id++)
        sets[id] = sets[tree->nodes.items[id].parent] |
                   set_of(runtimes->of_function.items[tree->nodes.items[id].function]);
    return sets;
}
