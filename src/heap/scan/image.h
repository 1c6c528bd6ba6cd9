/* A copy of a 64-bit process's memory that has only the words that a scan can use: those that may
 * point into a heap, and those that may be the allocator's own. Any other word reads as 0. Tags in
 * the bits above an address are cleared. */
#ifndef DPROF_HEAP_SCAN_IMAGE_H
#define DPROF_HEAP_SCAN_IMAGE_H

#include <stdbool.h>

#include "arch/machine.h"
#include "base/vec.h"

enum {
    IMAGE_SHEET_BYTES = 4096,
    IMAGE_SHEET_WORDS = IMAGE_SHEET_BYTES / sizeof(uint64_t),
    IMAGE_SPAN_SHEETS = 512,
    IMAGE_SPAN_BYTES = IMAGE_SPAN_SHEETS * IMAGE_SHEET_BYTES,
};

#define IMAGE_ADDRESS_MASK ((UINT64_C(1) << ARCH_ADDRESS_BITS) - 1)

struct address_span {
    uint64_t start;
    uint64_t end;
};

typedef VEC(struct address_span) address_span_vec;

enum region_kind {
    REGION_ANONYMOUS, /* private and writable */
    REGION_BREAK,     /* the same, from brk */
    REGION_STACK,     /* the same, of the first thread, or above a guard */
    REGION_DATA,      /* of a file, private and writable */
    REGION_SHARED,
    REGION_READ_ONLY, /* it may have been written before it became that */
};

struct image_region {
    struct address_span span;
    enum region_kind kind;
};

struct image_sheet {
    uint64_t bits[IMAGE_SHEET_WORDS / 64]; /* which words are kept */
    uint64_t words[];
};

/* A part of a region, within one aligned IMAGE_SPAN_BYTES. */
struct image_part {
    struct address_span span;
    enum region_kind kind;
    const struct image_sheet **sheets; /* by their place in that; it and each may be NULL */
};

/* A zeroed one is empty. */
struct image {
    VEC(struct image_region) regions; /* in order, as are the parts */
    VEC(struct image_part) parts;
    struct address_span libc_data; /* or that of a static program */
    bool has_request_ring; /* of io_uring or aio, whose requests in the kernel have pointers */
    char *other_allocator; /* the name of such a library, or NULL */

    VEC(uint8_t *) slabs; /* they hold the sheets, and serve again for the next copy */
};

void image_free(struct image *image);
/* The part that has the address, or else the next; or NULL. */
const struct image_part *image_find_part(const struct image *image, uint64_t address);
uint64_t image_word(const struct image *image, uint64_t address);
/* Passes on the kept words that lie wholly in the span, some at a time. */
void image_visit(const struct image *image, struct address_span span,
                 void (*visit)(void *context, const uint64_t *words, size_t count), void *context);

#endif
