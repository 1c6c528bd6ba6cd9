#include "../unit.h"

#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "base/os/io.h"
#include "base/short_name.h"
#include "base/text.h"
#include "procfs/maps.h"
#include "procfs/task.h"
#include "symbols/address_space.h"
#include "symbols/debuginfo/debug_search.h"
#include "symbols/names/demangle.h"
#include "symbols/names/namesakes.h"
#include "symbols/names/symbol_name.h"
#include "symbols/names/symbol_table.h"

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
        {0x100, "__libc_free", 0x20, .has_size = true},
        {0x100, "cfree", 0x20, .has_size = true},
        {0x100, "free", 0x20, .has_size = true},
        {0x100, "f", 0x20, .has_size = true, .is_local = true},
        {0x110, "label", 0x1000, .is_local = true},
        {0x200, "next", 0x10, .has_size = true},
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

static char *repeat(const char *start, const char *piece, size_t count, const char *end)
{
    char *text = memory_resize(NULL, strlen(start) + count * strlen(piece) + strlen(end) + 1, 1);
    char *next = stpcpy(text, start);

    while (count--)
        next = stpcpy(next, piece);
    stpcpy(next, end);
    return text;
}

TEST(no_name_exhausts_the_demangler)
{
    char *deep = repeat("_Z1f", "P", SYMBOL_MAX_NAME_BYTES, "i");
    char *wide = repeat("_Z1fIiEv", "1aIRT_E", 900, "");
    /* Each parameter is a pair of the one before. */
    char doubling[1000] = "_Z1f1pIiiE";

    for (const char *id = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"; *id; id++)
        snprintf(doubling + strlen(doubling), 20, "S_IS%c_S%c_E", *id, *id);

    char *results[] = {demangle(deep), demangle(wide), demangle(doubling)};

    assert_null(results[0]);
    assert_true(text_starts_with(results[1], "void f<...>(...) [#"));
    assert_true(text_starts_with(results[2], "f("));
    assert_true(strlen(results[2]) < DEMANGLE_MAX_BYTES);
    for (size_t i = 0; i < ARRAY_COUNT(results); i++)
        free(results[i]);
    free(wide);
    free(deep);
}

TEST(only_namesakes_keep_their_units)
{
    static const struct {
        const char *name;
        unsigned unit;
        unsigned kept_unit;
    } cases[] = {
        {"twice", 1, 1},
        {"twice.cold", 1, 1},
        {"twice.isra.0", 2, 2},
        {"once", 1, 0},
        {"once.part.0", 1, 0},
        {"global", 0, 0},
        {"global.cold", 2, 0},
        {"both", 0, 0},
        {"both", 1, 1},
        {"both.cold", 1, 1},
        {"both.cold", 2, 0},
        {"_ZN1a17h0123456789abcdefE", 1, 0},
        {"_ZN1a17h0123456789abcdefE", 2, 0},
    };
    struct symbol_table table = {0};

    symbol_table_add_unit(&table, "a.c");
    symbol_table_add_unit(&table, "b.c");
    for (size_t i = 0; i < ARRAY_COUNT(cases); i++)
        symbol_table_add(&table, (struct symbol){.name = cases[i].name,
                                                 .unit = cases[i].unit & SYMBOL_MAX_UNITS});
    namesakes_mark(&table);
    for (size_t i = 0; i < ARRAY_COUNT(cases); i++)
        assert_int_equal(table.symbols.items[i].unit, cases[i].kept_unit);
    symbol_table_free(&table);
}

TEST(a_short_name_keeps_its_note)
{
    static const char *const names[][2] = {
        {"(anonymous namespace)::reader::parse(char const*) [a.cc]", "reader::parse(...) [a.cc]"},
        {"draw(int) [or shapes::paint(std::vector<int>, int [3])]", "draw(int) [or ...]"},
    };

    for (size_t i = 0; i < ARRAY_COUNT(names); i++) {
        char *name = short_name(names[i][0], 26, "...");

        assert_string_equal(name, names[i][1]);
        free(name);
    }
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
    assert_true(parsed.start == 0x7f00);
    assert_true(parsed.file_offset == 0x1000);
    assert_true(parsed.is_executable);
    assert_true(parsed.device == makedev(0xfe, 1));
    assert_true(parsed.inode == 42);
    assert_string_equal(parsed.path, "/opt/my app (deleted)");
    assert_true(procfs_parse_maps_line(anonymous, &parsed));
    assert_string_equal(parsed.path, "");
    assert_false(procfs_parse_maps_line(cut, &parsed));

    assert_true(
        procfs_parse_stat("9 (a) R 1\n(b) S 77 9 9 0 -1 4 0 0 0 0 3 4 0 0 20 0 1 0 500 0", &stat));
    assert_string_equal(stat.name, "a) R 1\n(b");
    assert_true(stat.state == 'S');
    assert_true(stat.parent == 77);
    assert_true(stat.is_exiting);
    assert_int_equal(stat.start_boot_ns, 5000000000);
    assert_false(procfs_parse_stat("9 (a) S 77", &stat));
}

/* A target's root folder, and beside it files of the host's that the target must not reach. */
struct roots {
    char host[32];
    struct debug_places places;
    struct debug_origin origin;
    struct elf_file own;
    notice_list notices;
};

#define BUILD_ID "d9f0c0de"
#define BUILD_ID_PATH "usr/lib/debug/.build-id/d9/f0c0de.debug"

/* Returns the host's path for one in the folder, whose parents it makes. The caller frees it. */
static char *make_way(const struct roots *roots, const char *relative)
{
    char *path = memory_format("%s/%s", roots->host, relative);

    for (char *slash = path + strlen(roots->host); (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(path, S_IRWXU);
        *slash = '/';
    }
    return path;
}

static void write_debug_file(const struct roots *roots, const char *relative)
{
    static const struct image {
        Elf64_Ehdr header;
        Elf64_Nhdr note;
        uint8_t note_body[8];
        char names[16];
        Elf64_Shdr sections[4];
    } image = {
        .header = {.e_ident = {ELFMAG0, 'E', 'L', 'F', ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
                   .e_version = EV_CURRENT,
                   .e_shoff = offsetof(struct image, sections),
                   .e_shentsize = sizeof(Elf64_Shdr),
                   .e_shnum = 4,
                   .e_shstrndx = 1},
        .note = {.n_namesz = 4, .n_descsz = 4, .n_type = NT_GNU_BUILD_ID},
        .note_body = {'G', 'N', 'U', 0, 0xd9, 0xf0, 0xc0, 0xde},
        .names = "\0.debug_info",
        .sections = {
            [1] = {.sh_type = SHT_STRTAB,
                   .sh_offset = offsetof(struct image, names),
                   .sh_size = 16},
            [2] = {.sh_type = SHT_NOTE, .sh_offset = offsetof(struct image, note), .sh_size = 20},
            [3] = {.sh_type = SHT_PROGBITS, .sh_name = 1, .sh_size = 1},
        }};
    char *path = make_way(roots, relative);
    int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, S_IRUSR);

    assert_true(io_write_all(fd, &image, sizeof image));
    io_close(&fd);
    free(path);
}

static int make_roots(void **state)
{
    struct roots *roots = memory_zeroed(1, sizeof *roots);

    *roots = (struct roots){
        .host = "/tmp/dprof-test-XXXXXX",
        .own = {
            .fd = -1, .build_id = BUILD_ID, .debug_link = "app.dbg", .supplement_id = BUILD_ID}};
    assert_non_null(mkdtemp(roots->host));

    char *root = make_way(roots, "root/");
    struct debug_path module = {.root_fd = open(root, O_PATH | O_CLOEXEC), .text = "/opt/app"};

    debug_places_init(&roots->places, NULL, 0);
    roots->origin = (struct debug_origin){module, module, &roots->places};
    free(root);
    *state = roots;
    return 0;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

static int remove_roots(void **state)
{
    struct roots *roots = *state;
    int result = nftw(roots->host, remove_entry, 8, FTW_DEPTH | FTW_PHYS);

    io_close(&roots->origin.module.root_fd);
    debug_places_free(&roots->places);
    notice_list_free(&roots->notices);
    free(roots);
    return result;
}

/* The path is "" if nothing must be found. */
static void expect_found(struct roots *roots, __typeof__(debug_search_find) *find, const char *path)
{
    struct debug_file found;

    assert_string_equal(
        find(&roots->origin, &roots->own, &found, &roots->notices) ? found.path.text : "", path);
    debug_candidates_close_file(&found);
}

static void debug_files_are_found_under_the_targets_root(void **state)
{
    struct roots *roots = *state;

    expect_found(roots, debug_search_find, "");
    write_debug_file(roots, "root/usr/lib/debug/opt/app.dbg");
    expect_found(roots, debug_search_find, "/usr/lib/debug/opt/app.dbg");
    write_debug_file(roots, "root/opt/app.dbg");
    expect_found(roots, debug_search_find, "/opt/app.dbg");
    write_debug_file(roots, "root/shared/common");
    roots->own.supplement_path = "/shared/common";
    expect_found(roots, debug_search_find_supplement, "/shared/common");
    write_debug_file(roots, "root/" BUILD_ID_PATH);
    expect_found(roots, debug_search_find, "/" BUILD_ID_PATH);
    assert_int_equal(roots->notices.count, 0);
}

static void a_targets_paths_lead_to_no_file_of_the_hosts(void **state)
{
    struct roots *roots = *state;
    char *outside = make_way(roots, "outside");
    char *link = make_way(roots, "root/opt/app.dbg");

    write_debug_file(roots, "outside");
    assert_int_equal(symlink(outside, link), 0);
    expect_found(roots, debug_search_find, "");
    roots->own.supplement_path = "../../outside";
    expect_found(roots, debug_search_find_supplement, "");
    roots->own.supplement_path = outside;
    expect_found(roots, debug_search_find_supplement, "");

    io_close(&roots->origin.module.root_fd);
    roots->origin.dwarf = roots->origin.module;
    expect_found(roots, debug_search_find_supplement, outside);
    free(outside);
    free(link);
}

static void a_fifo_is_passed_over_unopened(void **state)
{
    struct roots *roots = *state;
    char *fifo = make_way(roots, "root/opt/app.dbg");

    assert_int_equal(mkfifo(fifo, S_IRWXU), 0);
    write_debug_file(roots, "root/opt/.debug/app.dbg");
    expect_found(roots, debug_search_find, "/opt/.debug/app.dbg");
    assert_int_equal(roots->notices.count, 1);
    assert_non_null(strstr(roots->notices.items[0], "/opt/app.dbg (it is not a regular file)"));
    free(fifo);
}

#define ROOTED_TEST(name) cmocka_unit_test_setup_teardown(name, make_roots, remove_roots)

int run_symbols_tests(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_become_readable),
        cmocka_unit_test(aliases_give_the_best_known_name_and_gaps_none),
        cmocka_unit_test(no_name_exhausts_the_demangler),
        cmocka_unit_test(only_namesakes_keep_their_units),
        cmocka_unit_test(a_short_name_keeps_its_note),
        cmocka_unit_test(later_mappings_replace_earlier_ones),
        cmocka_unit_test(proc_lines_parse_whatever_the_names),
        ROOTED_TEST(debug_files_are_found_under_the_targets_root),
        ROOTED_TEST(a_targets_paths_lead_to_no_file_of_the_hosts),
        ROOTED_TEST(a_fifo_is_passed_over_unopened),
    };

    return cmocka_run_group_tests_name("symbols", tests, NULL, NULL);
}
