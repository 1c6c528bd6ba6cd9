/* Picks the words that may be pointers out of a block of memory, with vector instructions. */
#ifndef DPROF_ARCH_WORD_FILTER_H
#define DPROF_ARCH_WORD_FILTER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    ARCH_FILTER_ZONES = 6,
};

/* A word is masked, and then passes if its bits above `zone_bits` are one of the zones, and it is
 * at least as large as the limit for its place, even or odd. */
struct word_filter {
    uint64_t mask; /* without the highest bit */
    int zone_bits;
    uint64_t zones[ARCH_FILTER_ZONES];
    uint64_t least[2];
};

bool arch_can_filter_words(void);
/* Takes 64 words for each item of `bits`, and sets the bits of those that pass. `kept` needs room
 * for all. Returns how many it has put there. */
size_t arch_filter_words(const struct word_filter *filter, const uint64_t *words, uint64_t *bits,
                         size_t bits_count, uint64_t *kept);

#endif
