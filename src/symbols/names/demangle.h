/* C++ and Rust names of any length, through libiberty. Any thread may call this. */
#ifndef DPROF_SYMBOLS_NAMES_DEMANGLE_H
#define DPROF_SYMBOLS_NAMES_DEMANGLE_H

enum {
    DEMANGLE_MAX_BYTES = 4096,
};

/* Returns NULL if the name isn't mangled, and otherwise a text that the caller frees. A result that
 * would be over the limit loses its deepest brackets' contents, and ends in a hash of the name. */
char *demangle(const char *mangled);

#endif
