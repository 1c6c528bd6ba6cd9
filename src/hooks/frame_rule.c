#include "hooks/frame_rule.h"

#include <string.h>

#include "hooks/arch_x86_64.h"
#include "hooks/frame_program.h"

enum {
    INDEX_HEADER_BYTES = 12,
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

const uint8_t *frame_rule_locate_entries(struct byte_range index)
{
    if (index.end - index.start < INDEX_HEADER_BYTES ||
        memcmp(index.start, INDEX_SIGNATURE, 4) != 0)
        return NULL;
    return index.start + 4 + load_32(index.start + 4);
}

/* The index lists pairs of a function's start and its entry, in order. */
static const uint8_t *search_index(struct byte_range index, uintptr_t address)
{
    const uint8_t *pairs = index.start + INDEX_HEADER_BYTES;
    size_t low = 0;
    size_t high = (uint32_t)load_32(pairs - 4);

    if (high > (size_t)(index.end - pairs) / 8)
        return NULL;
    while (low < high) {
        size_t middle = low + (high - low) / 2;

        if ((uintptr_t)(index.start + load_32(pairs + middle * 8)) <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low ? index.start + load_32(pairs + low * 8 - 4) : NULL;
}

/* What follows an entry's length. It is empty if the entry doesn't lie within the range. */
static struct byte_range open_entry(struct byte_range entries, const uint8_t *entry)
{
    if (entry < entries.start || entries.end - entry < 4 ||
        (uint32_t)load_32(entry) > (size_t)(entries.end - entry) - 4)
        return (struct byte_range){0};
    return (struct byte_range){entry + 4, entry + 4 + load_32(entry)};
}

static void skip_pointer(struct byte_range *bytes)
{
    static const uint8_t sizes[] = {sizeof(void *), 0, 2, 4, 8};
    unsigned format = frame_program_read(bytes, 1) & 7;

    frame_program_skip(bytes, format < sizeof sizes && sizes[format] ? sizes[format] : SIZE_MAX);
}

/* Reads the part that entries share, and leaves its instructions. Addresses must be relative and of
 * 32 bits, as every toolchain makes them. */
static bool read_common(struct byte_range *bytes, struct frame_program *program, bool *is_signal)
{
    unsigned encoding = 0;

    if (frame_program_read(bytes, 4) != 0 || !frame_program_read(bytes, 1))
        return false;

    const uint8_t *letters = bytes->start;

    if (frame_program_read(bytes, 1) != 'z')
        return false;
    while (frame_program_read(bytes, 1))
        continue;
    program->code_factor = frame_program_read_number(bytes, false);
    program->data_factor = (intptr_t)frame_program_read_number(bytes, true);
    if (frame_program_read(bytes, 1) != ARCH_PC)
        return false;

    struct byte_range data = frame_program_read_block(bytes);

    for (letters++; *letters; letters++) {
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
    struct byte_range own = {0};
    struct frame_program program = {0};
    bool is_signal = false;

    if (tables->entries.start)
        own = open_entry(tables->entries, search_index(tables->index, address));
    if (own.end - own.start < 12)
        return (struct frame_rule){.kind = FRAME_UNLISTED};

    struct byte_range common = open_entry(tables->entries, own.start - load_32(own.start));
    uintptr_t position = address - (uintptr_t)(own.start + 4 + load_32(own.start + 4));

    if (position >= (uint32_t)load_32(own.start + 8))
        return (struct frame_rule){.kind = FRAME_UNLISTED};
    own.start += 12;
    frame_program_read_block(&own);
    if (!read_common(&common, &program, &is_signal) || !frame_program_run(&program, common, 0))
        return (struct frame_rule){.kind = FRAME_UNKNOWN};
    program.initial = program.state;
    if (!frame_program_run(&program, own, position))
        return (struct frame_rule){.kind = FRAME_UNKNOWN};
    return pack(&program.state, is_signal);
}
