/* Tells from the instructions around an address whether a function can return there. */
#ifndef DPROF_HOOKS_UNWIND_RETURN_SITE_H
#define DPROF_HOOKS_UNWIND_RETURN_SITE_H

#include <dlfcn.h>
#include <stdint.h>

#include "cfi/table.h"

enum return_site {
    RETURN_UNKNOWN, /* the code can't be read now */
    RETURN_FALSE,
    RETURN_AFTER_CALL,
    /* Just before the call, sp got a computed value: by alloca, or by a switch of stacks. */
    RETURN_AFTER_NEW_SP,
    RETURN_FIBER_EXIT,
};

/* The address is in that module, whose unwind table may be empty. */
enum return_site return_site_inspect(const struct dl_find_object *found,
                                     const struct cfi_table *table, uintptr_t address);

#endif
