/* Gets at the very file that a target has mapped, even if its name now belongs to another. */
#ifndef DPROF_TARGET_MODULES_SOURCE_H
#define DPROF_TARGET_MODULES_SOURCE_H

#include "symbols/address_space.h"

#define MODULE_VDSO "[vdso]"

/* Makes the path of a module that isn't open yet count from its `root_fd`. */
void module_source_correct_path(pid_t tid, struct module *module);

/* Returns a descriptor for the file, or for a copy of its image in the target's memory, or -1. */
int module_source_open(pid_t tid, const struct mapping *mapping, struct error *error);

#endif
