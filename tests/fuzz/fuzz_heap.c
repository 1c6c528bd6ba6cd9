/* A target's heap, which is a sound one of glibc's that the input then damages word by word. */
#include "fuzz.h"

#include "heap/glibc.h"
#include "heap/scan/glibc_chunks.h"
#include "heap/scan/mark.h"

enum {
    AREA_SHEETS = 2,
    AREA_BYTES = AREA_SHEETS * IMAGE_SHEET_BYTES,
    AREA_WORDS = AREA_BYTES / sizeof(uint64_t),
    ARENA_TOP = 16, /* as indexes of an arena's words */
    ARENA_NEXT = ARENA_TOP + 2 + 2 * GLIBC_BINS + 2,
    SECOND_ARENA_BYTES = 48, /* into its heap */
};

enum area {
    BREAK,
    SECOND_HEAP,
    MAPPED,
    DATA,
    AREA_COUNT
};

struct __attribute__((packed)) damage {
    uint16_t place;
    uint8_t kind;
    uint32_t value;
};

static const uint64_t starts[AREA_COUNT] = {UINT64_C(0x555500000000), UINT64_C(0x7f0000000000),
                                            UINT64_C(0x7f0010001000), UINT64_C(0x7f0020000000)};

static void write_arena(uint64_t *words, uint64_t address, uint64_t top, uint64_t next)
{
    words[ARENA_TOP] = top;
    for (size_t i = ARENA_TOP + 2; i < ARENA_NEXT - 2; i += 2)
        words[i] = words[i + 1] = address + i * GLIBC_WORD_BYTES - GLIBC_HEADER_BYTES;
    words[ARENA_NEXT] = next;
}

/* The first has the size of a thread's cache. Returns the address of the top chunk. */
static uint64_t write_chunks(uint64_t *words, enum area area, size_t offset)
{
    for (size_t size = 0x290; offset + size + 256 < AREA_BYTES; size = 32 + offset % 48) {
        words[offset / GLIBC_WORD_BYTES + 1] = size | GLIBC_PREVIOUS_IN_USE;
        offset += size;
    }
    words[offset / GLIBC_WORD_BYTES + 1] = (AREA_BYTES - offset) | GLIBC_PREVIOUS_IN_USE;
    return starts[area] + offset;
}

static void write_heap(uint64_t words[AREA_COUNT][AREA_WORDS])
{
    uint64_t second = starts[SECOND_HEAP] + SECOND_ARENA_BYTES;
    size_t first_chunk = roundup(SECOND_ARENA_BYTES + (ARENA_NEXT + 5) * GLIBC_WORD_BYTES, 16);

    write_arena(words[DATA], starts[DATA], write_chunks(words[BREAK], BREAK, 0), second);
    write_arena(words[SECOND_HEAP] + SECOND_ARENA_BYTES / GLIBC_WORD_BYTES, second,
                write_chunks(words[SECOND_HEAP], SECOND_HEAP, first_chunk), starts[DATA]);
    words[SECOND_HEAP][0] = second;
    words[SECOND_HEAP][2] = words[DATA][AREA_WORDS - 1] = AREA_BYTES;
    words[DATA][AREA_WORDS - 2] = starts[BREAK];
    words[MAPPED][1] = AREA_BYTES | GLIBC_IS_MAPPED;
}

/* A word becomes a number, a pointer, or a link that is mixed with its own address. */
static void apply(uint64_t words[AREA_COUNT][AREA_WORDS], struct damage damage)
{
    size_t area = damage.place / AREA_WORDS % AREA_COUNT;
    uint64_t pointer = starts[damage.kind / 4 % AREA_COUNT] + damage.value % AREA_BYTES;
    const uint64_t values[] = {damage.value, (uint64_t)damage.value << damage.kind / 16, pointer,
                               glibc_reveal_link(pointer, starts[area])};

    words[area][damage.place % AREA_WORDS] = values[damage.kind % 4];
}

static void add_area(struct image *image, enum area area, const uint64_t *words)
{
    static const enum region_kind kinds[] = {REGION_BREAK, REGION_ANONYMOUS, REGION_ANONYMOUS,
                                             REGION_DATA};
    struct address_span span = {starts[area], starts[area] + AREA_BYTES};
    const struct image_sheet **sheets = memory_zeroed(IMAGE_SPAN_SHEETS, sizeof(void *));

    vec_push(&image->slabs, (uint8_t *)sheets);
    for (size_t i = 0; i < AREA_SHEETS; i++) {
        struct image_sheet *sheet = memory_zeroed(1, sizeof *sheet + IMAGE_SHEET_BYTES);

        memset(sheet->bits, 0xff, sizeof sheet->bits);
        memcpy(sheet->words, words + i * IMAGE_SHEET_WORDS, IMAGE_SHEET_BYTES);
        sheets[span.start % IMAGE_SPAN_BYTES / IMAGE_SHEET_BYTES + i] = sheet;
        vec_push(&image->slabs, (uint8_t *)sheet);
    }
    vec_push(&image->regions, (struct image_region){span, kinds[area]});
    vec_push(&image->parts, (struct image_part){span, kinds[area], sheets});
}

void fuzz_heap(const uint8_t *data, size_t size_bytes)
{
    uint64_t words[AREA_COUNT][AREA_WORDS] = {0};
    struct image image = {.libc_data = {starts[DATA], starts[DATA] + AREA_BYTES}};
    struct pieces pieces = {0};
    struct roots roots = {0};
    struct damage damage;

    write_heap(words);
    for (size_t at = 0; at + sizeof damage <= size_bytes; at += sizeof damage) {
        memcpy(&damage, data + at, sizeof damage);
        apply(words, damage);
    }
    for (enum area area = 0; area < AREA_COUNT; area++)
        add_area(&image, area, words[area]);

    enum chunks_outcome outcome = glibc_chunks_find(&image, &pieces, &roots.skipped);
    struct mark_totals totals = mark_blocks(&image, &pieces, &roots, true);

    if (totals.lost_bytes > totals.block_bytes || totals.block_bytes > sizeof words ||
        (size_bytes < sizeof damage && (outcome != CHUNKS_ALL || !totals.lost_count)))
        abort();
    roots_free(&roots);
    pieces_free(&pieces);
    image_free(&image);
}
