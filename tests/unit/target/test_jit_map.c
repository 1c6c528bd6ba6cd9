/* Perf maps: their lines against a plain model, and their files against the limits. */
#include "../unit.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/os/io.h"
#include "target/jit_file.h"

enum {
    MODEL_BYTES = 70000, /* several of the map's pages */
    WORK = 1000,
    MAP_BYTES = 1 << 20,
};

static void add(struct jit_map *map, const char *line, uint64_t written_ns)
{
    jit_map_add_line(map, line, strlen(line), written_ns);
}

static const char *name_at(const struct jit_map *map, uint64_t address)
{
    const struct jit_entry *entry = jit_map_find(map, address);

    return entry ? entry->name : "";
}

TEST(the_latest_line_names_each_byte)
{
    uint32_t *model = memory_zeroed(MODEL_BYTES, sizeof *model);
    struct jit_map map = {0};
    uint64_t seed = 1;
    char text[64];

    for (uint32_t number = 1; number <= 400; number++) {
        uint32_t start = random_below(&seed, MODEL_BYTES);
        uint32_t limit = number % 50 ? 200 : MODEL_BYTES;
        uint32_t size_bytes = 1 + random_below(&seed, MIN(limit, MODEL_BYTES - start));

        snprintf(text, sizeof text, "%x %x %u", start, size_bytes, number);
        add(&map, text, number);
        for (uint32_t i = 0; i < size_bytes; i++)
            model[start + i] = number;
    }
    for (uint32_t i = 0; i < MODEL_BYTES; i++)
        assert_int_equal(strtoul(name_at(&map, i), NULL, 10), model[i]);
    jit_map_free(&map);
    free(model);
}

TEST(only_another_name_makes_earlier_samples_doubtful)
{
    struct jit_map map = {0};

    add(&map, "0x100 0x10 void f(int, int)\r", 1);
    add(&map, "100 10 void f(int, int)", 2);
    assert_int_equal(jit_map_find(&map, 0x100)->since_ns, 0);
    add(&map, "108 10 g", 3);
    assert_int_equal(jit_map_find(&map, 0x108)->since_ns, 3);
    jit_map_clear(&map, 4);
    add(&map, "100 10 h", 4);
    assert_int_equal(jit_map_find(&map, 0x100)->since_ns, 4);
    jit_map_free(&map);
}

TEST(bad_lines_add_nothing)
{
    static const char *const lines[] = {"",
                                        "100",
                                        "100 10",
                                        "100 10 ",
                                        "100 0 f",
                                        "100 -1 f",
                                        "100x 10 f",
                                        " 100 10 f",
                                        "100 10x f",
                                        "10000000000000100 10 f",
                                        "ffffffffffffffff 10 f",
                                        "100 fffffffff f"};
    struct jit_map map = {0};

    for (size_t i = 0; i < ARRAY_COUNT(lines); i++)
        add(&map, lines[i], 1);
    jit_map_add_line(&map, "100 10 a\0b", 10, 1);
    assert_int_equal(map.pages.count, 0);
}

/* The test's own process stands for the JIT. */
struct fixture {
    struct jit_file file;
    int fd;
};

static int open_own_map(void **state)
{
    struct fixture *fixture = *state = memory_zeroed(1, sizeof *fixture);
    struct process process = {.pid = getpid(), .known_boot_ns = clock_read_ns(CLOCK_BOOTTIME)};

    jit_file_init(&fixture->file, &(struct thread){.tid = process.pid, .process = &process});
    unlink(fixture->file.path);
    fixture->fd = open(fixture->file.path, O_WRONLY | O_CREAT | O_EXCL | O_APPEND, 0600);
    return fixture->fd < 0;
}

static int remove_own_map(void **state)
{
    struct fixture *fixture = *state;

    unlink(fixture->file.path);
    io_close(&fixture->fd);
    jit_file_free(&fixture->file);
    free(fixture);
    return 0;
}

/* Returns how many ticks it takes. */
static size_t read_all(struct jit_file *file)
{
    size_t count = 0;

    jit_file_find(file);
    do {
        jit_file_read(file, &(struct jit_limits){WORK, MAP_BYTES});
        assert_true(jit_map_bytes(&file->map) < 2 * (size_t)MAP_BYTES);
        count++;
    } while (file->is_behind);
    return count;
}

TEST(a_huge_file_is_read_within_the_limits)
{
    struct fixture *fixture = *state;

    assert_int_equal(ftruncate(fixture->fd, 8 << 20), 0);
    for (unsigned i = 0; i <= 50 * WORK; i++)
        dprintf(fixture->fd, "%x 10 function_%u\n", i * 16, i);
    assert_true(read_all(&fixture->file) > 50);
    assert_true(fixture->file.has_overflowed);
    assert_string_equal(name_at(&fixture->file.map, UINT64_C(16) * 50 * WORK), "function_50000");
}

TEST(a_file_that_is_rewritten_between_two_looks_starts_over)
{
    struct fixture *fixture = *state;

    dprintf(fixture->fd, "100 10 old\n");
    read_all(&fixture->file);
    assert_string_equal(name_at(&fixture->file.map, 0x100), "old");
    assert_int_equal(ftruncate(fixture->fd, 0), 0);
    dprintf(fixture->fd, "200 10 new\n300 10 newer\n");
    read_all(&fixture->file);
    assert_string_equal(name_at(&fixture->file.map, 0x100), "");
    assert_string_equal(name_at(&fixture->file.map, 0x200), "new");
}

TEST(of_a_stale_file_only_what_is_appended_counts)
{
    struct fixture *fixture = *state;

    dprintf(fixture->fd, "100 10 old\n");
    futimens(fixture->fd, (struct timespec[]){{.tv_sec = 1}, {.tv_sec = 1}});
    read_all(&fixture->file);
    dprintf(fixture->fd, "200 10 new\n");
    read_all(&fixture->file);
    assert_string_equal(name_at(&fixture->file.map, 0x100), "");
    assert_string_equal(name_at(&fixture->file.map, 0x200), "new");
}

#define WITH_FILE(test) cmocka_unit_test_setup_teardown(test, open_own_map, remove_own_map)

int run_jit_map_tests(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_latest_line_names_each_byte),
        cmocka_unit_test(only_another_name_makes_earlier_samples_doubtful),
        cmocka_unit_test(bad_lines_add_nothing),
        WITH_FILE(a_huge_file_is_read_within_the_limits),
        WITH_FILE(a_file_that_is_rewritten_between_two_looks_starts_over),
        WITH_FILE(of_a_stale_file_only_what_is_appended_counts),
    };

    return cmocka_run_group_tests_name("jit map", tests, NULL, NULL);
}
