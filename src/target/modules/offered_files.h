/* Keeps the files open that the hooks have sent of libraries, so that descriptors.h finds
 * them among dprof's own descriptors once they are deleted. A zeroed one is empty. */
#ifndef DPROF_TARGET_MODULES_OFFERED_FILES_H
#define DPROF_TARGET_MODULES_OFFERED_FILES_H

#include "base/vec.h"

struct offered_file {
    int fd;
    uint64_t check_ns; /* it is closed then, unless it has been deleted; 0 after that */
};

struct offered_files {
    VEC(struct offered_file) files; /* the oldest first */
};

/* Takes the descriptor over. */
void offered_files_add(struct offered_files *offered, int fd);
void offered_files_expire(struct offered_files *offered);
void offered_files_free(struct offered_files *offered);

#endif
