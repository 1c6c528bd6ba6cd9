/* Leads the calls that the loader hasn't bound to the hooks there, and back.
 *
 * Each relocation that holds a hooked function's address is rewritten. So is that function's own
 * symbol, by which the loader itself then binds lazy calls and later libraries to the hook. */
#ifndef DPROF_HOOKS_BIND_REDIRECT_H
#define DPROF_HOOKS_BIND_REDIRECT_H

#include <stdbool.h>
#include <stdint.h>

/* For a resource's `bind`: adds a hook that the library doesn't export. The version may be NULL. */
void redirect_bind(const char *name, const char *version, uintptr_t hook);
/* Whether the allocator has ways to release a block for which the library exports no hook. */
bool redirect_goes_beyond_exports(void);
/* The caller holds the loader's lock, and isn't within the loader. Returns false if the kernel
 * keeps some table read-only. */
bool redirect_calls(bool to_hooks);
/* Only for what is bound or looked up from now on. One thread at a time may call it. */
void redirect_symbols(void);

#endif
