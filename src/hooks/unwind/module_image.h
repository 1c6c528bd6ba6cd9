/* Reads a loaded module's headers: where it lies, its unwind table and its build-id. */
#ifndef DPROF_HOOKS_UNWIND_MODULE_IMAGE_H
#define DPROF_HOOKS_UNWIND_MODULE_IMAGE_H

#include <dlfcn.h>

#include "cfi/table.h"
#include "hooks/bind/segments.h"
#include "hooks/pool/buffer.h"
#include "hooks/sys/byte_range.h"

struct module_image {
    uintptr_t start;
    uintptr_t end;
    const void *eh_frame;   /* as the loader has it */
    struct cfi_table table; /* with the addresses of this process; empty if the loader has none */
};

/* Fills in the image, and writes the module's record. Returns false if the pool is full. */
bool module_image_announce(struct buffer *buffer, const struct dl_find_object *found,
                           struct module_image *image);
/* The readable segment that holds all of the part, or nothing. */
struct byte_range module_image_find_around(const struct segments *segments, struct byte_range part);

#endif
