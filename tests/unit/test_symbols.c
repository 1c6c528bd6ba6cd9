#include "unit.h"

#include <sys/sysmacros.h>

#include "sampler/procfs.h"
#include "symbols/address_space.h"
#include "symbols/symbol_name.h"
#include "symbols/symbol_table.h"

TEST(names_become_readable)
{
    static const char *const names[][2] = {
        {"memcpy@@GLIBC_2.14", "memcpy"},
        {"parse.constprop.0.isra.0", "parse"},
        {"parse.cold", "parse"},
        {"runtime.partition", "runtime.partition"},
        {"main.(*T).cold.start", "main.(*T).cold.start"},
        {"_ZN6shapes4drawEi.part.0", "shapes::draw(int)"},
        {"_ZdlPv@plt", "operator delete(void*)@plt"},
        {"_ZN4core3fmt5write17h0123456789abcdefE", "core::fmt::write"},
        {"_ZN3std2rt10lang_start28_$u7b$$u7b$closure$u7d$$u7d$17h0123456789abcdefE.llvm.123",
         "std::rt::lang_start::{{closure}}"},
        {"_RNvCs1234_7mycrate4work", "mycrate::work"},
        {"_Znot_mangled", "_Znot_mangled"},
    };

    for (size_t i = 0; i < ARRAY_COUNT(names); i++) {
        char *readable = symbol_name_readable(names[i][0]);

        assert_string_equal(readable, names[i][1]);
        free(readable);
    }
}

TEST(aliases_give_the_best_known_name_and_gaps_none)
{
    static const struct symbol symbols[] = {
        {0x100, "__libc_free", 0x20, true, false}, {0x100, "cfree", 0x20, true, false},
        {0x100, "free", 0x20, true, false},        {0x100, "f", 0x20, true, true},
        {0x110, "label", 0x1000, false, true},     {0x200, "next", 0x10, true, false},
    };
    struct symbol_table table = {0};

    for (size_t i = 0; i < ARRAY_COUNT(symbols); i++)
        symbol_table_add(&table, symbols[i]);
    symbol_table_finish(&table);
    assert_string_equal(symbol_table_find(&table, 0x11f)->name, "free");
    assert_null(symbol_table_find(&table, 0x120));
    assert_null(symbol_table_find(&table, 0xff));
    symbol_table_free(&table);
}

TEST(later_mappings_replace_earlier_ones)
{
    struct address_space space = {0};
    uint64_t offsets[64] = {0}; /* of each address in its file; 0 where nothing is mapped */
    uint64_t seed = 4;

    for (uint64_t round = 1; round < 2000; round++) {
        uint64_t start = random_below(&seed, 48);
        uint64_t end = start + random_below(&seed, 16);

        address_space_map(&space,
                          (struct mapping){.start = start, .end = end, .file_offset = round * 100});
        for (uint64_t address = 0; address < ARRAY_COUNT(offsets); address++) {
            const struct mapping *mapping = address_space_find(&space, address);

            if (address >= start && address < end)
                offsets[address] = round * 100 + address - start;
            assert_int_equal(mapping ? mapping->file_offset + address - mapping->start : 0,
                             offsets[address]);
        }
    }
    address_space_clear(&space);
}

TEST(proc_lines_parse_whatever_the_names)
{
    char line[] = "7f00-7f20 r-xp 00001000 fe:01 42      /opt/my app (deleted)\n";
    char anonymous[] = "7f00-7f20 rw-p 00000000 00:00 0\n";
    char cut[] = "7f00-7f20 r-";
    struct maps_line parsed;
    struct task_stat stat;

    assert_true(procfs_parse_maps_line(line, &parsed));
    assert_true(parsed.start == 0x7f00 && parsed.file_offset == 0x1000 && parsed.is_executable);
    assert_true(parsed.device == makedev(0xfe, 1) && parsed.inode == 42);
    assert_string_equal(parsed.path, "/opt/my app (deleted)");
    assert_true(procfs_parse_maps_line(anonymous, &parsed));
    assert_string_equal(parsed.path, "");
    assert_false(procfs_parse_maps_line(cut, &parsed));

    assert_true(
        procfs_parse_stat("9 (a) R 1\n(b) S 77 9 9 0 -1 4 0 0 0 0 3 4 0 0 20 0 1 0 500 0", &stat));
    assert_string_equal(stat.name, "a) R 1\n(b");
    assert_true(stat.state == 'S' && stat.parent == 77 && stat.is_exiting);
    assert_int_equal(stat.start_boot_ns, 5000000000);
    assert_false(procfs_parse_stat("9 (a) S 77", &stat));
}

int run_symbols_tests(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_become_readable),
        cmocka_unit_test(aliases_give_the_best_known_name_and_gaps_none),
        cmocka_unit_test(later_mappings_replace_earlier_ones),
        cmocka_unit_test(proc_lines_parse_whatever_the_names),
    };

    return cmocka_run_group_tests_name("symbols", tests, NULL, NULL);
}
