#include "symbols/elf/eh_frame.h"

/* Pointer encodings, from the Linux Standard Base. */
enum {
    ENCODING_FORMAT = 0x0f,
    ENCODING_SIGNED = 0x08,
    ENCODING_ABSOLUTE = 0x00,
    ENCODING_UDATA4 = 0x03,
    ENCODING_SDATA4 = 0x0b,
    ENCODING_BASE = 0x70,
    ENCODING_FROM_PC = 0x10,
    ENCODING_FROM_DATA = 0x30,
};

/* After a read fails, `has_failed` stays set and reads give 0. */
struct cursor {
    const uint8_t *bytes;
    uint64_t address; /* of bytes[0] */
    uint64_t position;
    uint64_t end;
    uint8_t word_bytes;
    bool has_failed;
};

static uint64_t read_fixed(struct cursor *cursor, size_t size_bytes)
{
    uint64_t value = 0;

    if (cursor->position > cursor->end || size_bytes > cursor->end - cursor->position)
        cursor->has_failed = true;
    if (cursor->has_failed)
        return 0;
    memcpy(&value, cursor->bytes + cursor->position, size_bytes);
    cursor->position += size_bytes;
    return value;
}

static void skip_leb128(struct cursor *cursor)
{
    while (read_fixed(cursor, 1) & 0x80)
        continue;
}

static uint64_t read_pointer(struct cursor *cursor, unsigned encoding)
{
    const uint8_t sizes[8] = {cursor->word_bytes, 0, 2, 4, 8}; /* no linker emits LEB128 pointers */
    uint64_t base =
        (encoding & ENCODING_BASE) == ENCODING_FROM_PC ? cursor->address + cursor->position : 0;
    size_t size_bytes = sizes[encoding & ENCODING_FORMAT & ~(unsigned)ENCODING_SIGNED];

    if (!size_bytes || (encoding & ENCODING_BASE) > ENCODING_FROM_PC) {
        cursor->has_failed = true;
        return 0;
    }

    uint64_t value = read_fixed(cursor, size_bytes);
    uint64_t sign = encoding & ENCODING_SIGNED ? UINT64_C(1) << (size_bytes * 8 - 1) : 0;

    return base + ((value ^ sign) - sign);
}

/* A cursor over the contents of the entry at that position. */
static struct cursor open_entry(const struct eh_frame *frame, uint64_t position)
{
    struct cursor cursor = {frame->bytes,      frame->range.address,
                            position,          frame->range.size_bytes,
                            frame->word_bytes, false};
    uint64_t length = read_fixed(&cursor, 4);

    cursor.has_failed |= !length || length > cursor.end - cursor.position;
    cursor.end = cursor.position + length;
    return cursor;
}

/* Reads a common information entry: how its functions' addresses are encoded. */
static bool read_common(struct cursor cursor, unsigned *encoding, bool *is_signal_frame)
{
    char letters[8] = {0};

    if (read_fixed(&cursor, 4) != 0)
        return false;

    uint64_t version = read_fixed(&cursor, 1);

    for (size_t i = 0; (letters[i] = (char)read_fixed(&cursor, 1));)
        if (++i == sizeof letters)
            return false;
    skip_leb128(&cursor); /* code alignment */
    skip_leb128(&cursor); /* data alignment */
    if (version == 1)
        read_fixed(&cursor, 1); /* return address register */
    else
        skip_leb128(&cursor);

    *encoding = ENCODING_ABSOLUTE;
    *is_signal_frame = strchr(letters, 'S') != NULL;
    for (const char *letter = letters; *letter; letter++) {
        if (*letter == 'z')
            skip_leb128(&cursor);
        else if (*letter == 'R')
            *encoding = (unsigned)read_fixed(&cursor, 1);
        else if (*letter == 'L')
            read_fixed(&cursor, 1);
        else if (*letter == 'P')
            read_pointer(&cursor, read_fixed(&cursor, 1) & ENCODING_FORMAT);
    }
    return !cursor.has_failed;
}

static bool read_function(const struct eh_frame *frame, uint64_t position,
                          struct eh_function *function)
{
    struct cursor cursor = open_entry(frame, position);
    uint64_t distance_at = cursor.position;
    uint64_t distance = read_fixed(&cursor, 4);
    unsigned encoding;

    if (!distance || distance > distance_at ||
        !read_common(open_entry(frame, distance_at - distance), &encoding,
                     &function->is_signal_frame))
        return false;
    function->entry_address = frame->range.address + position;
    function->start = read_pointer(&cursor, encoding);
    function->end = function->start + read_pointer(&cursor, encoding & ENCODING_FORMAT);
    return !cursor.has_failed;
}

static int compare_entries(const void *left, const void *right)
{
    return COMPARE(((const struct eh_index_entry *)left)->start,
                   ((const struct eh_index_entry *)right)->start);
}

/* Static programs often have no .eh_frame_hdr. */
static void build_index(struct eh_frame *frame)
{
    struct eh_function function;

    frame->index_base = frame->range.address;
    for (uint64_t position = 0; position + 4 < frame->range.size_bytes;) {
        struct cursor entry = open_entry(frame, position);

        if (read_function(frame, position, &function) && function.start < function.end)
            vec_push(&frame->index,
                     (struct eh_index_entry){(int32_t)(function.start - frame->index_base),
                                             (int32_t)position});
        position = entry.end;
    }
    vec_sort(&frame->index, compare_entries);
}

/* Returns the address of .eh_frame, or 0. */
static uint64_t read_header(struct eh_frame *frame, const struct elf_file *file)
{
    uint8_t *bytes = elf_file_read(file, file->eh_frame_header);
    struct cursor cursor = {bytes,
                            file->eh_frame_header.address,
                            0,
                            file->eh_frame_header.size_bytes,
                            frame->word_bytes,
                            false};

    if (!bytes)
        return 0;

    uint64_t version = read_fixed(&cursor, 1);
    unsigned frame_encoding = (unsigned)read_fixed(&cursor, 1);
    uint64_t count_encoding = read_fixed(&cursor, 1);
    uint64_t table_encoding = read_fixed(&cursor, 1);
    uint64_t address = read_pointer(&cursor, frame_encoding);
    uint64_t count = read_fixed(&cursor, 4);

    if (!cursor.has_failed && version == 1 && count_encoding == ENCODING_UDATA4 &&
        table_encoding == (ENCODING_FROM_DATA | ENCODING_SDATA4) &&
        count <= (cursor.end - cursor.position) / sizeof(struct eh_index_entry)) {
        frame->index_base = cursor.address;
        vec_append(&frame->index, bytes + cursor.position, count);
    }
    free(bytes);
    return address;
}

void eh_frame_load(struct eh_frame *frame, const struct elf_file *file)
{
    *frame = (struct eh_frame){.word_bytes = file->is_compat ? 4 : 8};
    if (!file->is_native && !file->is_compat)
        return;

    uint64_t address = read_header(frame, file);

    frame->range = file->eh_frame;
    if (!frame->range.size_bytes && address)
        frame->range = elf_file_range_at(file, address);
    frame->bytes = elf_file_read(file, frame->range);
    if (!frame->bytes)
        eh_frame_free(frame);
    else if (!frame->index.count)
        build_index(frame);
}

void eh_frame_free(struct eh_frame *frame)
{
    free(frame->bytes);
    vec_free(&frame->index);
    *frame = (struct eh_frame){0};
}

bool eh_frame_floor(const struct eh_frame *frame, uint64_t address, struct eh_function *function)
{
    int64_t wanted = (int64_t)(address - frame->index_base);
    size_t low = 0;
    size_t high = frame->index.count;

    while (low < high) {
        size_t middle = low + (high - low) / 2;

        if (frame->index.items[middle].start <= wanted)
            low = middle + 1;
        else
            high = middle;
    }
    if (!low)
        return false;

    uint64_t entry_address =
        frame->index_base + (uint64_t)(int64_t)frame->index.items[low - 1].entry;

    return read_function(frame, entry_address - frame->range.address, function) &&
           function->start <= address;
}

bool eh_frame_find(const struct eh_frame *frame, uint64_t address, struct eh_function *function)
{
    return eh_frame_floor(frame, address, function) && address < function->end;
}

/* The function's entry keeps its address, since its pointers count from that. */
uint8_t *eh_frame_excerpt(const struct eh_frame *frame, const struct eh_function *function,
                          struct elf_range *range)
{
    uint64_t position = function->entry_address - frame->range.address;
    struct cursor entry = open_entry(frame, position);
    uint64_t common_at = position + 4 - read_fixed(&entry, 4);
    uint64_t common_bytes = open_entry(frame, common_at).end - common_at;
    uint32_t distance = (uint32_t)common_bytes + 4;

    *range = (struct elf_range){.address = function->entry_address - common_bytes,
                                .size_bytes = common_bytes + entry.end - position + 4};

    uint8_t *bytes = memory_zeroed(range->size_bytes, 1);

    memcpy(bytes, frame->bytes + common_at, common_bytes);
    memcpy(bytes + common_bytes, frame->bytes + position, entry.end - position);
    memcpy(bytes + distance, &distance, sizeof distance);
    return bytes;
}
