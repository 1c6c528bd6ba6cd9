/* From a linker's symbol to the name that a person knows. */
#ifndef DPROF_SYMBOLS_NAMES_SYMBOL_NAME_H
#define DPROF_SYMBOLS_NAMES_SYMBOL_NAME_H

#include <stdbool.h>
#include <stddef.h>

/* The length without a version and the suffixes of a compiler's clones, so that "parse.cold" and
 * "parse.isra.0" both count as "parse". */
size_t symbol_name_stem_length(const char *symbol);
/* The stem, demangled if it is C++ or Rust. The caller frees the result. */
char *symbol_name_readable(const char *symbol);
bool symbol_name_is_mangled(const char *symbol);
bool symbol_name_is_rust(const char *symbol);

#endif
