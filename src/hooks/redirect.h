/* Leads the process's calls to a library that isn't preloaded, and back.
 *
 * Each relocation that holds a hooked function's address is rewritten. So is that function's own
 * symbol, by which the loader itself then binds lazy calls and later libraries to the hook. */
#ifndef DPROF_HOOKS_REDIRECT_H
#define DPROF_HOOKS_REDIRECT_H

#include <stdbool.h>

/* The caller holds the loader's lock, and isn't within the loader. Returns false if the kernel
 * keeps some table read-only. */
bool redirect_calls(bool to_hooks);

#endif
