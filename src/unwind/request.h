/* What a stack walk starts from. */
#ifndef DPROF_UNWIND_REQUEST_H
#define DPROF_UNWIND_REQUEST_H

#include "arch/registers.h"
#include "arch/stack_copy.h"
#include "symbols/address_space.h"

struct unwind_request {
    struct address_space *space;
    const struct registers *registers; /* sp and pc must be known; the rest need not be */
    struct stack_copy stack;
    /* Opens a mapping's module and calls mapping_resolve, when a frame first lies in it. */
    void (*resolve)(void *context, struct mapping *mapping);
    void *context;
    uint64_t outermost_hint; /* `last_sp` from the thread's previous walk, or 0; only for speed */
    /* Reads code that has no file, and returns how many bytes it got. It may be NULL. */
    size_t (*read_code)(void *context, uint64_t address, void *bytes, size_t size_bytes);
};

#endif
