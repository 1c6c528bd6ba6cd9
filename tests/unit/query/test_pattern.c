/* A filter means what it means to the C library, and stays within its limits. */
#include "../unit.h"

#include <locale.h>
#include <regex.h>

#include "base/vec.h"
#include "query/pattern/pattern.h"

static void append_any(char *text, uint64_t *seed, const char *const *pieces, size_t piece_count,
                       uint32_t most)
{
    for (uint32_t count = random_below(seed, most + 1); count; count--)
        text = stpcpy(text, pieces[random_below(seed, piece_count)]);
}

/* glibc goes wrong where an assertion is repeated, so those stand at the ends. */
static void make_expression(char *text, uint64_t *seed)
{
    static const char *const starts[] = {"^", "\\<", "\\b", "\\`"};
    static const char *const ends[] = {"$", "\\>", "\\b", "\\'"};
    static const char *const pieces[] = {
        "a",    "b",     "ab",    "é",       ".",     "*",           "+",     "?",   "{2}",
        "{,1}", "{1,2}", "{1,}",  "|",       "(",     ")",           "(a|b)", "()",  "[ab]",
        "[^a]", "[\\]",  "[]a]",  "[a-c-]",  "[:a:]", "[[:alpha:]]", "\\.",   "\\w", "\\(",
        "[[]",  "[^]]",  "[\\w]", "[[.-.]]", "]",     "[[=b=]]",     "}",     "::",  " "};

    append_any(text, seed, starts, ARRAY_COUNT(starts), 1);
    append_any(text + strlen(text), seed, pieces, ARRAY_COUNT(pieces), 6);
    append_any(text + strlen(text), seed, ends, ARRAY_COUNT(ends), 1);
}

/* Returns whether the C library takes the expression. */
static bool compare_with_libc(const char *text, uint64_t *seed)
{
    static const char *const letters[] = {"a", "a", "b", "b", "é", "\\", "]", "[",
                                          ":", "-", ".", ")", "}", " ",  "w"};
    struct error error;
    regex_t oracle;

    if (regcomp(&oracle, text, REG_EXTENDED | REG_NOSUB) != 0)
        return false;

    struct pattern *pattern = pattern_compile(text, &error);

    if (!pattern)
        fail_msg("%s: %s", text, error.message);
    for (int i = 0; i < 30; i++) {
        char name[32] = "";

        append_any(name, seed, letters, ARRAY_COUNT(letters), 6);
        if (pattern_matches(pattern, name) != (regexec(&oracle, name, 0, NULL, 0) == 0))
            fail_msg("'%s' on '%s'", text, name);
    }
    assert_true(pattern_check(pattern, &error));
    pattern_free(pattern);
    regfree(&oracle);
    return true;
}

TEST(expressions_mean_what_they_do_to_regexec)
{
    static const char *const locales[] = {"C.UTF-8", "C"};
    uint64_t seed = 1;

    for (size_t i = 0; i < ARRAY_COUNT(locales); i++) {
        size_t valid_count = 0;

        assert_non_null(setlocale(LC_CTYPE, locales[i]));
        for (int round = 0; round < 3000; round++) {
            char text[128] = "";

            make_expression(text, &seed);
            valid_count += compare_with_libc(text, &seed);
        }
        assert_in_range(valid_count, 2000, 3000);
    }
}

/* The name is the piece so many times, and then the end. Returns -1 at a limit. */
static int match_long(const char *text, const char *piece, size_t count, const char *end)
{
    struct error error;
    struct pattern *pattern = pattern_compile(text, &error);
    VEC(char) name = {0};

    assert_non_null(pattern);
    while (count--)
        vec_append(&name, piece, strlen(piece));
    vec_append(&name, end, strlen(end) + 1);

    bool matches = pattern_matches(pattern, name.items);
    int result = pattern_check(pattern, &error) ? matches : -1;

    pattern_free(pattern);
    vec_free(&name);
    return result;
}

TEST(what_defeats_backtracking_still_gets_its_answer)
{
    assert_int_equal(match_long("^(a|aa)*b", "a", 8000, "cb"), 0);
    assert_int_equal(match_long("(a|aa)*c$|b", "a", 8000, "b"), 1);
    assert_int_equal(match_long("std.*vector.*map.*push", "std::vector<std::map<", 380, "hash"), 0);
    assert_int_equal(match_long("std.+vector.+map.+push", "std::vector<std::map<", 380, "hash"), 0);
    assert_int_equal(match_long("a{1,32767}", "a", 8000, ""), 1);
    assert_int_equal(match_long("(|)(\\1\\1)*", "a", 10, ""), 1);
    assert_int_equal(match_long("(ab)\\10", "ab", 2, "0"), 1);
}

TEST(a_limit_is_no_mismatch)
{
    assert_int_equal(match_long("^(a|aa)*\\1b", "a", 100, "cb"), -1);
}

int run_pattern_tests(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(expressions_mean_what_they_do_to_regexec),
        cmocka_unit_test(what_defeats_backtracking_still_gets_its_answer),
        cmocka_unit_test(a_limit_is_no_mismatch),
    };

    return cmocka_run_group_tests_name("pattern", tests, NULL, NULL);
}
