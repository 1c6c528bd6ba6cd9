#include "heap/scan/image.h"

void image_free(struct image *image)
{
    vec_for_each_value (uint8_t *, slab, &image->slabs)
        free(slab);
    vec_free(&image->slabs);
    vec_free(&image->regions);
    vec_free(&image->parts);
    free(image->other_allocator);
    *image = (struct image){0};
}

const struct image_part *image_find_part(const struct image *image, uint64_t address)
{
    size_t count = vec_count_up_to(image->parts.items, image->parts.count,
                                   sizeof *image->parts.items, address);

    count -= count && address < image->parts.items[count - 1].span.end;
    return count < image->parts.count ? &image->parts.items[count] : NULL;
}

static const struct image_sheet *sheet_at(const struct image_part *part, uint64_t address)
{
    return part->sheets ? part->sheets[address % IMAGE_SPAN_BYTES / IMAGE_SHEET_BYTES] : NULL;
}

/* How many of the sheet's first so many words are kept. */
static size_t count_kept(const struct image_sheet *sheet, size_t count)
{
    size_t kept = 0;

    for (size_t i = 0; i < count / 64; i++)
        kept += (size_t)__builtin_popcountll(sheet->bits[i]);
    return count % 64
               ? kept + (size_t)__builtin_popcountll(sheet->bits[count / 64] << (64 - count % 64))
               : kept;
}

uint64_t image_word(const struct image *image, uint64_t address)
{
    const struct image_part *part = image_find_part(image, address);
    const struct image_sheet *sheet =
        part && address >= part->span.start ? sheet_at(part, address) : NULL;
    size_t index = address % IMAGE_SHEET_BYTES / sizeof(uint64_t);

    return sheet && (sheet->bits[index / 64] >> index % 64 & 1)
               ? sheet->words[count_kept(sheet, index)]
               : 0;
}

void image_visit(const struct image *image, struct address_span span,
                 void (*visit)(void *context, const uint64_t *words, size_t count), void *context)
{
    const struct image_part *part = image_find_part(image, span.start);

    for (; part && part < image->parts.items + image->parts.count && part->span.start < span.end;
         part++) {
        uint64_t end = part->sheets ? MIN(span.end, part->span.end) : 0;

        for (uint64_t start = MAX(span.start, part->span.start); start < end;) {
            const struct image_sheet *sheet = sheet_at(part, start);
            uint64_t base = start - start % IMAGE_SHEET_BYTES;
            size_t first = sheet ? count_kept(sheet, howmany(start - base, sizeof(uint64_t))) : 0;
            size_t last =
                sheet ? count_kept(sheet, MIN(end - base, IMAGE_SHEET_BYTES) / sizeof(uint64_t))
                      : 0;

            if (last > first)
                visit(context, sheet->words + first, last - first);
            start = base + IMAGE_SHEET_BYTES;
        }
    }
}
