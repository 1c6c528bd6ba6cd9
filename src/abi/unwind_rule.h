/* The compact rule that takes a stack walk from one frame to its caller.
 *
 * A rule belongs to one instruction of one module, and fits in a 64-bit word that is never zero.
 * This header is freestanding, so that code inside a target can walk by the same rules. */
#ifndef DPROF_ABI_UNWIND_RULE_H
#define DPROF_ABI_UNWIND_RULE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum unwind_rule_kind {
    RULE_FROM_SP = 1, /* the caller's stack pointer is sp + cfa_offset */
    RULE_FROM_FP,     /* the caller's stack pointer is fp + cfa_offset */
    RULE_OUTERMOST,   /* the thread's entry: there is no caller */
    RULE_COMPLEX,     /* needs more registers, or an expression */
    RULE_SIGNAL,      /* a signal trampoline; complex, and its caller was interrupted */
    RULE_MISSING,     /* nothing is known that leads on from here */

    /* For 32-bit code: */
    RULE_COMPAT_FROM_SP,
    RULE_COMPAT_FROM_FP,
    RULE_COMPAT_REALIGNED, /* the caller's stack pointer is stored at fp + cfa_offset, its fp at fp
                            */

    /* For code without a table, of either word size. The caller that they give must be checked. */
    RULE_READ_FROM_SP, /* as the instructions show */
    RULE_READ_FROM_FP,
    RULE_ASSUMED_FROM_FP, /* they show nothing, and only convention says that there is a frame */
};

struct unwind_rule {
    int32_t cfa_offset;
    int16_t fp_offset; /* where fp is saved, from the caller's stack pointer; 0 if it isn't */
    uint16_t kind;
};

union unwind_rule_word {
    struct unwind_rule rule;
    uint64_t word;
};

struct unwind_cursor {
    uint64_t pc;
    uint64_t sp;
    uint64_t fp; /* 0 if unknown, which makes any rule that needs it fail */
};

/* A thread's stack, from its stack pointer upwards. */
struct stack_copy {
    uint64_t address;
    const uint8_t *bytes;
    size_t size_bytes;
};

static inline bool stack_copy_read_sized(const struct stack_copy *stack, uint64_t address,
                                         size_t word_bytes, uint64_t *word)
{
    uint64_t offset = address - stack->address;
    uint32_t compat;

    if (offset > stack->size_bytes || stack->size_bytes - offset < word_bytes)
        return false;
    if (word_bytes == sizeof compat) {
        __builtin_memcpy(&compat, stack->bytes + offset, sizeof compat);
        *word = compat;
    } else {
        __builtin_memcpy(word, stack->bytes + offset, sizeof *word);
    }
    return true;
}

static inline bool stack_copy_read(const struct stack_copy *stack, uint64_t address, uint64_t *word)
{
    return stack_copy_read_sized(stack, address, sizeof *word, word);
}

/* The caller's stack pointer, under one of the first two kinds of rule. */
static inline uint64_t unwind_rule_cfa(struct unwind_rule rule, const struct unwind_cursor *cursor)
{
    return (rule.kind == RULE_FROM_SP ? cursor->sp : cursor->fp) +
           (uint64_t)(int64_t)rule.cfa_offset;
}

/* Steps to the caller whose stack pointer is `cfa`. Fails, leaving the cursor as it is, if that
 * frame lies outside the copy or not above this one. */
static inline bool unwind_cursor_move(struct unwind_cursor *cursor, const struct stack_copy *stack,
                                      uint64_t cfa, int64_t fp_offset, size_t word_bytes)
{
    if (cfa <= cursor->sp ||
        !stack_copy_read_sized(stack, cfa - word_bytes, word_bytes, &cursor->pc))
        return false;
    /* In an epilogue fp is restored already, and its slot lies below the copy. */
    if (fp_offset)
        stack_copy_read_sized(stack, cfa + (uint64_t)fp_offset, word_bytes, &cursor->fp);
    cursor->sp = cfa;
    return true;
}

/* The same by one of the first two kinds of rule. */
static inline bool unwind_rule_apply(struct unwind_rule rule, const struct stack_copy *stack,
                                     struct unwind_cursor *cursor)
{
    return unwind_cursor_move(cursor, stack, unwind_rule_cfa(rule, cursor), rule.fp_offset,
                              sizeof cursor->pc);
}

#endif
