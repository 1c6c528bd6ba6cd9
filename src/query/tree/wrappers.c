#include "query/tree/wrappers.h"

#include <ctype.h>

#include "base/short_name.h"
#include "base/text.h"

enum {
    MAX_BARE_NAME_BYTES = 256,
    PATH_NAME_WIDTH = 40,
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
        else if ((*next == '(' || text_starts_with(next, " [")) && !depth)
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

bool wrappers_fills(const char *name)
{
    static const char *const stems[] = {"memset",  "memcpy",  "memmove", "mempcpy", "wmemset",
                                        "wmemcpy", "strcpy",  "strncpy", "stpcpy",  "stpncpy",
                                        "strcat",  "strncat", "bzero"};

    name += strspn(name, "_");
    for (size_t i = 0; i < ARRAY_COUNT(stems); i++)
        if (text_starts_with(name, stems[i]) && strchr("_", name[strlen(stems[i])]))
            return true;
    return false;
}

bool wrappers_allocates(const char *name)
{
    static const char *const libraries[] = {
        "std::",   "__gnu_cxx::",     "alloc::",       "core::",        "hashbrown::", "PyMem_",
        "_PyMem_", "PyObject_GC_New", "_PyObject_New", "_PyObject_GC_", "runtime.",    NULL};
    static const char *const parts[] = {"alloc",  "operator new", "strdup",  "strndup",
                                        "memdup", "asprintf",     "memalign"};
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

static bool wraps_locking(const char *name)
{
    static const char *const libraries[] = {
        "std::",       "__gnu_cxx::", "__gthread_", "boost::",  "core::",
        "alloc::",     "parking_lot", "lock_api::", "pthread_", "__pthread_",
        "___pthread_", "__lll_",      "__futex",    "futex_",   "syscall",
        "__syscall",   "__timedwait", "__wake",     NULL};
    static const char *const endings[] = {
        "mutexinit",   "mutexalloc", "mutexnew",   "mutexcreate", "mutexmutex",    "mutexlock",
        "mutexunlock", "mutexenter", "mutexleave", "rwlockinit",  "rdlock",        "wrlock",
        "seminit",     "semwait",    "sempost",    "condwait",    "condtimedwait", "allocatelock"};
    char bare[MAX_BARE_NAME_BYTES];
    size_t length = 0;

    strip_name(name, bare);
    if (starts_with_any(name[0] == '<' ? name + 1 : bare, libraries))
        return true;
    for (const char *next = bare; *next; next++)
        if (isalnum((unsigned char)*next))
            bare[length++] = (char)tolower((unsigned char)*next);
    bare[length] = '\0';
    for (size_t i = 0; i < ARRAY_COUNT(endings); i++)
        if (text_ends_with(bare, endings[i]))
            return true;
    return false;
}

enum module_role wrappers_role_at(const struct call_tree *tree, uint32_t node)
{
    static const char *const loaders[] = {"ld-linux", "ld-2.", "ld.so", NULL};
    static const char *const libcs[] = {"libc.so", "libc-2.",   "libpthread",
                                        "ld-musl", "libc.musl", NULL};
    static const char *const cxx_libraries[] = {"libstdc++.", "libc++.", "libc++abi.", NULL};
    const char *name =
        node ? tree->modules.items[call_tree_function_of(tree, node)->module].name : "[]";

    if (name[0] == '[' && strcmp(name, "[anonymous]") != 0)
        return ROLE_MARKER;
    if (starts_with_any(name, loaders))
        return ROLE_LOADER;
    if (starts_with_any(name, libcs))
        return ROLE_LIBC;
    return starts_with_any(name, cxx_libraries) ? ROLE_LIBSTDCXX : ROLE_PROGRAM;
}

/* A root is where a process or thread starts, and says nothing. */
bool wrappers_is_own(const struct call_tree *tree, uint32_t node)
{
    return wrappers_role_at(tree, node) == ROLE_PROGRAM && tree->nodes.items[node].parent &&
           !text_starts_with(call_tree_module_name(tree, tree->nodes.items[node].function),
                             "libgomp") &&
           !wraps_locking(call_tree_name_at(tree, node));
}

/* Returns 0 if there is none. */
static uint32_t find_own(const struct call_tree *tree, uint32_t node)
{
    while (node && !wrappers_is_own(tree, node))
        node = tree->nodes.items[node].parent;
    return node;
}

bool wrappers_has_own(const struct call_tree *tree, uint32_t leaf)
{
    return find_own(tree, leaf) != 0;
}

uint32_t wrappers_skip(const struct call_tree *tree, uint32_t leaf)
{
    uint32_t node = find_own(tree, leaf);

    return node ? node : leaf;
}

uint32_t wrappers_own_function(const struct call_tree *tree, uint32_t leaf)
{
    return tree->nodes.items[wrappers_skip(tree, leaf)].function;
}

char *wrappers_describe_path(const struct call_tree *tree, uint32_t leaf, size_t max_count)
{
    char *path = memory_copy_text("");

    for (uint32_t node = wrappers_skip(tree, leaf); node && max_count--;
         node = find_own(tree, tree->nodes.items[node].parent)) {
        char *name = short_name(call_tree_name_at(tree, node), PATH_NAME_WIDTH, "...");
        char *longer = memory_format("%s%s%s", path, *path ? " < " : "", name);

        free(name);
        free(path);
        path = longer;
    }
    return path;
}

/* 32-bit code makes its system calls through the vDSO. */
uint32_t wrappers_find_call(const struct call_tree *tree, uint32_t node)
{
    for (uint32_t next = node, parent; (parent = tree->nodes.items[next].parent); next = parent) {
        uint32_t module = call_tree_function_of(tree, next)->module;

        if (call_tree_function_of(tree, parent)->module == module ||
            !strcmp(tree->modules.items[module].name, "[vdso]"))
            continue;

        enum module_role caller = wrappers_role_at(tree, parent);

        /* Neither the place where a stack was cut, nor main, is what the program called. */
        return caller == ROLE_MARKER ||
                       (caller == ROLE_LIBC && wrappers_role_at(tree, next) == ROLE_PROGRAM)
                   ? node
                   : next;
    }
    return node;
}
