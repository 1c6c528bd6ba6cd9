/* Folded stacks, as flame graph tools read them: "main;parse;read 2004008". A comparison has the
 * old weight and then the new one. */
#include "export/formats.h"

#include "base/text.h"
#include "store/import/folded_weights.h"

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

struct side {
    struct query_engine *engine;
    VEC(struct folded_stack) stacks; /* the heaviest first */
    char **names;                    /* by function, once needed */
    u32_vec path;
};

static void open_side(struct side *side, struct query_engine *engine, const struct query *query)
{
    *side = (struct side){.engine = engine};
    query_run(engine, query);
    for (uint32_t node = 1; node < engine->tree.nodes.count; node++)
        if (engine->node_self.items[node])
            vec_push(&side->stacks, (struct folded_stack){engine->node_self.items[node], node});
    if (side->stacks.count)
        qsort_r(side->stacks.items, side->stacks.count, sizeof *side->stacks.items, compare_stacks,
                &engine->tree);
    side->names = memory_zeroed(engine->tree.functions.count, sizeof *side->names);
}

static void close_side(struct side *side)
{
    for (size_t i = 0; i < side->engine->tree.functions.count; i++)
        free(side->names[i]);
    free(side->names);
    vec_free(&side->stacks);
    vec_free(&side->path);
}

/* `old_weight` may be NULL. */
static void write_line(FILE *out, struct side *side, uint32_t node, const int64_t *old_weight,
                       int64_t weight)
{
    const struct call_tree *tree = &side->engine->tree;
    enum unit unit = folded_weights_unit(side->engine->profile, side->engine->query.metric);

    for (call_tree_trace(tree, node, &side->path); side->path.count;) {
        uint32_t function = side->path.items[--side->path.count];

        if (!side->names[function])
            side->names[function] = make_name(call_tree_function_name(tree, function));
        fputs(side->names[function], out);
        fputc(side->path.count ? ';' : ' ', out);
    }
    if (old_weight)
        fprintf(out, "%s ", units_format_bare(unit, *old_weight).text);
    fprintf(out, "%s\n", units_format_bare(unit, weight).text);
}

static uint64_t key_of(const struct side *side, size_t index)
{
    const struct call_tree *tree = &side->engine->tree;
    uint64_t key = 0;

    for (uint32_t node = side->stacks.items[index].node; node;
         node = tree->nodes.items[node].parent)
        key = hash_mix(key, call_tree_function_of(tree, node)->key);
    return key;
}

/* Stacks that are gone come last. */
static void write_pairs(FILE *out, struct side *old, struct side *new, size_t limit)
{
    struct map old_weights = {0};

    for (size_t i = 0; i < old->stacks.count; i++)
        map_put(&old_weights, key_of(old, i), (uint64_t)old->stacks.items[i].weight);
    for (size_t i = 0; i < new->stacks.count &&limit && !ferror(out); i++, limit--) {
        uint64_t key = key_of(new, i);
        int64_t old_weight = (int64_t)map_get(&old_weights, key);

        write_line(out, new, new->stacks.items[i].node, &old_weight, new->stacks.items[i].weight);
        map_remove(&old_weights, key);
    }
    for (size_t i = 0; i < old->stacks.count && limit && !ferror(out); i++) {
        if (map_get(&old_weights, key_of(old, i))) {
            write_line(out, old, old->stacks.items[i].node, &old->stacks.items[i].weight, 0);
            limit--;
        }
    }
    map_free(&old_weights);
}

void folded_write(FILE *out, const struct export_request *request)
{
    size_t limit = request->limit ? request->limit : SIZE_MAX;
    struct side new;

    open_side(&new, request->engine, &request->query);
    if (request->baseline) {
        struct query_engine engine = {.profile = request->baseline->profile};
        struct query query = request->query;
        struct side old;

        query.range = request->baseline->range;
        open_side(&old, &engine, &query);
        write_pairs(out, &old, &new, limit);
        close_side(&old);
        query_engine_free(&engine);
    } else {
        for (size_t i = 0; i < MIN(new.stacks.count, limit) && !ferror(out); i++)
            write_line(out, &new, new.stacks.items[i].node, NULL, new.stacks.items[i].weight);
    }
    close_side(&new);
}
