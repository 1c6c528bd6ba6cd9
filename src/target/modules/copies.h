/* Finds a file's code that a target has copied to other pages at the same address, as loaders do to
 * put it on huge pages. */
#ifndef DPROF_TARGET_MODULES_COPIES_H
#define DPROF_TARGET_MODULES_COPIES_H

#include "procfs/maps.h"
#include "symbols/address_space.h"

struct module_copy {
    struct maps_line
        line; /* of a part of the file that is still mapped; the caller frees its path */
    uint64_t bias;
};

/* Whether the mapping lies where a loaded file has its code. */
bool module_copies_find(pid_t tid, const struct mapping *mapping, struct module_copy *copy);
/* Whether the mapping has the module's bytes. */
bool module_copies_match(pid_t tid, const struct mapping *mapping, const struct module *module,
                         uint64_t bias);
/* For a mapping that was found to be a copy. One that can no longer be read has not changed. */
bool module_copies_has_changed(pid_t tid, const struct mapping *mapping);

#endif
