/* Marks every block that some word leads to, from the roots on.
 *
 * Any word that points into a block counts. All memory is a root, unless it is known to be a block,
 * free, or dead. So what is not understood can hide a leak, but never makes one up. */
#ifndef DPROF_HEAP_SCAN_MARK_H
#define DPROF_HEAP_SCAN_MARK_H

#include "heap/scan/pieces.h"

/* A zeroed one is empty. */
struct roots {
    u64_vec words;            /* from outside memory: registers, and what the kernel holds */
    address_span_vec stacks;  /* the parts in use; they may also point just before a block */
    address_span_vec skipped; /* memory that is no root, apart from the heaps */
};

struct mark_totals {
    uint64_t block_bytes; /* of all pieces that are blocks */
    uint64_t lost_bytes;
    uint64_t lost_count;
};

/* With `has_chunks` the pieces are glibc's, so that those between blocks are free. Otherwise they
 * are unknown, and roots. */
struct mark_totals mark_blocks(const struct image *image, struct pieces *pieces,
                               struct roots *roots, bool has_chunks);
void roots_free(struct roots *roots);

#endif
