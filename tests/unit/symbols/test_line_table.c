#include "../unit.h"

#include "symbols/dwarf/decode/line_program.h"

#define CURSOR_OVER(text) ((struct byte_cursor){(const uint8_t *)(text), sizeof(text) - 1, false})

TEST(a_line_table_starts_in_file_one_and_is_refused_when_cut)
{
    uint8_t table[] = {
        37,
        0,
        0,
        0,
        5,
        0,
        8,
        0,
        9,
        0,
        0,
        0, /* the length, the version and the sizes */
        1,
        1,
        1,
        0xfb,
        14,
        4,
        0,
        1,
        1, /* the steps, and three standard opcodes */
        0,
        9,
        2,
        0,
        0x10,
        0,
        0,
        0,
        0,
        0,
        0, /* the address 0x1000 */
        3,
        9,
        1,              /* nine lines on, and a row */
        4 + 2 * 14 + 3, /* two bytes on, two lines back, and a row */
        2,
        4,
        0,
        1,
        1, /* four bytes on, and the end */
    };
    static const struct line_row expected[] = {
        {0x1000, 1, 1, 10}, {0x1002, 2, 1, 8}, {0x1006, 0, 1, 8}};
    struct byte_cursor cursor = {.next = table, .left_bytes = sizeof table};
    struct dwarf_line_header header;
    line_row_vec rows = {0};

    assert_true(dwarf_line_header_read(&header, cursor));
    assert_true(dwarf_line_program_run(&header, &rows));
    assert_int_equal(rows.count, ARRAY_COUNT(expected));
    for (size_t i = 0; i < MIN(rows.count, ARRAY_COUNT(expected)); i++) {
        assert_int_equal(rows.items[i].address, expected[i].address);
        assert_int_equal(rows.items[i].order, expected[i].order);
        assert_int_equal(rows.items[i].file, expected[i].file);
        assert_int_equal(rows.items[i].line, expected[i].line);
    }
    for (int lost_bytes = 1; lost_bytes <= 6; lost_bytes++) {
        table[0]--;
        assert_true(dwarf_line_header_read(&header, cursor));
        assert_false(dwarf_line_program_run(&header, &rows));
    }
    vec_free(&rows);
}

/* `expected` has a blank after each path, and is NULL for a refusal. */
static void expect_paths(uint16_t version, struct byte_cursor names, const char *expected)
{
    struct dwarf_line_header header = {.version = version, .offset_bytes = 4, .names = names};
    struct dwarf_name_sources sources = {.unit_folder = "build",
                                         .line_strings = CURSOR_OVER("main.c\0/usr/list.h\0cut")};
    struct string_pool pool = {0};
    dwarf_path_vec paths = {0};
    char *all = memory_copy_text("");

    assert_int_equal(dwarf_line_header_read_files(&header, &sources, &pool, &paths),
                     expected != NULL);
    for (size_t i = 0; i < paths.count; i++) {
        char *longer = memory_format("%s%s ", all, paths.items[i]);

        free(all);
        all = longer;
    }
    if (expected)
        assert_string_equal(all, expected);
    free(all);
    vec_free(&paths);
    string_pool_free(&pool);
}

static void expect_paths_unless_cut(uint16_t version, struct byte_cursor names,
                                    const char *expected)
{
    expect_paths(version, names, expected);
    while (names.left_bytes--)
        expect_paths(version, names, NULL);
}

/* Two folders, in place; then the layout of a file: the offset of its name, and its folder. */
#define FOLDERS_5 "\1\1\x08\2build\0src\0\2\1\x1f\2\x0f"
#define FOLDERS_4 "src\0/usr\0\0"

TEST(files_are_joined_to_their_folders)
{
    expect_paths_unless_cut(5, CURSOR_OVER(FOLDERS_5 "\3\0\0\0\0\0\0\0\0\0\1\7\0\0\0\1"),
                            "build/main.c build/src/main.c /usr/list.h ");
    expect_paths_unless_cut(4, CURSOR_OVER(FOLDERS_4 "a.c\0\0\0\0b.c\0\1\0\0c.h\0\2\0\0\0"),
                            " build/a.c build/src/b.c /usr/c.h ");
}

TEST(a_file_that_refers_to_nothing_is_refused)
{
    expect_paths(5, CURSOR_OVER(FOLDERS_5 "\1\0\0\0\0\2"), NULL); /* the folder after the last */
    expect_paths(4, CURSOR_OVER(FOLDERS_4 "a.c\0\3\0\0\0"), NULL);
    expect_paths(5, CURSOR_OVER(FOLDERS_5 "\1\x13\0\0\0\0"), NULL); /* a name without an end */
    expect_paths(5, CURSOR_OVER(FOLDERS_5 "\1\x7f\0\0\0\0"), NULL); /* one past the strings */
    expect_paths(5, CURSOR_OVER("\0\xff\xff\xff\xff\x7f"),
                 NULL); /* countless folders of no fields */
}

int run_line_table_tests(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_line_table_starts_in_file_one_and_is_refused_when_cut),
        cmocka_unit_test(files_are_joined_to_their_folders),
        cmocka_unit_test(a_file_that_refers_to_nothing_is_refused),
    };

    return cmocka_run_group_tests_name("line table", tests, NULL, NULL);
}
