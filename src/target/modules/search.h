/* Finds the module that a process's hooks have reported. The process may have ended by now, or have
 * something else there, so what is found must match the build-id or else the file's name. */
#ifndef DPROF_TARGET_MODULES_SEARCH_H
#define DPROF_TARGET_MODULES_SEARCH_H

#include "target/modules/table.h"

struct module_claim {
    pid_t pid;
    pid_t tid; /* 0 if it is known to have ended */
    uint64_t start;
    uint64_t end;
    const char *path;     /* as the loader has it: relative, perhaps, or through links */
    const char *build_id; /* in hexadecimal, or empty */
};

/* Returns a loaded module, or NULL. */
struct module *module_search(struct module_table *table, const struct module_claim *claim);

#endif
