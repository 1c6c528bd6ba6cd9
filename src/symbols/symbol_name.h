/* From a linker's symbol to the name that a person knows. */
#ifndef DPROF_SYMBOLS_SYMBOL_NAME_H
#define DPROF_SYMBOLS_SYMBOL_NAME_H

/* Demangles C++ and Rust, and drops symbol versions and the suffixes of a compiler's clones, so
 * that "parse.cold" and "parse.isra.0" both count as "parse". The caller frees the result. */
char *symbol_name_readable(const char *symbol);

#endif
