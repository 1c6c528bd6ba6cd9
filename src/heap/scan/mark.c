#include "heap/scan/mark.h"

#include "heap/glibc.h"

struct marker {
    const struct image *image;
    struct pieces *pieces;
    bool has_chunks;
    VEC(struct piece) pending;
};

static void reach(struct marker *marker, struct piece piece)
{
    if (piece_state(piece) != PIECE_UNREACHED)
        return;
    piece_set_state(piece, PIECE_REACHED);
    vec_push(&marker->pending, piece);
}

static void reach_words(void *context, const uint64_t *words, size_t count)
{
    struct marker *marker = context;

    for (size_t i = 0; i < count; i++)
        reach(marker, pieces_find(marker->pieces, words[i] & IMAGE_ADDRESS_MASK));
}

static void reach_start(struct marker *marker, uint64_t address)
{
    struct piece piece = pieces_find(marker->pieces, address);

    if (piece.segment && piece_start(piece) == address)
        reach(marker, piece);
}

/* A thread within the allocator holds a chunk by its header. */
static void reach_held_words(void *context, const uint64_t *words, size_t count)
{
    struct marker *marker = context;

    reach_words(marker, words, count);
    for (size_t i = 0; marker->has_chunks && i < count; i++)
        reach_start(marker, (words[i] & IMAGE_ADDRESS_MASK) + GLIBC_HEADER_BYTES);
}

/* The rest of a free list is no leak, even if it is in a thread's hands, or of an unknown kind. */
static void follow_hidden_link(struct marker *marker, uint64_t block)
{
    uint64_t link = image_word(marker->image, block);
    uint64_t revealed = glibc_reveal_link(link, block);

    if (link && revealed % GLIBC_ALIGNMENT_BYTES == 0) {
        reach_start(marker, revealed);
        reach_start(marker, revealed + GLIBC_HEADER_BYTES);
    }
}

static void spread(struct marker *marker)
{
    while (marker->pending.count) {
        struct address_span span = piece_span(marker->pending.items[--marker->pending.count]);

        image_visit(marker->image, span, reach_words, marker);
        if (marker->has_chunks)
            follow_hidden_link(marker, span.start);
    }
}

static void reach_from_memory(struct marker *marker, address_span_vec *skipped)
{
    uint64_t start = 0;

    vec_for_each (const struct segment, segment, &marker->pieces->segments)
        vec_push(skipped, segment->span);
    vec_push(skipped, (struct address_span){UINT64_MAX, UINT64_MAX});
    vec_sort(skipped, vec_compare_leading_key);
    vec_for_each (const struct address_span, span, skipped) {
        if (span->start > start)
            image_visit(marker->image, (struct address_span){start, span->start}, reach_words,
                        marker);
        start = MAX(start, span->end);
        spread(marker);
    }
}

static void reach_from_gaps(struct marker *marker)
{
    vec_for_each (struct segment, segment, &marker->pieces->segments)
        for (struct piece piece = {segment, 0}; piece.segment; piece = piece_next(piece))
            if (piece_state(piece) == PIECE_OTHER)
                image_visit(marker->image, piece_span(piece), reach_words, marker);
}

/* The last word of a chunk's piece is the next chunk's size. */
static struct mark_totals add_up(const struct marker *marker)
{
    struct mark_totals totals = {0};

    vec_for_each (struct segment, segment, &marker->pieces->segments) {
        for (struct piece piece = {segment, 0}; piece.segment; piece = piece_next(piece)) {
            enum piece_state state = piece_state(piece);
            struct address_span span = piece_span(piece);
            uint64_t size_bytes =
                span.end - span.start - (marker->has_chunks ? GLIBC_WORD_BYTES : 0);

            totals.block_bytes += state != PIECE_OTHER ? size_bytes : 0;
            totals.lost_bytes += state == PIECE_UNREACHED ? size_bytes : 0;
            totals.lost_count += state == PIECE_UNREACHED;
        }
    }
    return totals;
}

struct mark_totals mark_blocks(const struct image *image, struct pieces *pieces,
                               struct roots *roots, bool has_chunks)
{
    struct marker marker = {.image = image, .pieces = pieces, .has_chunks = has_chunks};

    reach_held_words(&marker, roots->words.items, roots->words.count);
    vec_for_each (const struct address_span, stack, &roots->stacks)
        image_visit(image, *stack, reach_held_words, &marker);
    if (!has_chunks)
        reach_from_gaps(&marker);
    reach_from_memory(&marker, &roots->skipped);
    vec_free(&marker.pending);
    return add_up(&marker);
}

void roots_free(struct roots *roots)
{
    vec_free(&roots->words);
    vec_free(&roots->stacks);
    vec_free(&roots->skipped);
}
