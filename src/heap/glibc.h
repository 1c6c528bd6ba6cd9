/* The layout of glibc's allocator in a 64-bit process. Its structures are found by their shape, so
 * neither symbols nor the version are needed.
 *
 * A chunk starts with the size of the previous chunk if that is free, and then its own size with
 * three flags. The program's block follows, and takes in the next chunk's first word. */
#ifndef DPROF_HEAP_GLIBC_H
#define DPROF_HEAP_GLIBC_H

#include "base/vec.h"
#include "procfs/maps.h"

enum {
    GLIBC_WORD_BYTES = 8,
    GLIBC_ALIGNMENT_BYTES = 16,
    GLIBC_HEADER_BYTES = 16,
    GLIBC_LEAST_CHUNK_BYTES = 32,
    GLIBC_PREVIOUS_IN_USE = 1 << 0,
    GLIBC_IS_MAPPED = 1 << 1,
    GLIBC_FLAGS = 7,
    GLIBC_BINS = 127,
    GLIBC_FAST_BINS = 10,
    GLIBC_ARENA_BYTES = 2304,    /* at most */
    GLIBC_HEAP_BYTES = 64 << 20, /* the size and alignment of a heap of any arena but the first */
};

/* Places in an arena, as indexes of words. */
struct glibc_arena {
    size_t fast_bins; /* newer versions have none, and then these words are of other things */
    size_t top;
    size_t bins; /* two words each */
    size_t next; /* the address of another arena, in a ring */
};

/* Looks among words that were at that address. */
bool glibc_find_arena(const uint64_t *words, size_t count, uint64_t address,
                      struct glibc_arena *arena);
/* Whether the mapping is of libc, whose data holds the first arena. */
bool glibc_is_library(const struct maps_line *line);

static inline uint64_t glibc_chunk_bytes(uint64_t size_word)
{
    return size_word & ~(uint64_t)GLIBC_FLAGS;
}

/* From 2.32 on, the links of the singly linked lists are stored mixed with their own address. */
static inline uint64_t glibc_reveal_link(uint64_t word, uint64_t address)
{
    return word ^ address >> 12;
}

#endif
