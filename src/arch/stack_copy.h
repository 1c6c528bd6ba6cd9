/* A copy of a thread's stack, from its stack pointer upwards. */
#ifndef DPROF_ARCH_STACK_COPY_H
#define DPROF_ARCH_STACK_COPY_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

struct stack_copy {
    uint64_t address;
    const uint8_t *bytes;
    size_t size_bytes;
};

/* Reads a word of 4 or 8 bytes. Fails, leaving `*word` as it is, outside the copy. */
static inline bool stack_copy_read(const struct stack_copy *stack, uint64_t address,
                                   size_t word_bytes, uint64_t *word)
{
    uint64_t offset = address - stack->address;
    uint32_t compat;

    if (offset > stack->size_bytes || stack->size_bytes - offset < word_bytes)
        return false;
    if (word_bytes == sizeof compat) {
        memcpy(&compat, stack->bytes + offset, sizeof compat);
        *word = compat;
    } else {
        memcpy(word, stack->bytes + offset, sizeof *word);
    }
    return true;
}

#endif
