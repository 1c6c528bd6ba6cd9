/* Shortens C++ and Rust names, giving up what says least first: library spelling, parameters,
 * template arguments, the return type, and then outer scopes. Go names lose their package's
 * folders, and code without a name keeps its offset. */
#ifndef DPROF_BASE_SHORT_NAME_H
#define DPROF_BASE_SHORT_NAME_H

#include <stddef.h>

/* Stops as soon as the name fits in `width` columns; the result can still be wider. `ellipsis`
 * marks what was left out, and has at most three bytes. The caller frees the result. */
char *short_name(const char *full, size_t width, const char *ellipsis);

#endif
