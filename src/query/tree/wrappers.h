/* Tells a program's own functions from those that only pass a call on: the C and C++ runtimes', and
 * its wrappers for allocating and locking. */
#ifndef DPROF_QUERY_TREE_WRAPPERS_H
#define DPROF_QUERY_TREE_WRAPPERS_H

#include "query/tree/call_tree.h"

/* Each has a bit, so that a set of them can be tested at once. */
enum module_role {
    ROLE_PROGRAM = 0,
    ROLE_MARKER = 1 << 0,
    ROLE_LOADER = 1 << 1,
    ROLE_LIBC = 1 << 2,
    ROLE_LIBSTDCXX = 1 << 3,
};

enum module_role wrappers_role_at(const struct call_tree *tree, uint32_t node);
/* Whether a function's name alone makes it a wrapper for allocating. */
bool wrappers_allocates(const char *name);
/* Whether it is one of libc's functions that write to a buffer, which a static program has too. */
bool wrappers_fills(const char *name);

/* Whether the node is the program's, and no wrapper for locking. */
bool wrappers_is_own(const struct call_tree *tree, uint32_t node);
/* Whether any on the path to `leaf` is. A compiler can inline a thread's code into the library
 * function that starts it. */
bool wrappers_has_own(const struct call_tree *tree, uint32_t leaf);
/* The innermost node on the path to `leaf` that isn't the runtime's or a wrapper for locking. If
 * there is none, it is the leaf. */
uint32_t wrappers_skip(const struct call_tree *tree, uint32_t leaf);
/* The function of that node. */
uint32_t wrappers_own_function(const struct call_tree *tree, uint32_t leaf);
/* The outermost node in the module that a stack ends in, such as fsync in the C library. If the
 * stack never leaves that module, it is the node itself. */
uint32_t wrappers_find_call(const struct call_tree *tree, uint32_t node);
/* "append < serve < main": up to that many of the program's own functions, from that one outwards.
 * The caller frees it. */
char *wrappers_describe_path(const struct call_tree *tree, uint32_t leaf, size_t max_count);

#endif
