#include "heap/scan/glibc_chunks.h"

#include "heap/glibc.h"

enum {
    GRAIN_BITS = 4,
    MAX_ARENAS = 4096,
    MAX_HEAPS = 1 << 16, /* of one arena */
    MAX_DATA_BYTES = 256 * 1024,
    MAX_STARTS = 8,       /* that are tried for the heap from brk */
    WORDS_AFTER_NEXT = 5, /* from an arena's link to the next up to its end */
    CACHE_BINS = 64,
    /* In the header of a heap: */
    HEAP_ARENA = 0 * GLIBC_WORD_BYTES,
    HEAP_PREVIOUS = 1 * GLIBC_WORD_BYTES,
    HEAP_SIZE = 2 * GLIBC_WORD_BYTES,
};

struct search {
    const struct image *image;
    struct pieces *pieces;
    address_span_vec *no_roots;
    u64_vec data;        /* all the words of libc's */
    u64_vec fast_chunks; /* the first of each fast bin */
    u64_vec caches;      /* blocks of the size of a thread's cache */
    bool has_all;
};

static void read_words(const struct image *image, uint64_t address, size_t size_bytes,
                       u64_vec *words)
{
    for (words->count = 0; words->count < size_bytes / GLIBC_WORD_BYTES;)
        vec_push(words, image_word(image, address + words->count * GLIBC_WORD_BYTES));
}

static uint64_t size_word_at(const struct search *search, uint64_t chunk)
{
    return image_word(search->image, chunk + GLIBC_WORD_BYTES);
}

/* How many words come before the lists in a thread's cache, by its chunk's size; or 0. */
static size_t count_cache_counts(uint64_t size_bytes)
{
    return size_bytes == 0x250 ? 8 : size_bytes == 0x290 ? 16 : size_bytes == 0x300 ? 19 : 0;
}

/* A heap ends with the arena's top chunk, or if the arena has gone on elsewhere, with a chunk of no
 * more than a header. Adds no segment unless the sizes lead exactly there. */
static bool walk_heap(struct search *search, uint64_t chunk, uint64_t top, uint64_t end)
{
    if (chunk >= end || end - chunk < GLIBC_LEAST_CHUNK_BYTES)
        return false;

    struct segment *segment = pieces_add_segment(
        search->pieces, (struct address_span){chunk + GLIBC_HEADER_BYTES, end}, GRAIN_BITS);
    size_t cache_count = search->caches.count;
    uint64_t size_word = size_word_at(search, chunk);
    bool is_sound = size_word & GLIBC_PREVIOUS_IN_USE;

    while (is_sound && chunk != top && glibc_chunk_bytes(size_word) > GLIBC_HEADER_BYTES) {
        uint64_t size_bytes = glibc_chunk_bytes(size_word);

        is_sound = size_bytes % GLIBC_ALIGNMENT_BYTES == 0 && !(size_word & GLIBC_IS_MAPPED) &&
                   size_bytes <= end - chunk - GLIBC_HEADER_BYTES;
        size_word = size_word_at(search, chunk + size_bytes);
        pieces_cut(segment, chunk + GLIBC_HEADER_BYTES, size_word & GLIBC_PREVIOUS_IN_USE);
        if (count_cache_counts(size_bytes) && (size_word & GLIBC_PREVIOUS_IN_USE))
            vec_push(&search->caches, chunk + GLIBC_HEADER_BYTES);
        chunk += size_bytes;
    }
    pieces_cut(segment, chunk + GLIBC_HEADER_BYTES, false);
    if (is_sound && chunk == top)
        segment->span.end = MIN(end, top + MAX(glibc_chunk_bytes(size_word), GLIBC_HEADER_BYTES));
    if (is_sound && (chunk == top || (!top && end - chunk <= GLIBC_LEAST_CHUNK_BYTES)))
        return true;
    search->caches.count = cache_count;
    pieces_drop_segment(search->pieces);
    return false;
}

/* libc's data has the address at which the heap starts. A static program has more before that. */
static void walk_break(struct search *search, uint64_t top)
{
    struct address_span span = {UINT64_MAX, 0};
    AUTO_FREE u64_vec starts = {0};

    vec_for_each (const struct image_region, region, &search->image->regions)
        if (region->kind == REGION_BREAK)
            span = (struct address_span){MIN(span.start, region->span.start), region->span.end};
    vec_for_each_value (uint64_t, word, &search->data)
        if (word >= span.start && word <= top && top < span.end)
            vec_push(&starts, roundup(word, GLIBC_ALIGNMENT_BYTES));
    vec_sort(&starts, vec_compare_leading_key);
    for (size_t i = 0; i < MIN(starts.count, MAX_STARTS); i++)
        if (walk_heap(search, starts.items[i], top, span.end)) {
            search->has_all &= starts.items[i] < top || top - span.start < IMAGE_SPAN_BYTES;
            return;
        }
    /* An arena that has never been used has itself as its top. */
    search->has_all &= top >= search->image->libc_data.start && top < search->image->libc_data.end;
}

/* The arena lies in its first heap, right after the header. */
static void walk_heaps(struct search *search, uint64_t arena, uint64_t arena_end, uint64_t top)
{
    uint64_t heap = top - top % GLIBC_HEAP_BYTES;

    for (size_t count = 0; heap && count < MAX_HEAPS; count++, top = 0) {
        uint64_t size_bytes = image_word(search->image, heap + HEAP_SIZE);
        uint64_t first =
            roundup(arena - heap < GLIBC_HEAP_BYTES ? arena_end : heap + arena % GLIBC_HEAP_BYTES,
                    GLIBC_ALIGNMENT_BYTES);

        if (image_word(search->image, heap + HEAP_ARENA) != arena || size_bytes > GLIBC_HEAP_BYTES)
            break;
        if (walk_heap(search, first, top, heap + size_bytes))
            vec_push(search->no_roots, (struct address_span){heap, heap + GLIBC_HEAP_BYTES});
        else
            search->has_all = false;
        heap = image_word(search->image, heap + HEAP_PREVIOUS);
    }
    search->has_all &= !heap;
}

static void add_arena(struct search *search, const u64_vec *words, uint64_t address,
                      struct glibc_arena arena, bool is_first)
{
    uint64_t end = address + (arena.next + WORDS_AFTER_NEXT) * GLIBC_WORD_BYTES;

    vec_append(&search->fast_chunks, words->items + arena.fast_bins, arena.top - arena.fast_bins);
    if (is_first) {
        vec_push(search->no_roots,
                 (struct address_span){address + arena.top * GLIBC_WORD_BYTES, end});
        walk_break(search, words->items[arena.top]);
    } else {
        walk_heaps(search, address, end, words->items[arena.top]);
    }
}

static bool walk_arenas(struct search *search)
{
    struct address_span data = search->image->libc_data;
    AUTO_FREE u64_vec words = {0};
    struct glibc_arena arena;

    read_words(search->image, data.start, MIN(data.end - data.start, MAX_DATA_BYTES),
               &search->data);
    if (!search->data.items ||
        !glibc_find_arena(search->data.items, search->data.count, data.start, &arena))
        return false;
    add_arena(search, &search->data, data.start, arena, true);

    uint64_t address = search->data.items[arena.next];

    for (size_t count = 0; address < data.start || address >= data.end; count++) {
        read_words(search->image, address, GLIBC_ARENA_BYTES, &words);
        if (count == MAX_ARENAS || !words.items ||
            !glibc_find_arena(words.items, words.count, address, &arena)) {
            search->has_all = false;
            break;
        }
        add_arena(search, &words, address, arena, false);
        address = words.items[arena.next];
    }
    return true;
}

static bool is_known(const struct search *search, uint64_t address)
{
    vec_for_each (const struct address_span, span, search->no_roots)
        if (address >= span->start && address < span->end)
            return true;
    return false;
}

static void list_mapped_chunks(const struct search *search, struct address_span span,
                               address_span_vec *chunks)
{
    for (uint64_t chunk = span.start; chunk < span.end;) {
        const struct image_part *part = image_find_part(search->image, chunk);
        uint64_t size_word = part->sheets ? size_word_at(search, chunk) : 0;
        uint64_t size_bytes = glibc_chunk_bytes(size_word);
        bool is_chunk = size_word % IMAGE_SHEET_BYTES == GLIBC_IS_MAPPED && size_bytes &&
                        size_bytes <= span.end - chunk && !image_word(search->image, chunk) &&
                        !is_known(search, chunk);

        if (is_chunk)
            vec_push(chunks, (struct address_span){chunk, chunk + size_bytes});
        chunk = is_chunk       ? chunk + size_bytes
                : part->sheets ? chunk + IMAGE_SHEET_BYTES
                               : part->span.end;
    }
}

/* A large chunk has a mapping of its own, which no list leads to. Other data can look like such a
 * header, so they count only if their sum is one of libc's numbers. */
static void add_mapped_chunks(struct search *search)
{
    const struct image_region *regions = search->image->regions.items;
    AUTO_FREE address_span_vec chunks = {0};
    uint64_t sum_bytes = 0;
    bool is_confirmed = false;

    for (size_t first = 0, end = 1; first < search->image->regions.count; first = end++) {
        if (regions[first].kind != REGION_ANONYMOUS && regions[first].kind != REGION_STACK)
            continue;
        while (end < search->image->regions.count && regions[end].kind == REGION_ANONYMOUS &&
               regions[end].span.start == regions[end - 1].span.end)
            end++;
        list_mapped_chunks(
            search, (struct address_span){regions[first].span.start, regions[end - 1].span.end},
            &chunks);
    }
    vec_for_each (const struct address_span, chunk, &chunks)
        sum_bytes += chunk->end - chunk->start;
    vec_for_each_value (uint64_t, word, &search->data)
        is_confirmed |= word == sum_bytes;
    search->has_all &= is_confirmed;
    for (size_t i = 0; is_confirmed && i < chunks.count; i++) {
        struct address_span block = {chunks.items[i].start + GLIBC_HEADER_BYTES,
                                     chunks.items[i].end};

        pieces_cut(pieces_add_segment(search->pieces, block, GRAIN_BITS), block.start, true);
    }
}

static struct piece find_block(const struct search *search, uint64_t block, uint64_t size_bytes)
{
    struct piece piece = pieces_find(search->pieces, block);

    return piece_state(piece) == PIECE_UNREACHED && piece_start(piece) == block &&
                   glibc_chunk_bytes(size_word_at(search, block - GLIBC_HEADER_BYTES)) == size_bytes
               ? piece
               : (struct piece){0};
}

/* A singly linked list has chunks of one size, which count as in use to their neighbours. Its links
 * lead to `offset` bytes before a block. A plain link proves little, so in a thread's cache the
 * block must also name that cache, as it does from glibc 2.29 on. */
static void free_list(const struct search *search, uint64_t block, uint64_t size_bytes,
                      uint64_t offset, uint64_t cache)
{
    for (struct piece piece; (piece = find_block(search, block, size_bytes)).segment;) {
        uint64_t link = image_word(search->image, block);
        uint64_t revealed = glibc_reveal_link(link, block);
        bool is_mixed =
            link && (!revealed || find_block(search, revealed + offset, size_bytes).segment);

        if (!is_mixed && cache && image_word(search->image, block + GLIBC_WORD_BYTES) != cache)
            return;
        piece_set_state(piece, PIECE_OTHER);
        block = (is_mixed ? revealed : link) + offset;
    }
}

/* Each list of a thread's cache starts with a block of that list's own size. */
static void free_cache(const struct search *search, uint64_t cache)
{
    uint64_t chunk_bytes = glibc_chunk_bytes(size_word_at(search, cache - GLIBC_HEADER_BYTES));
    uint64_t lists = cache + count_cache_counts(chunk_bytes) * GLIBC_WORD_BYTES;

    for (int is_checked = 0; is_checked <= 1; is_checked++) {
        for (uint64_t bin = 0; bin < CACHE_BINS; bin++) {
            uint64_t block = image_word(search->image, lists + bin * GLIBC_WORD_BYTES);
            uint64_t size_bytes = GLIBC_LEAST_CHUNK_BYTES + bin * GLIBC_ALIGNMENT_BYTES;

            if (is_checked)
                free_list(search, block, size_bytes, 0, cache);
            else if (block && !find_block(search, block, size_bytes).segment)
                return;
        }
    }
}

enum chunks_outcome glibc_chunks_find(const struct image *image, struct pieces *pieces,
                                      address_span_vec *no_roots)
{
    struct search search = {
        .image = image, .pieces = pieces, .no_roots = no_roots, .has_all = true};
    bool has_arena = walk_arenas(&search);

    if (has_arena)
        add_mapped_chunks(&search);
    pieces_settle(pieces);
    for (size_t i = 0; i < search.fast_chunks.count; i++)
        free_list(&search, search.fast_chunks.items[i] + GLIBC_HEADER_BYTES,
                  GLIBC_LEAST_CHUNK_BYTES + i % GLIBC_FAST_BINS * GLIBC_ALIGNMENT_BYTES,
                  GLIBC_HEADER_BYTES, 0);
    vec_for_each_value (uint64_t, cache, &search.caches)
        free_cache(&search, cache);
    vec_free(&search.data);
    vec_free(&search.fast_chunks);
    vec_free(&search.caches);
    return !has_arena ? CHUNKS_NO_ARENA : search.has_all ? CHUNKS_ALL : CHUNKS_SOME;
}
