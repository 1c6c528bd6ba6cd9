/* Heaps, cut into pieces: blocks in use, and what lies between them. A piece ends where the next
 * starts, and takes three bits. A zeroed structure is empty. */
#ifndef DPROF_HEAP_SCAN_PIECES_H
#define DPROF_HEAP_SCAN_PIECES_H

#include "heap/scan/image.h"

enum piece_state {
    PIECE_OTHER, /* no block */
    PIECE_UNREACHED,
    PIECE_REACHED,
};

/* It has a bit of each kind for every grain, and starts with a piece. */
struct segment {
    struct address_span span;
    unsigned grain_bits;
    uint64_t *starts;
    uint64_t *blocks;
    uint64_t *reached;
    uint64_t *earlier_starts; /* by 512 grains: the last start before those */
};

struct pieces {
    VEC(struct segment) segments; /* in order, once they are settled */
};

struct piece {
    struct segment *segment; /* NULL for none */
    uint64_t grain;
};

/* The pointer lasts until the next is added. */
struct segment *pieces_add_segment(struct pieces *pieces, struct address_span span,
                                   unsigned grain_bits);
/* Takes back the segment that was added last. */
void pieces_drop_segment(struct pieces *pieces);
/* Starts a piece at an address of the segment, unless there is one. */
void pieces_cut(struct segment *segment, uint64_t address, bool is_block);
/* Comes after the last cut, and before the first look-up. */
void pieces_settle(struct pieces *pieces);
void pieces_free(struct pieces *pieces);

struct piece pieces_find(const struct pieces *pieces, uint64_t address);
struct address_span piece_span(struct piece piece);
enum piece_state piece_state(struct piece piece);
void piece_set_state(struct piece piece, enum piece_state state);
/* The piece after it in its segment, if there is one. */
struct piece piece_next(struct piece piece);

static inline uint64_t piece_start(struct piece piece)
{
    return piece.segment->span.start + (piece.grain << piece.segment->grain_bits);
}

#endif
