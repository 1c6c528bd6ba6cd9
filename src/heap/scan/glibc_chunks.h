/* Finds every chunk of glibc's allocator in an image. A piece starts at a chunk's block, and so
 * ends with the next chunk's header. */
#ifndef DPROF_HEAP_SCAN_GLIBC_CHUNKS_H
#define DPROF_HEAP_SCAN_GLIBC_CHUNKS_H

#include "heap/scan/pieces.h"

enum chunks_outcome {
    CHUNKS_ALL,
    /* Some heap made no sense, as while a thread is splitting a chunk. It has no segment. */
    CHUNKS_SOME,
    CHUNKS_NO_ARENA,
};

/* It settles the pieces, and adds the allocator's own structures to `no_roots`. */
enum chunks_outcome glibc_chunks_find(const struct image *image, struct pieces *pieces,
                                      address_span_vec *no_roots);

#endif
