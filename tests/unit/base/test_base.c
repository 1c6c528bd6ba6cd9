#include "../unit.h"

#include <locale.h>
#include <stdio.h>

#include "abi/byte_cursor.h"
#include "base/clock.h"
#include "base/hash.h"
#include "base/map.h"
#include "base/short_name.h"
#include "base/string_pool.h"
#include "base/text.h"
#include "base/units.h"

TEST(hashes_tell_pairs_apart)
{
    struct map seen = {0};

    for (uint64_t left = 0; left < 100; left++)
        for (uint64_t right = 0; right < 100; right++)
            map_put(&seen, hash_mix(left, right), 1);
    assert_int_equal(seen.count, 10000);
    map_free(&seen);
}

TEST(map_agrees_with_an_array)
{
    uint64_t expected[300] = {0};
    struct map map = {0};
    uint64_t seed = 1;

    for (uint64_t step = 1; step <= 50000; step++) {
        uint32_t key = random_below(&seed, ARRAY_COUNT(expected));

        expected[key] = random_below(&seed, 2) ? step : 0;
        if (expected[key])
            map_put(&map, key, step);
        else
            map_remove(&map, key);
        key = random_below(&seed, ARRAY_COUNT(expected));
        assert_int_equal(map_get(&map, key), expected[key]);
    }
    map_free(&map);
}

TEST(strings_are_interned_and_never_move)
{
    struct string_pool pool = {0};
    const char *first = string_pool_text(&pool, string_pool_intern(&pool, "name0"));

    for (int round = 0; round < 2; round++) {
        for (uint32_t i = 0; i < 5000; i++) {
            char *text = memory_format("name%u", i);

            assert_int_equal(string_pool_intern(&pool, text), i + 1);
            free(text);
        }
    }
    assert_ptr_equal(string_pool_text(&pool, 1), first);
    assert_int_equal(string_pool_intern(&pool, ""), 0);
    assert_int_equal(string_pool_intern_bytes(&pool, "name12", 5), 2);
    string_pool_free(&pool);
}

TEST(durations_and_sizes_parse)
{
    static const struct {
        const char *text;
        uint64_t ns;
    } good[] = {{"30", 30 * NS_PER_S},
                {"0.3s", 300 * NS_PER_MS},
                {"500ms", 500 * NS_PER_MS},
                {".5m", 30 * NS_PER_S},
                {"1h", 3600 * NS_PER_S},
                {"1m30s", 90 * NS_PER_S},
                {" 1D 2h 0.5MIN ", 93630 * NS_PER_S},
                {"1.25 s", 1250 * NS_PER_MS},
                {"1s500ms20us", 1500020000}};
    static const char *const bad[] = {"",     "s",     "-1",   "1e3",  "inf",  "1.2.3",      "1,5",
                                      "1m30", "30s1m", "1s1s", "5 5s", "1m s", "9999999999h"};
    uint64_t value;

    for (size_t i = 0; i < ARRAY_COUNT(good); i++) {
        assert_true(units_parse_duration(good[i].text, &value));
        assert_int_equal(value, good[i].ns);
    }
    for (size_t i = 0; i < ARRAY_COUNT(bad); i++)
        assert_false(units_parse_duration(bad[i], &value));
    assert_true(units_parse_size("1.5GiB", &value));
    assert_int_equal(value, 3U << 29);
    assert_true(units_parse_size("64 MiB", &value));
    assert_int_equal(value, 64U << 20);
    assert_false(units_parse_size("1G512M", &value));
    assert_false(units_parse_count("18446744073709551616", UINT64_MAX, &value));
    assert_false(units_parse_count("", UINT64_MAX, &value));
}

static void assert_label(struct label label, const char *expected)
{
    assert_string_equal(label.text, expected);
}

TEST(quantities_format)
{
    assert_label(units_format_counted(1, "sample"), "1 sample");
    assert_label(units_format_counted(1200, "sample"), "1,200 samples");
    assert_label(units_format(UNIT_NS, 999600000), "1.00 s");
    assert_label(units_format(UNIT_NS, 12340000), "12.3 ms");
    assert_label(units_format(UNIT_BYTES, -(212 << 20)), "-212 MiB");
    assert_label(units_format(UNIT_COUNT, -123456), "-123,456");
    assert_label(units_format(UNIT_COUNT, INT64_MIN), "-9,223,372,036,854,775,808");
    assert_label(units_format_share(1, 10000), "<0.1%");
    assert_label(units_format_share(0, 0), "0.0%");
    assert_label(units_format_clock(3723 * NS_PER_S), "1:02:03");
}

static void assert_escaped(const char *text, enum text_mode mode, const char *expected)
{
    char *escaped = text_escape(text, mode);

    assert_string_equal(escaped, expected);
    free(escaped);
}

TEST(text_stays_text)
{
    assert_escaped("函", TEXT_TERMINAL, "\\u51fd");
    assert_escaped("函", TEXT_FILE, "函");
    assert_non_null(setlocale(LC_CTYPE, "C.UTF-8"));
    assert_escaped("a\033[0m\n函\xc2\x9b", TEXT_TERMINAL, "a\\x1b[0m\\x0a函\\u009b");
    assert_escaped("\xc0\x80 \xed\xa0\x80 \xe5\x87", TEXT_UTF8,
                   "\\xc0\\x80 \\xed\\xa0\\x80 \\xe5\\x87");
    assert_escaped("\n", TEXT_UTF8, "\n");
    assert_int_equal(text_width("a函\n"), 7);
    setlocale(LC_CTYPE, "C");
}

static void assert_shortened(const char *name, size_t width, const char *expected)
{
    char *shortened = short_name(name, width, "~");

    assert_string_equal(shortened, expected);
    free(shortened);
}

TEST(names_give_up_what_says_least)
{
    const char *method = "void db::Table<int, long>::scan(std::pair<int, long> const&) const";
    const char *rust = "<alloc::vec::Vec<T,A> as core::ops::drop::Drop>::drop";
    const char *go = "github.com/acme/shop/server.(*Cart).checkOut";

    assert_shortened(method, 80, method);
    assert_shortened(method, 45, "void db::Table<int, long>::scan(~) const");
    assert_shortened(method, 28, "db::Table<~>::scan(~) const");
    assert_shortened(method, 15, "db::Table::scan");
    assert_shortened(method, 6, "~scan");
    assert_shortened("libstdc++.so.6.0.30+0xd44a0", 18, "libstdc++~+0xd44a0");
    assert_shortened("aéééééé.so+0x10", 8, "a~+0x10");
    assert_shortened("std::ostream& operator<<(std::ostream&, Point const&)", 14, "operator<<(~)");
    assert_shortened("run(int, char**)::{lambda(int)#1}::operator()(int) const", 32,
                     "run::{lambda(int)#1}::operator()");
    assert_shortened(rust, 30, "alloc::vec::Vec<T,A>::drop");
    assert_shortened("core::slice::<impl [T]>::sort_unstable", 20, "~<~>::sort_unstable");
    assert_shortened("core::slice::<impl [T]>::sort_unstable", 15, "~sort_unstable");
    assert_shortened("core::ptr::drop_in_place::<app::Node>", 16, "~drop_in_place");
    assert_shortened(go, 30, "~shop/server.(*Cart).checkOut");
    assert_shortened(go, 10, "server.(*Cart).checkOut");
    assert_shortened("github.com/acme/shop/server.listen", 20, "~shop/server.listen");
    assert_shortened("py::<module>:/srv/app/main.py", 20, "py::<module>:/srv/app/main.py");
    assert_shortened("a_plain_function_in_c", 5, "a_plain_function_in_c");
}

TEST(any_text_can_be_shortened)
{
    static const char *const pieces[] = {"<", ">",    "(", ")",    "[",        "]",  "{",
                                         "}", "::",   " ", " as ", "operator", "->", "a",
                                         ".", "name", "/", "函",   "__cxx11::"};
    uint64_t seed = 4;

    for (int round = 0; round < 20000; round++) {
        char name[256] = "";
        size_t width = random_below(&seed, 40);

        for (size_t count = random_below(&seed, 24), length = 0; count; count--)
            length += (size_t)snprintf(name + length, sizeof name - length, "%s",
                                       pieces[random_below(&seed, ARRAY_COUNT(pieces))]);

        char *shortened = short_name(name, width, round % 2 ? "..." : "~");

        assert_true(strlen(shortened) <= strlen(name) + 3);
        if (text_width(name) <= width)
            assert_string_equal(shortened, name);
        free(shortened);
    }
}

#define BYTES(text) (&(struct byte_cursor){(const uint8_t *)(text), sizeof(text) - 1, false})
#define NINE(byte) byte byte byte byte byte byte byte byte byte

static bool is_refused(struct byte_cursor *cursor, bool is_signed)
{
    return byte_cursor_any_leb128(cursor, is_signed) == 0 && cursor->has_failed;
}

TEST(leb128_decodes_all_that_fits_in_64_bits)
{
    assert_int_equal(byte_cursor_leb128(BYTES("\xb9\x64")), 12857);
    assert_int_equal(byte_cursor_leb128(BYTES(NINE("\xff") "\x01")), UINT64_MAX);
    assert_int_equal(byte_cursor_signed_leb128(BYTES("\xff\x00")), 127);
    assert_int_equal(byte_cursor_signed_leb128(BYTES("\xff\x7e")), -129);
    assert_int_equal(byte_cursor_signed_leb128(BYTES(NINE("\x80") "\x7f")), INT64_MIN);
    assert_true(is_refused(BYTES(NINE("\xff") "\x02"), false));
    assert_true(is_refused(BYTES(NINE("\xff") "\x01"), true));
    assert_true(is_refused(BYTES("\x80"), false));
}

int run_base_tests(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(hashes_tell_pairs_apart),
        cmocka_unit_test(map_agrees_with_an_array),
        cmocka_unit_test(strings_are_interned_and_never_move),
        cmocka_unit_test(durations_and_sizes_parse),
        cmocka_unit_test(quantities_format),
        cmocka_unit_test(text_stays_text),
        cmocka_unit_test(names_give_up_what_says_least),
        cmocka_unit_test(any_text_can_be_shortened),
        cmocka_unit_test(leb128_decodes_all_that_fits_in_64_bits),
    };

    return cmocka_run_group_tests_name("base", tests, NULL, NULL);
}
