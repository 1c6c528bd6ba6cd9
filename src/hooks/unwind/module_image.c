#include "hooks/unwind/module_image.h"

#include <link.h>
#include <string.h>

#include "hooks/core/process.h"

enum {
    MAX_PATH_BYTES = HOOK_MAX_PAYLOAD_BYTES - sizeof(struct hook_module) - 8,
};

static struct byte_range range_of(const struct segments *segments, const ElfW(Phdr) * segment)
{
    const uint8_t *start = (const uint8_t *)(segments->bias + segment->p_vaddr);

    return (struct byte_range){start, start + segment->p_filesz};
}

struct byte_range module_image_find_around(const struct segments *segments, struct byte_range part)
{
    for (size_t i = 0; i < segments->count; i++) {
        struct byte_range range = range_of(segments, &segments->items[i]);

        if (segments->items[i].p_type == PT_LOAD && (segments->items[i].p_flags & PF_R) &&
            range.start <= part.start && part.start <= part.end && part.end <= range.end)
            return range;
    }
    return (struct byte_range){0};
}

static void find_build_id(struct byte_range notes, size_t alignment, struct hook_module *module)
{
    for (ElfW(Nhdr) note; notes.end - notes.start > (ptrdiff_t)(sizeof note + sizeof "GNU");) {
        size_t left_bytes = (size_t)(notes.end - notes.start);

        memcpy(&note, notes.start, sizeof note);

        size_t value_at = (sizeof note + note.n_namesz + alignment - 1) & -alignment;

        if (note.n_namesz > left_bytes || note.n_descsz > left_bytes ||
            value_at + note.n_descsz > left_bytes)
            return;
        if (note.n_type == NT_GNU_BUILD_ID && note.n_descsz <= HOOK_MAX_BUILD_ID_BYTES &&
            !memcmp(notes.start + sizeof note, "GNU", sizeof "GNU")) {
            memcpy(module->build_id, notes.start + value_at, note.n_descsz);
            module->build_id_bytes = note.n_descsz;
        }
        notes.start += (value_at + note.n_descsz + alignment - 1) & -alignment;
    }
}

/* Only the file says where .eh_frame ends, so the table is the whole segment that holds it. */
static struct cfi_table find_eh_frame(const struct segments *segments, struct byte_range header)
{
    struct cfi_table table = {.word_bytes = sizeof(void *)};
    struct byte_cursor cursor = {header.start, (size_t)(header.end - header.start), false};
    const uint8_t *start =
        (const uint8_t *)(uintptr_t)cfi_table_read_header(&table, cursor, (uintptr_t)header.start);
    struct byte_range segment =
        module_image_find_around(segments, (struct byte_range){start, start});

    table.bytes = segment.start;
    table.size_bytes = (size_t)(segment.end - segment.start);
    table.address = (uintptr_t)segment.start;
    return table;
}

static void read_segments(const struct segments *segments, struct module_image *image,
                          struct hook_module *module)
{
    for (size_t i = 0; i < segments->count; i++) {
        const ElfW(Phdr) *segment = &segments->items[i];
        struct byte_range range = range_of(segments, segment);

        if (segment->p_type == PT_LOAD && (uintptr_t)range.start < image->start)
            image->start = (uintptr_t)range.start;
        if (segment->p_type == PT_LOAD && (uintptr_t)range.start + segment->p_memsz > image->end)
            image->end = (uintptr_t)range.start + segment->p_memsz;
        if (!module_image_find_around(segments, range).start)
            continue;
        if (segment->p_type == PT_NOTE)
            find_build_id(range, segment->p_align == 8 ? 8 : 4, module);
        if (segment->p_type == PT_GNU_EH_FRAME)
            image->table = find_eh_frame(segments, range);
    }
}

bool module_image_announce(struct buffer *buffer, const struct dl_find_object *found,
                           struct module_image *image)
{
    const struct link_map *entry = found->dlfo_link_map;
    const char *path = segments_is_program(entry) ? process.program_path : entry->l_name;
    size_t length = strlen(path) < MAX_PATH_BYTES ? strlen(path) : MAX_PATH_BYTES;
    struct segments segments = segments_find(found);
    struct hook_module module = {.bias = entry->l_addr};
    uint32_t size_bytes = (uint32_t)(sizeof(struct hook_record) + sizeof module + length + 8) & ~7U;
    struct hook_record *record = buffer_reserve(buffer, size_bytes, false);

    if (!record)
        return false;
    *image = (struct module_image){.start = (uintptr_t)found->dlfo_map_start,
                                   .end = (uintptr_t)found->dlfo_map_end,
                                   .eh_frame = found->dlfo_eh_frame};
    read_segments(&segments, image, &module);
    *record = (struct hook_record){.size_bytes = (uint16_t)size_bytes,
                                   .type = HOOK_MODULE,
                                   .timestamp = process_timestamp(),
                                   .address = image->start,
                                   .amount = image->end - image->start};
    *(char *)mempcpy(mempcpy(record + 1, &module, sizeof module), path, length) = '\0';
    buffer_commit(buffer, size_bytes);
    return true;
}
