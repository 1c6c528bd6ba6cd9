#include "hooks/unwind/frame_rule.h"

#include <string.h>

#include "arch/native.h"
#include "hooks/unwind/frame_program.h"

enum {
    INDEX_HEADER_BYTES = 12,
    VERSION_WITH_SIZES = 4, /* of an address and a segment */
    ENCODING_RELATIVE_32 = 0x1b,
};

#define INDEX_SIGNATURE "\x01\x1b\x03\x3b"
#define WORD_BYTES ((intptr_t)sizeof(uintptr_t))

static int32_t load_32(const uint8_t *bytes)
{
    int32_t value;

    memcpy(&value, bytes, sizeof value);
    return value;
}

const uint8_t *frame_rule_take_index(struct frame_tables *tables, struct byte_range index)
{
    const uint8_t *pairs = index.start + INDEX_HEADER_BYTES;

    if (index.end - index.start < INDEX_HEADER_BYTES || (uintptr_t)pairs % sizeof(int32_t) ||
        memcmp(index.start, INDEX_SIGNATURE, 4) != 0 ||
        (uint32_t)load_32(pairs - 4) > (size_t)(index.end - pairs) / sizeof *tables->pairs)
        return NULL;
    *tables = (struct frame_tables){.pairs = (const void *)pairs,
                                    .count = (uint32_t)load_32(pairs - 4),
                                    .function_base = (uintptr_t)index.start,
                                    .entry_base = index.start};
    return index.start + 4 + load_32(index.start + 4);
}

static const uint8_t *search_pairs(const struct frame_tables *tables, uintptr_t address)
{
    size_t low = 0;
    size_t high = tables->count;

    while (low < high) {
        size_t middle = low + (high - low) / 2;

        if (tables->function_base + (uintptr_t)tables->pairs[middle].function <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low ? tables->entry_base + tables->pairs[low - 1].entry : NULL;
}

/* What follows an entry's length. It is empty if the entry doesn't lie within the range. */
static struct byte_range open_entry(struct byte_range entries, const uint8_t *entry)
{
    if (entry < entries.start || entries.end - entry < 4 ||
        (uint32_t)load_32(entry) > (size_t)(entries.end - entry) - 4)
        return (struct byte_range){0};
    return (struct byte_range){entry + 4, entry + 4 + load_32(entry)};
}

struct function_entry {
    uintptr_t start;
    uintptr_t size_bytes; /* 0 if it is no function's */
    struct byte_range common;
    struct byte_range instructions;
};

static struct function_entry read_function(const struct frame_tables *tables, struct byte_range own)
{
    ptrdiff_t header_bytes = tables->is_debug_frame ? 4 + 2 * WORD_BYTES : 12;
    uintptr_t place[2];

    if (own.end - own.start < header_bytes ||
        load_32(own.start) == (tables->is_debug_frame ? -1 : 0))
        return (struct function_entry){0};

    struct byte_range rest = {own.start + header_bytes, own.end};

    if (!tables->is_debug_frame) {
        frame_program_read_block(&rest);
        return (struct function_entry){
            (uintptr_t)(own.start + 4 + load_32(own.start + 4)), (uint32_t)load_32(own.start + 8),
            open_entry(tables->entries, own.start - load_32(own.start)), rest};
    }
    /* The linker leaves 0 for a function that it has dropped. */
    memcpy(place, own.start + 4, sizeof place);
    return (struct function_entry){
        tables->function_base + place[0], place[0] ? place[1] : 0,
        open_entry(tables->entries, tables->entries.start + load_32(own.start)), rest};
}

size_t frame_rule_list(const struct frame_tables *tables, struct frame_pair *pairs, size_t room)
{
    size_t count = 0;
    struct byte_range own;

    for (const uint8_t *entry = tables->entries.start;
         (own = open_entry(tables->entries, entry)).start; entry = own.end) {
        struct function_entry function = read_function(tables, own);
        uintptr_t offset = function.start - tables->function_base;

        if (!function.size_bytes || offset > INT32_MAX)
            continue;
        if (count < room)
            pairs[count] =
                (struct frame_pair){(int32_t)offset, (int32_t)(entry - tables->entry_base)};
        count++;
    }
    return count;
}

static void skip_pointer(struct byte_range *bytes)
{
    static const uint8_t sizes[] = {sizeof(void *), 0, 2, 4, 8};
    unsigned format = frame_program_read(bytes, 1) & 7;

    frame_program_skip(bytes, format < sizeof sizes && sizes[format] ? sizes[format] : SIZE_MAX);
}

/* Addresses must be relative and of 32 bits, as every toolchain makes them. */
static bool read_augmentation(const uint8_t *letters, struct byte_range data, bool *is_signal)
{
    unsigned encoding = 0;

    for (; *letters; letters++) {
        if (*letters == 'R')
            encoding = frame_program_read(&data, 1);
        else if (*letters == 'P')
            skip_pointer(&data);
        else if (*letters == 'L')
            frame_program_skip(&data, 1);
        *is_signal |= *letters == 'S';
    }
    return encoding == ENCODING_RELATIVE_32;
}

/* Reads the part that entries share, and leaves its instructions. */
static bool read_common(struct byte_range *bytes, bool is_debug_frame,
                        struct frame_program *program, bool *is_signal)
{
    if (frame_program_read(bytes, 4) != (is_debug_frame ? UINT32_MAX : 0))
        return false;

    unsigned version = frame_program_read(bytes, 1);
    const uint8_t *letters = bytes->start;

    if (!version || frame_program_read(bytes, 1) != (is_debug_frame ? '\0' : 'z'))
        return false;
    while (!is_debug_frame && frame_program_read(bytes, 1))
        continue;
    frame_program_skip(bytes, version >= VERSION_WITH_SIZES ? 2 : 0);
    program->code_factor = frame_program_read_number(bytes, false);
    program->data_factor = (intptr_t)frame_program_read_number(bytes, true);
    return frame_program_read(bytes, 1) == ARCH_PC &&
           (is_debug_frame ||
            read_augmentation(letters + 1, frame_program_read_block(bytes), is_signal));
}

static enum frame_kind classify(const struct frame_state *state, bool is_signal)
{
    if (state->pc.how == SAVED_NOWHERE)
        return FRAME_OUTERMOST;
    if (is_signal)
        return state->is_indirect && state->base == ARCH_SP ? FRAME_SIGNAL : FRAME_UNKNOWN;
    if (state->pc.how != SAVED_AT_OFFSET || state->pc.offset != -WORD_BYTES)
        return FRAME_UNKNOWN;
    if (state->is_indirect)
        return state->base == ARCH_FP && state->fp.how == SAVED_AT_FP ? FRAME_REALIGNED
                                                                      : FRAME_UNKNOWN;
    if (state->fp.how != SAVED_IN_PLACE && state->fp.how != SAVED_AT_OFFSET)
        return FRAME_UNKNOWN;
    return state->base == ARCH_SP   ? FRAME_FROM_SP
           : state->base == ARCH_FP ? FRAME_FROM_FP
                                    : FRAME_UNKNOWN;
}

static struct frame_rule pack(const struct frame_state *state, bool is_signal)
{
    intptr_t fp_offset = state->fp.how == SAVED_AT_OFFSET ? state->fp.offset : 0;
    struct frame_rule rule = {.kind = classify(state, is_signal),
                              .fp_words = (unsigned)(fp_offset / -WORD_BYTES),
                              .offset_words = (int)(state->offset / WORD_BYTES)};
    bool fits =
        rule.fp_words * -WORD_BYTES == fp_offset && rule.offset_words * WORD_BYTES == state->offset;

    return fits || rule.kind == FRAME_OUTERMOST ? rule : (struct frame_rule){.kind = FRAME_UNKNOWN};
}

struct frame_rule frame_rule_find(const struct frame_tables *tables, uintptr_t address)
{
    struct function_entry function = {0};
    struct frame_program program = {0};
    bool is_signal = false;

    if (tables->entries.start)
        function =
            read_function(tables, open_entry(tables->entries, search_pairs(tables, address)));
    if (address - function.start >= function.size_bytes)
        return (struct frame_rule){.kind = FRAME_UNLISTED};
    if (!read_common(&function.common, tables->is_debug_frame, &program, &is_signal) ||
        !frame_program_run(&program, function.common, 0))
        return (struct frame_rule){.kind = FRAME_UNKNOWN};
    program.initial = program.state;
    if (!frame_program_run(&program, function.instructions, address - function.start))
        return (struct frame_rule){.kind = FRAME_UNKNOWN};
    return pack(&program.state, is_signal);
}
