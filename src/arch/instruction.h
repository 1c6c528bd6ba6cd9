/* What an instruction does to the stack and to the flow of control: all that reading a frame's
 * shape from its code, or repeating a function's first instructions, needs. It keeps no state. */
#ifndef DPROF_ARCH_INSTRUCTION_H
#define DPROF_ARCH_INSTRUCTION_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "arch/machine.h"

enum instruction_effect {
    EFFECT_NONE,
    EFFECT_PADDING,    /* none either, and usual between functions */
    EFFECT_MOVE_SP,    /* sp += amount */
    EFFECT_LOSE_SP,    /* sp changes by an amount that only the running program knows */
    EFFECT_SET_FP,     /* fp = sp */
    EFFECT_SP_FROM_FP, /* sp = fp + amount */
    EFFECT_LOAD_FP,    /* fp = the word at sp + amount */
    EFFECT_POP_FP,
    EFFECT_LEAVE, /* sp = fp, and fp is popped */
    EFFECT_CALL,
    EFFECT_JUMP,   /* by amount, from the next instruction */
    EFFECT_BRANCH, /* the same, on a condition */
    EFFECT_INDIRECT_JUMP,
    EFFECT_RETURN,
    EFFECT_STOP, /* a trap, or bytes that aren't understood */
};

struct instruction {
    enum instruction_effect effect;
    size_t size_bytes; /* 0 if the bytes aren't understood */
    int64_t amount;
};

/* An instruction that changes nothing but general registers and flags, or pushes a register. Those
 * go by the numbers that instructions give them. */
struct register_step {
    bool is_known;
    uint32_t written;  /* a bit for each, without the stack pointer */
    int source;        /* that is pushed or copied whole, or -1 */
    size_t address_at; /* unless 0: where it has a 32-bit distance from its own end */
};

struct machine_code {
    const uint8_t *bytes;
    size_t size_bytes;
    unsigned word_bytes; /* 4 or 8 */
};

/* Any position is allowed; one outside the code gives EFFECT_STOP. */
struct instruction arch_decode(const struct machine_code *code, size_t position);
struct register_step arch_decode_step(const struct machine_code *code, size_t position);
bool arch_ends_with_call(const struct machine_code *code);

#endif
