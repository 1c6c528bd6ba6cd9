/* The unwind tables that the loader doesn't know of: an .eh_frame without its index, and
 * .debug_frame. Only the module's file tells where they are, so that is read, once for each build.
 */
#ifndef DPROF_HOOKS_UNWIND_FRAME_SECTIONS_H
#define DPROF_HOOKS_UNWIND_FRAME_SECTIONS_H

#include <dlfcn.h>

#include "abi/unwind_rule.h"

struct unwind_rule frame_sections_find_rule(const struct dl_find_object *found, uintptr_t address);
/* For when their memory is about to be unmapped. */
void frame_sections_stop(void);

#endif
