#include "../unit.h"

#include "arch/word_filter.h"
#include "base/hash.h"

enum {
    WORDS = 512,
    ZONE_BITS = 35,
};

static bool passes(const struct word_filter *filter, uint64_t word, size_t place)
{
    bool is_in_zone = false;

    for (size_t i = 0; i < ARCH_FILTER_ZONES; i++)
        is_in_zone |= word >> ZONE_BITS == filter->zones[i];
    return is_in_zone && word >= filter->least[place % 2];
}

TEST(the_words_that_pass_are_kept_in_order)
{
    struct word_filter filter = {(UINT64_C(1) << 47) - 1, ZONE_BITS, {0, 2, 3, 5, 6, 7}, {40, 16}};
    uint64_t words[WORDS];
    uint64_t kept[WORDS];
    uint64_t bits[WORDS / 64];

    if (!arch_can_filter_words())
        skip();
    for (uint64_t seed = 1; seed <= 200; seed++) {
        for (size_t i = 0; i < WORDS; i++)
            words[i] = hash_mix(seed, i) & (UINT64_C(0xffff) << 48 | UINT64_C(7) << ZONE_BITS | 63);

        size_t count = arch_filter_words(&filter, words, bits, WORDS / 64, kept);
        size_t next = 0;

        for (size_t i = 0; i < WORDS; i++) {
            bool is_kept = passes(&filter, words[i] & filter.mask, i);

            assert_int_equal(bits[i / 64] >> i % 64 & 1, is_kept);
            if (is_kept)
                assert_int_equal(kept[next++], words[i] & filter.mask);
        }
        assert_int_equal(count, next);
    }
}

int run_word_filter_tests(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_words_that_pass_are_kept_in_order),
    };

    return cmocka_run_group_tests_name("word filter", tests, NULL, NULL);
}
