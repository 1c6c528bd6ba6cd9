#include "query/sites.h"

#include "base/text.h"

enum {
    TRAIT_KNOWN = 1 << 0, /* the next five are filled in */
    TRAIT_MARKER = 1 << 1,
    TRAIT_LOADER = 1 << 2,
    TRAIT_LIBC = 1 << 3,
    TRAIT_LIBSTDCXX = 1 << 4,
    TRAIT_WRAPPER = 1 << 5,
    TRAIT_TWO_CALLERS = 1 << 6, /* that it allocates for, itself or through wrappers */
    TRAIT_THREE_CALLERS = 1 << 7,
    TRAITS_OF_SYSTEM = TRAIT_LOADER | TRAIT_LIBC | TRAIT_LIBSTDCXX,
    TRAITS_PASSED = TRAITS_OF_SYSTEM | TRAIT_WRAPPER,
    MAX_BARE_NAME_BYTES = 256,
};

#define ANONYMOUS_NAMESPACE "(anonymous namespace)::"

/* Gives the scopes and the name, without a return type, template arguments or parameters: any of
 * those can mention std::allocator. */
static void strip_name(const char *name, char bare[MAX_BARE_NAME_BYTES])
{
    size_t length = 0;
    size_t depth = 0;

    for (const char *next = name; *next && length + 1 < MAX_BARE_NAME_BYTES; next++) {
        if (text_starts_with(next, ANONYMOUS_NAMESPACE))
            next += strlen(ANONYMOUS_NAMESPACE) - 1;
        else if (*next == '<' || *next == '>')
            depth = *next == '<' ? depth + 1 : depth - MIN(depth, 1);
        else if (*next == '(' && !depth)
            break;
        else if (*next == ' ' && !depth && !text_starts_with(next, " new"))
            length = 0;
        else if (!depth)
            bare[length++] = *next;
    }
    bare[length] = '\0';
}

static bool starts_with_any(const char *text, const char *const *prefixes)
{
    for (; *prefixes; prefixes++)
        if (text_starts_with(text, *prefixes))
            return true;
    return false;
}

bool sites_names_wrapper(const char *name)
{
    static const char *const libraries[] = {
        "std::",   "__gnu_cxx::",     "alloc::",       "core::",        "hashbrown::", "PyMem_",
        "_PyMem_", "PyObject_GC_New", "_PyObject_New", "_PyObject_GC_", NULL};
    static const char *const parts[] = {"alloc",   "operator new", "strdup",
                                        "strndup", "memdup",       "asprintf"};
    char bare[MAX_BARE_NAME_BYTES];

    strip_name(name, bare);
    /* Rust writes a trait's method as <Type as Trait>::method. */
    if (starts_with_any(name[0] == '<' ? name + 1 : bare, libraries))
        return true;
    for (size_t i = 0; i < ARRAY_COUNT(parts); i++)
        if (strcasestr(bare, parts[i]))
            return true;
    return false;
}

static uint8_t traits_of_module(const char *name)
{
    static const char *const loaders[] = {"ld-linux", "ld-2.", "ld.so", NULL};
    static const char *const libcs[] = {"libc.so", "libc-2.", "libpthread", NULL};
    static const char *const cxx_libraries[] = {"libstdc++.", "libc++.", "libc++abi.", NULL};

    if (name[0] == '[' && strcmp(name, "[anonymous]") != 0)
        return TRAIT_MARKER;
    if (starts_with_any(name, loaders))
        return TRAIT_LOADER;
    if (starts_with_any(name, libcs))
        return TRAIT_LIBC;
    return starts_with_any(name, cxx_libraries) ? TRAIT_LIBSTDCXX : 0;
}

/* Node 0, above every root, counts as a marker. */
static uint8_t traits_of(struct sites *sites, uint32_t node)
{
    const struct call_tree *tree = sites->tree;
    uint32_t function = tree->nodes.items[node].function;

    if (!node)
        return TRAIT_MARKER;
    if (!(sites->traits[function] & TRAIT_KNOWN))
        sites->traits[function] |=
            TRAIT_KNOWN |
            traits_of_module(tree->modules.items[tree->functions.items[function].module].name) |
            (sites_names_wrapper(call_tree_function_name(tree, function)) ? TRAIT_WRAPPER : 0);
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

    if ((traits_of(sites, above) & (TRAIT_MARKER | TRAITS_OF_SYSTEM)) || caller == known[0] ||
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
        if (metric_get(catalog_series(&engine->profile->catalog, id)->metric)->marker)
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
uint32_t sites_find(struct sites *sites, uint32_t leaf)
{
    uint8_t shape = TRAIT_TWO_CALLERS;
    uint32_t last_own = 0;

    for (uint32_t node = leaf; node; node = caller_of(sites->tree, node)) {
        uint8_t traits = traits_of(sites, node);

        if ((traits & TRAIT_MARKER) || (last_own && (traits & (TRAIT_LIBC | TRAIT_LOADER))))
            break;
        if (!(traits & (TRAITS_PASSED | shape)))
            return node;
        last_own = traits & TRAITS_OF_SYSTEM ? last_own : node;
        shape = shape && (traits & TRAITS_PASSED) ? TRAIT_THREE_CALLERS : 0;
    }
    return last_own ? last_own : leaf;
}

/* libstdc++ sets a pool aside for exceptions, in a constructor that the loader runs. */
bool sites_is_runtime(struct sites *sites, uint32_t leaf)
{
    const struct call_tree *tree = sites->tree;
    const char *name = call_tree_function_name(tree, tree->nodes.items[leaf].function);
    uint32_t node = leaf;

    if (text_ends_with(name, "_IO_file_doallocate") || text_ends_with(name, "_IO_wfile_doallocate"))
        return true;
    while (traits_of(sites, node) & TRAIT_LIBSTDCXX)
        node = tree->nodes.items[node].parent;
    return traits_of(sites, node) & TRAIT_LOADER;
}
