#include "query/memory/live/sites.h"

#include "base/text.h"
#include "query/tree/wrappers.h"

/* A function's traits: the bit of its enum module_role, and these. */
enum {
    TRAIT_WRAPPER = 1 << 4,
    TRAIT_KNOWN = 1 << 5,       /* those so far are filled in */
    TRAIT_TWO_CALLERS = 1 << 6, /* that it allocates for, itself or through wrappers */
    TRAIT_THREE_CALLERS = 1 << 7,
    TRAITS_OF_SYSTEM = ROLE_LOADER | ROLE_LIBC | ROLE_LIBSTDCXX,
    TRAITS_PASSED = TRAITS_OF_SYSTEM | TRAIT_WRAPPER,
};

/* Node 0, above every root, counts as a marker. */
static uint8_t traits_of(struct sites *sites, uint32_t node)
{
    const struct call_tree *tree = sites->tree;
    uint32_t function = tree->nodes.items[node].function;

    if (!node)
        return ROLE_MARKER;
    if (!(sites->traits[function] & TRAIT_KNOWN))
        sites->traits[function] |=
            TRAIT_KNOWN | wrappers_role_at(tree, node) |
            (tree->functions.items[function].is_standard ||
                     wrappers_allocates(call_tree_function_name(tree, function)) ||
                     wrappers_fills(call_tree_function_name(tree, function))
                 ? TRAIT_WRAPPER
                 : 0);
    return sites->traits[function];
}

static uint32_t caller_of(const struct call_tree *tree, uint32_t node)
{
    uint32_t function = tree->nodes.items[node].function;

    while (node && tree->nodes.items[node].function == function)
        node = tree->nodes.items[node].parent;
    return node;
}

/* `callers` has the first two of each function. */
static void count_caller(struct sites *sites, uint32_t (*callers)[2], uint32_t node)
{
    const struct call_tree *tree = sites->tree;

    while (traits_of(sites, node) & TRAITS_PASSED)
        node = tree->nodes.items[node].parent;

    uint32_t function = tree->nodes.items[node].function;
    uint32_t above = caller_of(tree, node);
    uint32_t caller = tree->nodes.items[above].function;
    uint32_t *known = callers[function];

    if ((traits_of(sites, above) & (ROLE_MARKER | TRAITS_OF_SYSTEM)) || caller == known[0] ||
        caller == known[1])
        return;
    if (known[0])
        sites->traits[function] |= known[1] ? TRAIT_THREE_CALLERS : TRAIT_TWO_CALLERS;
    known[known[0] != 0] = caller;
}

void sites_init(struct sites *sites, const struct query_engine *engine)
{
    const struct call_tree *tree = &engine->tree;
    uint32_t(*callers)[2] = memory_zeroed(tree->functions.count, sizeof *callers);

    *sites = (struct sites){tree, memory_zeroed(tree->functions.count, sizeof *sites->traits)};
    for (uint32_t id = 1; id < engine->series_nodes.count; id++)
        if (metric_is_of(query_series(engine, id)->metric, COLLECTED_HEAP))
            count_caller(sites, callers, engine->series_nodes.items[id]);
    free(callers);
}

void sites_free(struct sites *sites)
{
    free(sites->traits);
}

/* Shape counts once, since further out nearly every function has several callers, and above a
 * known wrapper it takes more of them. The search ends where the runtime called the program's own
 * code, as it does main. */
static uint32_t find_site(struct sites *sites, uint32_t leaf, uint8_t shape)
{
    uint32_t last_own = 0;

    for (uint32_t node = leaf; node; node = caller_of(sites->tree, node)) {
        uint8_t traits = traits_of(sites, node);

        /* The allocator touches pages on behalf of a hook, which shows as a marker. */
        if ((traits & ROLE_MARKER) && node != leaf && !last_own)
            continue;
        if ((traits & ROLE_MARKER) || (last_own && (traits & (ROLE_LIBC | ROLE_LOADER))))
            break;
        if (!(traits & (TRAITS_PASSED | shape)))
            return node;
        last_own = traits & TRAITS_OF_SYSTEM ? last_own : node;
        shape = shape && (traits & TRAITS_PASSED) ? TRAIT_THREE_CALLERS : 0;
    }
    return last_own ? last_own : leaf;
}

uint32_t sites_find(struct sites *sites, uint32_t leaf)
{
    return find_site(sites, leaf, TRAIT_TWO_CALLERS);
}

uint32_t sites_of_series(struct sites *sites, const struct query_engine *engine, uint32_t series)
{
    bool is_touch = metric_get(query_series(engine, series)->metric)->is_always_collected;

    return find_site(sites, engine->series_nodes.items[series], is_touch ? 0 : TRAIT_TWO_CALLERS);
}

void sites_list(const struct query_engine *engine, u32_vec *nodes)
{
    struct sites sites;

    sites_init(&sites, engine);
    vec_reset(nodes, engine->series_values.count);
    for (uint32_t id = 1; id < nodes->count; id++)
        if (engine->series_flags.items[id] & SELECTED)
            nodes->items[id] = sites_of_series(&sites, engine, id);
    sites_free(&sites);
}

/* libstdc++ sets a pool aside for exceptions, in a constructor that the loader runs. */
bool sites_is_runtime(struct sites *sites, uint32_t leaf)
{
    const struct call_tree *tree = sites->tree;
    const char *name = call_tree_name_at(tree, leaf);
    uint32_t node = leaf;

    if (text_ends_with(name, "_IO_file_doallocate") || text_ends_with(name, "_IO_wfile_doallocate"))
        return true;
    while (traits_of(sites, node) & ROLE_LIBSTDCXX)
        node = tree->nodes.items[node].parent;
    return traits_of(sites, node) & ROLE_LOADER;
}
