#include "arch/instruction.h"

#include <string.h>

enum {
    /* As instructions number them, which is not as DWARF does. */
    AX = 0,
    DX = 2,
    SP = 4,
    FP = 5,
    NO_REGISTER = 16,
    REX_B = 1,
    REX_X = 2,
    REX_R = 4,
    REX_W = 8,
    MAP_0F = 0x100,
    MAP_0F38 = 0x200,
    MAP_0F3A = 0x300,
    MAP_VECTOR = 0x10000,
};

/* What follows each opcode. m: a ModRM operand. b, w, z, v: an immediate of one byte, of two, of
 * the operand's size up to four, and of its full size. B, Z: m, then b or z. g: m, then an
 * immediate only for `test`. o: an address. p: it is a prefix. x: not understood. */
static const char plain_forms[] = "mmmmbzxxmmmmbzxx"
                                  "mmmmbzxxmmmmbzxx"
                                  "mmmmbzp.mmmmbzp."
                                  "mmmmbzp.mmmmbzp."
                                  "................"
                                  "................"
                                  "xxxmppppzZbB...."
                                  "bbbbbbbbbbbbbbbb"
                                  "BZBBmmmmmmmmmmmm"
                                  "..........x....."
                                  "oooo....bz......"
                                  "bbbbbbbbvvvvvvvv"
                                  "BBw.xxBZx.xx.b.x"
                                  "mmmmbbx.mmmmmmmm"
                                  "bbbbbbbbzzxb...."
                                  "pxpp..gg......mm";
static const char forms_after_0f[] = "mmmmx.....x.xm.B"
                                     "mmmmmmmmmmmmmmmm"
                                     "mmmmxxxxmmmmmmmm"
                                     "........xxxxxxxx"
                                     "mmmmmmmmmmmmmmmm"
                                     "mmmmmmmmmmmmmmmm"
                                     "mmmmmmmmmmmmmmmm"
                                     "BBBBmmm.mmmmmmmm"
                                     "zzzzzzzzzzzzzzzz"
                                     "mmmmmmmmmmmmmmmm"
                                     "xx.mBmxxxx.mBmmm"
                                     "mmmmmmmmmmBmmmmm"
                                     "mmBmBBBm........"
                                     "mmmmmmmmmmmmmmmm"
                                     "mmmmmmmmmmmmmmmm"
                                     "mmmmmmmmmmmmmmmm";

struct decoder {
    const struct machine_code *code;
    size_t position;
    bool has_failed;
    bool has_short_operand;
    bool has_short_address;
    unsigned rex;
    unsigned opcode;   /* with its MAP_ bits */
    unsigned reg;      /* ModRM's register, or an extension of the opcode */
    unsigned operand;  /* ModRM's other operand, if that is a register */
    unsigned base;     /* or if it is memory at one register and a displacement */
    size_t address_at; /* of a displacement from the next instruction */
    int64_t displacement;
    int64_t immediate;
};

static int64_t read_signed(struct decoder *decoder, size_t size_bytes)
{
    const struct machine_code *code = decoder->code;
    uint64_t value = 0;

    decoder->has_failed |=
        decoder->position > code->size_bytes || size_bytes > code->size_bytes - decoder->position;
    if (decoder->has_failed || !size_bytes)
        return 0;
    memcpy(&value, code->bytes + decoder->position, size_bytes);
    decoder->position += size_bytes;

    uint64_t sign = UINT64_C(1) << (size_bytes * 8 - 1);

    return (int64_t)((value ^ sign) - sign);
}

static unsigned read_byte(struct decoder *decoder)
{
    if (decoder->position < decoder->code->size_bytes)
        return decoder->code->bytes[decoder->position++];
    decoder->has_failed = true;
    return 0;
}

/* Returns the first byte after them. */
static unsigned read_prefixes(struct decoder *decoder)
{
    unsigned byte = read_byte(decoder);

    for (int i = 0; plain_forms[byte] == 'p' && i < ARCH_MAX_INSTRUCTION_BYTES; i++) {
        decoder->has_short_operand |= byte == 0x66;
        decoder->has_short_address |= byte == 0x67;
        byte = read_byte(decoder);
    }
    if (decoder->code->word_bytes == 8 && (byte & 0xf0) == 0x40) {
        decoder->rex = byte;
        byte = read_byte(decoder);
    }
    return byte;
}

/* Returns the opcode's form. */
static int read_opcode(struct decoder *decoder)
{
    unsigned byte = read_prefixes(decoder);
    bool is_vector = byte == 0xc4 || byte == 0xc5 || byte == 0x62;
    unsigned map = 0;

    if (is_vector) {
        unsigned first = read_byte(decoder);

        map = byte == 0xc5 ? MAP_0F : (first & 7) << 8;
        decoder->position += (byte != 0xc5) + (byte == 0x62);
        byte = read_byte(decoder);
    } else if (byte == 0x0f) {
        byte = read_byte(decoder);
        map = byte == 0x38 ? MAP_0F38 : byte == 0x3a ? MAP_0F3A : MAP_0F;
        if (map != MAP_0F)
            byte = read_byte(decoder);
    }
    decoder->opcode = (is_vector ? MAP_VECTOR : 0) | map | byte;
    if (map > MAP_0F)
        return map == MAP_0F3A ? 'B' : 'm';
    return map ? forms_after_0f[byte] : plain_forms[byte];
}

static void read_modrm(struct decoder *decoder)
{
    unsigned byte = read_byte(decoder);
    unsigned mode = byte >> 6;
    unsigned low = byte & 7;
    unsigned high = decoder->rex & REX_B ? 8 : 0;
    bool has_index = false;

    decoder->reg = (byte >> 3 & 7) | (decoder->rex & REX_R ? 8 : 0);
    if (mode == 3) {
        decoder->operand = high | low;
        return;
    }
    if (!mode && low == FP && decoder->code->word_bytes == 8)
        decoder->address_at = decoder->position;
    if (low == SP) {
        byte = read_byte(decoder);
        has_index = (byte >> 3 & 7) != SP || decoder->rex & REX_X;
        low = byte & 7;
    }

    bool has_base = mode || low != FP;

    decoder->has_failed |= decoder->has_short_address && decoder->code->word_bytes == 4;
    decoder->displacement = read_signed(decoder, mode == 2 || !has_base ? 4 : mode);
    if (has_base && !has_index)
        decoder->base = high | low;
}

static size_t immediate_bytes(const struct decoder *decoder, int form)
{
    size_t operand_bytes = decoder->has_short_operand && !(decoder->rex & REX_W) ? 2 : 4;

    switch (form) {
    case 'b':
    case 'B':
        return 1;
    case 'w':
        return 2;
    case 'z':
    case 'Z':
        return operand_bytes;
    case 'v':
        return decoder->rex & REX_W ? 8 : operand_bytes;
    case 'o':
        return decoder->code->word_bytes >> decoder->has_short_address;
    case 'g':
        return (decoder->reg & 7) > 1 ? 0 : decoder->opcode & 1 ? operand_bytes : 1;
    default:
        return 0;
    }
}

static struct instruction with(enum instruction_effect effect, int64_t amount)
{
    return (struct instruction){.effect = effect, .amount = amount};
}

static struct instruction classify_flow(const struct decoder *decoder)
{
    unsigned opcode = decoder->opcode;
    unsigned extension = opcode == 0xff ? decoder->reg & 7 : 0;

    /* 32-bit code calls the next instruction to learn its own address. */
    if (opcode == 0xe8 && !decoder->immediate)
        return with(EFFECT_MOVE_SP, -(int64_t)decoder->code->word_bytes);
    if (opcode == 0xe8 || extension == 2)
        return with(EFFECT_CALL, 0);
    if (opcode == 0xe9 || opcode == 0xeb)
        return with(EFFECT_JUMP, decoder->immediate);
    if (opcode - 0x70 < 16 || opcode - (MAP_0F | 0x80) < 16 || opcode - 0xe0 < 4)
        return with(EFFECT_BRANCH, decoder->immediate);
    if (extension == 4)
        return with(EFFECT_INDIRECT_JUMP, 0);
    if (opcode == 0xc2 || opcode == 0xc3)
        return with(EFFECT_RETURN, 0);
    if (opcode == 0xcc || opcode == 0xf4 || opcode == (MAP_0F | 0x0b))
        return with(EFFECT_STOP, 0);
    if (opcode == 0x90 || opcode - (MAP_0F | 0x1e) < 2)
        return with(EFFECT_PADDING, 0);
    return with(EFFECT_NONE, 0);
}

/* The register that ordinary arithmetic or a move writes. */
static unsigned destination(const struct decoder *decoder)
{
    unsigned opcode = decoder->opcode;
    bool is_arithmetic = opcode < 0x38 && (opcode & 5) == 1;

    if (is_arithmetic || opcode == 0x89 || opcode == 0x8b)
        return opcode & 2 ? decoder->reg : decoder->operand;
    if (opcode == 0x81 || opcode == 0x83)
        return (decoder->reg & 7) == 7 ? NO_REGISTER : decoder->operand;
    if (opcode == 0x87)
        return decoder->reg == SP ? SP : decoder->operand;
    return opcode == 0x8d || opcode - (MAP_0F | 0x40) < 16 ? decoder->reg : NO_REGISTER;
}

static struct instruction classify_write(const struct decoder *decoder, unsigned written)
{
    unsigned opcode = decoder->opcode;
    unsigned source = opcode == 0x89   ? decoder->reg
                      : opcode == 0x8b ? decoder->operand
                      : opcode == 0x8d ? decoder->base
                                       : NO_REGISTER;
    unsigned extension = decoder->reg & 7;

    if (written == FP && opcode == 0x8b && decoder->base == SP)
        return with(EFFECT_LOAD_FP, decoder->displacement);
    if (written == FP)
        return with(source == SP && !decoder->displacement ? EFFECT_SET_FP : EFFECT_NONE, 0);
    if (source == SP || source == FP)
        return with(source == SP ? EFFECT_MOVE_SP : EFFECT_SP_FROM_FP, decoder->displacement);
    if ((opcode == 0x81 || opcode == 0x83) && (extension == 0 || extension == 5))
        return with(EFFECT_MOVE_SP, extension ? -decoder->immediate : decoder->immediate);
    return with(EFFECT_LOSE_SP, 0);
}

static struct instruction classify(const struct decoder *decoder)
{
    unsigned opcode = decoder->opcode;
    unsigned written = destination(decoder);
    unsigned popped = opcode - 0x58 < 8 ? (opcode & 7) | (decoder->rex & REX_B) << 3 : NO_REGISTER;
    int64_t word_bytes = decoder->code->word_bytes;

    if (written == SP || written == FP)
        return classify_write(decoder, written);
    if (popped == SP || popped == FP)
        return with(popped == FP ? EFFECT_POP_FP : EFFECT_LOSE_SP, 0);
    if (popped != NO_REGISTER || opcode == 0x8f || opcode == 0x9d)
        return with(EFFECT_MOVE_SP, word_bytes);
    if (opcode - 0x50 < 8 || opcode == 0x68 || opcode == 0x6a || opcode == 0x9c ||
        (opcode == 0xff && (decoder->reg & 7) == 6))
        return with(EFFECT_MOVE_SP, -word_bytes);
    return opcode == 0xc9 ? with(EFFECT_LEAVE, 0) : classify_flow(decoder);
}

static struct decoder decode(const struct machine_code *code, size_t position)
{
    struct decoder decoder = {.code = code,
                              .position = position,
                              .reg = NO_REGISTER,
                              .operand = NO_REGISTER,
                              .base = NO_REGISTER};
    int form = read_opcode(&decoder);

    if (form == 'm' || form == 'B' || form == 'Z' || form == 'g')
        read_modrm(&decoder);
    decoder.immediate = read_signed(&decoder, immediate_bytes(&decoder, form));
    decoder.has_failed |= form == 'x' || form == 'p';
    return decoder;
}

struct instruction arch_decode(const struct machine_code *code, size_t position)
{
    struct decoder decoder = decode(code, position);

    if (decoder.has_failed)
        return with(EFFECT_STOP, 0);

    struct instruction instruction = classify(&decoder);

    instruction.size_bytes = decoder.position - position;
    return instruction;
}

static bool is_comparison(const struct decoder *decoder)
{
    unsigned opcode = decoder->opcode;
    unsigned extension = decoder->reg & 7;

    return opcode - 0x38 < 6 || (opcode | 1) == 0x85 || (opcode | 1) == 0xa9 ||
           (opcode - 0x80 < 4 && extension == 7) || ((opcode | 1) == 0xf7 && extension == 0);
}

/* The bit for NO_REGISTER stands for memory, and for any instruction that isn't listed. */
static uint32_t find_written(const struct decoder *decoder)
{
    unsigned opcode = decoder->opcode;
    unsigned extension = decoder->reg & 7;

    if (is_comparison(decoder) || opcode == (MAP_0F | 0x1f) ||
        (opcode == (MAP_0F | 0x1e) && decoder->reg == 7))
        return 0;
    if (opcode == 0x87)
        return 1U << NO_REGISTER;
    if (opcode == 0xf7 && extension == 4)
        return 1U << AX | 1U << DX;
    if (opcode - 0xb8 < 8)
        return 1U << ((opcode & 7) | (decoder->rex & REX_B) << 3);
    if (opcode == 0xc1 || opcode == 0xd1 || (opcode == 0xc7 && extension == 0))
        return 1U << decoder->operand;
    if (opcode - (MAP_0F | 0x90) < 16)
        return 1U << (decoder->rex || decoder->operand < SP ? decoder->operand : NO_REGISTER);
    if ((opcode | 9) == (MAP_0F | 0xbf) || opcode == (MAP_0F | 0xaf))
        return 1U << decoder->reg;
    return 1U << destination(decoder);
}

struct register_step arch_decode_step(const struct machine_code *code, size_t position)
{
    struct decoder decoder = decode(code, position);
    bool is_whole = code->word_bytes == 8 ? decoder.rex & REX_W : !decoder.has_short_operand;
    uint32_t written = find_written(&decoder);
    struct register_step step = {.source = -1};

    if (decoder.has_failed || decoder.has_short_address)
        return step;
    if (decoder.opcode - 0x50 < 8) {
        step.source = (int)((decoder.opcode & 7) | (decoder.rex & REX_B) << 3);
        step.is_known = !decoder.has_short_operand;
        return step;
    }
    if ((decoder.opcode | 2) == 0x8b && is_whole && decoder.operand != NO_REGISTER)
        step.source = (int)(decoder.opcode == 0x89 ? decoder.reg : decoder.operand);
    step.written = written & ~(1U << SP);
    step.address_at = decoder.address_at ? decoder.address_at - position : 0;
    step.is_known = written == 1U << SP ? is_whole && classify(&decoder).effect == EFFECT_MOVE_SP &&
                                              step.source < 0 && decoder.opcode != 0x8d
                                        : written != 1U << NO_REGISTER;
    return step;
}

bool arch_ends_with_call(const struct machine_code *code)
{
    for (size_t size_bytes = 2; size_bytes <= code->size_bytes; size_bytes++) {
        struct instruction instruction = arch_decode(code, code->size_bytes - size_bytes);

        if (instruction.effect == EFFECT_CALL && instruction.size_bytes == size_bytes)
            return true;
    }
    return false;
}
