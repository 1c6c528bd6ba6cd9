#include "arch/word_filter.h"

#include <immintrin.h>

enum {
    LANES = 4,
};

bool arch_can_filter_words(void)
{
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("popcnt");
}

/* For each set of lanes, the permutation of 32-bit halves that moves them to the front. */
#define LANE(n) (2 * (n)), (2 * (n) + 1)
static const _Alignas(32) int32_t packings[1 << LANES][2 * LANES] = {
    {0},
    {LANE(0)},
    {LANE(1)},
    {LANE(0), LANE(1)},
    {LANE(2)},
    {LANE(0), LANE(2)},
    {LANE(1), LANE(2)},
    {LANE(0), LANE(1), LANE(2)},
    {LANE(3)},
    {LANE(0), LANE(3)},
    {LANE(1), LANE(3)},
    {LANE(0), LANE(1), LANE(3)},
    {LANE(2), LANE(3)},
    {LANE(0), LANE(2), LANE(3)},
    {LANE(1), LANE(2), LANE(3)},
    {LANE(0), LANE(1), LANE(2), LANE(3)}};

__attribute__((target("avx2,popcnt"))) size_t arch_filter_words(const struct word_filter *filter,
                                                                const uint64_t *words,
                                                                uint64_t *bits, size_t bits_count,
                                                                uint64_t *kept)
{
    long long below[2] = {(long long)filter->least[0] - 1, (long long)filter->least[1] - 1};
    __m256i mask = _mm256_set1_epi64x((long long)filter->mask);
    __m256i too_small = _mm256_setr_epi64x(below[0], below[1], below[0], below[1]);
    __m256i zone_bits = _mm256_set1_epi64x(filter->zone_bits);
    __m256i zones[ARCH_FILTER_ZONES];
    size_t count = 0;

    for (size_t i = 0; i < ARCH_FILTER_ZONES; i++)
        zones[i] = _mm256_set1_epi64x((long long)filter->zones[i]);
    for (size_t i = 0; i < bits_count; i++) {
        uint64_t passed = 0;

#pragma GCC unroll 16
        for (size_t place = 0; place < 64; place += LANES, words += LANES) {
            __m256i values = _mm256_and_si256(_mm256_loadu_si256((const void *)words), mask);
            __m256i zone = _mm256_srlv_epi64(values, zone_bits);
            __m256i is_in_zone = _mm256_setzero_si256();

#pragma GCC unroll 8
            for (size_t j = 0; j < ARCH_FILTER_ZONES; j++)
                is_in_zone = _mm256_or_si256(is_in_zone, _mm256_cmpeq_epi64(zone, zones[j]));

            unsigned lanes = (unsigned)_mm256_movemask_pd(_mm256_castsi256_pd(
                _mm256_and_si256(is_in_zone, _mm256_cmpgt_epi64(values, too_small))));

            _mm256_storeu_si256((void *)(kept + count),
                                _mm256_permutevar8x32_epi32(
                                    values, _mm256_load_si256((const void *)packings[lanes])));
            count += (size_t)__builtin_popcount(lanes);
            passed |= (uint64_t)lanes << place;
        }
        bits[i] = passed;
    }
    return count;
}
