/* Takes an image of a process, on several threads, since the process waits for that. Only pages
 * that are resident or swapped out are read, so nothing is brought in from a file. */
#ifndef DPROF_HEAP_SCAN_IMAGE_COPY_H
#define DPROF_HEAP_SCAN_IMAGE_COPY_H

#include <stdatomic.h>
#include <sys/types.h>

#include "heap/scan/image.h"

enum copy_outcome {
    COPY_DONE,
    COPY_UNREADABLE, /* errno holds the cause */
    COPY_TOO_SLOW,
    COPY_TOO_LARGE,
};

struct copy_limits {
    uint64_t deadline_ns;
    size_t most_bytes;             /* of dprof's memory */
    const atomic_bool *is_dropped; /* it then ends as if it were too slow */
};

/* Replaces what the image held. */
enum copy_outcome image_copy(struct image *image, pid_t tid, struct copy_limits limits);

#endif
