/* Fast hash functions for tables in memory. No reader of a file depends on their values. */
#ifndef DPROF_BASE_HASH_H
#define DPROF_BASE_HASH_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* The two are treated differently, or else all pairs of equal values would collide. */
static inline uint64_t hash_mix(uint64_t state, uint64_t word)
{
    uint64_t both = state * 0xa0761d6478bd642fU ^ word ^ 0x2d358dccaa6c78a5U;
    __extension__ unsigned __int128 product = (unsigned __int128)both * 0x9e3779b97f4a7c15U;

    return (uint64_t)(product >> 64) ^ (uint64_t)product;
}

static inline uint64_t hash_bytes(const void *bytes, size_t size_bytes)
{
    const uint8_t *next = bytes;
    uint64_t state = size_bytes;
    uint64_t word;

    for (; size_bytes >= sizeof word; size_bytes -= sizeof word, next += sizeof word) {
        memcpy(&word, next, sizeof word);
        state = hash_mix(state, word);
    }
    if (!size_bytes)
        return state;
    word = 0;
    memcpy(&word, next, size_bytes);
    return hash_mix(state, word);
}

#endif
