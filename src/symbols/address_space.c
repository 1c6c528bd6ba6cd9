#include "symbols/address_space.h"

void address_space_map(struct address_space *space, struct mapping mapping)
{
    struct mapping pieces[3];
    size_t piece_count = 0;

    if (mapping.start >= mapping.end)
        return;
    space->has_sanitizer |= mapping.module && mapping.module->is_sanitizer;
    vec_reserve(&space->mappings, space->mappings.count + 2);

    struct mapping *items = space->mappings.items;
    size_t count = space->mappings.count;
    size_t end = vec_count_up_to(items, count, sizeof *items, mapping.end - 1);
    size_t first = end;

    while (first && items[first - 1].end > mapping.start) {
        first--;
        mapping.replaces_file |=
            items[first].replaces_file || (items[first].module && items[first].module->inode);
    }
    if (first < end && items[first].start < mapping.start) {
        pieces[piece_count] = items[first];
        pieces[piece_count++].end = mapping.start;
    }
    pieces[piece_count++] = mapping;
    if (first < end && items[end - 1].end > mapping.end) {
        pieces[piece_count] = items[end - 1];
        pieces[piece_count].file_offset += mapping.end - items[end - 1].start;
        pieces[piece_count++].start = mapping.end;
    }
    memmove(items + first + piece_count, items + end, (count - end) * sizeof *items);
    memcpy(items + first, pieces, piece_count * sizeof *items);
    space->mappings.count = count - (end - first) + piece_count;
}

void address_space_copy(struct address_space *to, const struct address_space *from)
{
    to->has_sanitizer = from->has_sanitizer;
    to->mappings.count = 0;
    vec_append(&to->mappings, from->mappings.items, from->mappings.count);
}

void address_space_clear(struct address_space *space)
{
    vec_free(&space->mappings);
    space->has_sanitizer = false;
}

void mapping_resolve(struct mapping *mapping)
{
    const struct module *module = mapping->module;
    uint64_t first_offset = module->state == MODULE_ANONYMOUS
                                ? mapping->start
                                : elf_file_code_address(&module->file, mapping->file_offset,
                                                        mapping->end - mapping->start);

    mapping->bias = mapping->start - first_offset;
    mapping->is_resolved = true;
}
