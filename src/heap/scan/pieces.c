#include "heap/scan/pieces.h"

enum {
    GROUP_WORDS = 8, /* of bits, that a look-up goes back through at most */
};

static size_t count_words(const struct segment *segment)
{
    return ((segment->span.end - segment->span.start) >> segment->grain_bits) / 64 + 1;
}

static void set_bit(uint64_t *bits, uint64_t grain, bool is_set)
{
    bits[grain / 64] = (bits[grain / 64] & ~(UINT64_C(1) << grain % 64)) | (uint64_t)is_set
                                                                               << grain % 64;
}

struct segment *pieces_add_segment(struct pieces *pieces, struct address_span span,
                                   unsigned grain_bits)
{
    struct segment segment = {.span = span, .grain_bits = grain_bits};
    size_t count = count_words(&segment);

    segment.starts = memory_zeroed(3 * count + count / GROUP_WORDS + 1, sizeof(uint64_t));
    segment.blocks = segment.starts + count;
    segment.reached = segment.blocks + count;
    segment.earlier_starts = segment.reached + count;
    segment.starts[0] = 1;
    vec_push(&pieces->segments, segment);
    return &vec_last(&pieces->segments);
}

void pieces_drop_segment(struct pieces *pieces)
{
    free(pieces->segments.items[--pieces->segments.count].starts);
}

void pieces_cut(struct segment *segment, uint64_t address, bool is_block)
{
    uint64_t grain = (address - segment->span.start) >> segment->grain_bits;

    if (address < segment->span.start || address >= segment->span.end)
        return;
    set_bit(segment->starts, grain, true);
    if (is_block)
        set_bit(segment->blocks, grain, true);
}

static uint64_t highest_grain(size_t index, uint64_t bits)
{
    return index * 64 + 63 - (uint64_t)__builtin_clzll(bits);
}

void pieces_settle(struct pieces *pieces)
{
    vec_sort(&pieces->segments, vec_compare_leading_key);
    vec_for_each (struct segment, segment, &pieces->segments) {
        uint64_t last = 0;

        for (size_t i = 0; i < count_words(segment); i++) {
            if (i % GROUP_WORDS == 0 && last)
                segment->earlier_starts[i / GROUP_WORDS] = last;
            last = segment->starts[i] ? highest_grain(i, segment->starts[i]) : last;
        }
    }
}

void pieces_free(struct pieces *pieces)
{
    while (pieces->segments.count)
        pieces_drop_segment(pieces);
    vec_free(&pieces->segments);
}

struct piece pieces_find(const struct pieces *pieces, uint64_t address)
{
    struct segment *segment = vec_floor(&pieces->segments, address);

    if (!segment || address >= segment->span.end)
        return (struct piece){0};

    uint64_t grain = (address - segment->span.start) >> segment->grain_bits;
    size_t index = grain / 64;
    uint64_t bits = segment->starts[index] & UINT64_MAX >> (63 - grain % 64);

    while (!bits && index % GROUP_WORDS)
        bits = segment->starts[--index];
    return (struct piece){segment, bits ? highest_grain(index, bits)
                                        : segment->earlier_starts[index / GROUP_WORDS]};
}

struct piece piece_next(struct piece piece)
{
    const struct segment *segment = piece.segment;
    size_t count = count_words(segment);
    size_t index = piece.grain / 64;
    uint64_t bits = segment->starts[index] & UINT64_MAX << piece.grain % 64 << 1;

    while (!bits && ++index < count)
        bits = segment->starts[index];
    return bits ? (struct piece){piece.segment, index * 64 + (uint64_t)__builtin_ctzll(bits)}
                : (struct piece){0};
}

struct address_span piece_span(struct piece piece)
{
    struct piece next = piece_next(piece);

    return (struct address_span){piece_start(piece),
                                 next.segment ? piece_start(next) : piece.segment->span.end};
}

enum piece_state piece_state(struct piece piece)
{
    if (!piece.segment || !(piece.segment->blocks[piece.grain / 64] >> piece.grain % 64 & 1))
        return PIECE_OTHER;
    return piece.segment->reached[piece.grain / 64] >> piece.grain % 64 & 1 ? PIECE_REACHED
                                                                            : PIECE_UNREACHED;
}

void piece_set_state(struct piece piece, enum piece_state state)
{
    set_bit(piece.segment->blocks, piece.grain, state != PIECE_OTHER);
    set_bit(piece.segment->reached, piece.grain, state == PIECE_REACHED);
}
