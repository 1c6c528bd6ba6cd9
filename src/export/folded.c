/* Folded stacks, as flame graph tools read them: "main;parse;read 2004008". */
#include "export/formats.h"

#include <inttypes.h>

#include "base/text.h"

struct folded_stack {
    int64_t weight;
    uint32_t node;
};

/* Equal weights go by name, so that the order doesn't depend on ids. */
static int compare_stacks(const void *left_item, const void *right_item, void *context)
{
    const struct folded_stack *left = left_item;
    const struct folded_stack *right = right_item;
    const struct call_tree *tree = context;
    uint32_t first = left->node;
    uint32_t second = right->node;
    int order = COMPARE(right->weight, left->weight);

    while (!order && first && second) {
        uint32_t functions[] = {tree->nodes.items[first].function,
                                tree->nodes.items[second].function};

        if (functions[0] != functions[1])
            order = strcmp(call_tree_function_name(tree, functions[0]),
                           call_tree_function_name(tree, functions[1]));
        first = tree->nodes.items[first].parent;
        second = tree->nodes.items[second].parent;
    }
    return order ? order : COMPARE(first, second);
}

/* The format has no way to escape its separator. */
static char *make_name(const char *function)
{
    char *name = text_escape(function, TEXT_FILE);

    for (char *next = name; (next = strchr(next, ';'));)
        *next = ':';
    return name;
}

void folded_write(FILE *out, const struct export_request *request)
{
    struct query_engine *engine = request->engine;
    size_t limit = request->limit;
    const struct call_tree *tree = &engine->tree;
    VEC(struct folded_stack) stacks = {0};
    u32_vec path = {0};

    query_run(engine, &request->query);
    for (uint32_t node = 1; node < tree->nodes.count; node++)
        if (engine->node_self.items[node])
            vec_push(&stacks, (struct folded_stack){engine->node_self.items[node], node});
    if (stacks.count)
        qsort_r(stacks.items, stacks.count, sizeof *stacks.items, compare_stacks, &engine->tree);

    char **names = memory_zeroed(tree->functions.count, sizeof *names);

    for (size_t i = 0; i < stacks.count && (!limit || i < limit) && !ferror(out); i++) {
        call_tree_trace(tree, stacks.items[i].node, &path);
        while (path.count) {
            uint32_t function = path.items[--path.count];

            if (!names[function])
                names[function] = make_name(call_tree_function_name(tree, function));
            fputs(names[function], out);
            fputc(path.count ? ';' : ' ', out);
        }
        fprintf(out, "%" PRId64 "\n", stacks.items[i].weight);
    }
    for (size_t i = 0; i < tree->functions.count; i++)
        free(names[i]);
    free(names);
    vec_free(&stacks);
    vec_free(&path);
}
