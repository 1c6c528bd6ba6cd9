/* The reader of call frame information, against readelf on real libraries, and on arm64's. */
#include "../unit.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "arch/machine.h"
#include "cfi/compact.h"
#include "cfi/row.h"
#include "symbols/elf/eh_frame.h"
#include "unwind/cursor.h"
#include "unwind/expression.h"

enum {
    MAX_COLUMNS = 128,
};

/* A table, and readelf's names for its registers, in the order of their numbers. */
struct subject {
    struct cfi_table table;
    const struct frame_abi *abi;
    const char *names;
};

/* One line of `readelf --debug-dump=frames-interp`. */
struct listed_row {
    uint64_t address;
    struct cfi_row row;
};

static uint8_t number_of(const struct subject *subject, const char *name, size_t length)
{
    uint8_t number = 0;

    if (length == 2 && !memcmp(name, "ra", 2))
        return subject->abi->ra;
    for (const char *next = subject->names; *next; next += strcspn(next, " ") + 1, number++)
        if (!strncmp(next, name, length) && next[length] == ' ')
            return number;
    return UINT8_MAX;
}

/* readelf shows a register that was never mentioned as undefined, like one that is. */
static struct cfi_cell parse_cell(const char *word)
{
    int32_t number = (int32_t)strtol(word + 1, NULL, 10);

    if (strstr(word, "exp"))
        return (struct cfi_cell){.kind = *word == 'v' ? CFI_VAL_EXPRESSION : CFI_EXPRESSION};
    if (*word == 'r')
        return (struct cfi_cell){CFI_REGISTER, (uint8_t)number, 0};
    if (*word == 'c' || *word == 'v')
        return (struct cfi_cell){*word == 'c' ? CFI_OFFSET : CFI_VAL_OFFSET, 0, number};
    return (struct cfi_cell){.kind = *word == 'u' ? CFI_UNDEFINED : CFI_SAME_VALUE};
}

static struct listed_row parse_row(const struct subject *subject, char *line,
                                   const uint8_t *numbers)
{
    struct listed_row listed = {.address = strtoull(strtok(line, " "), NULL, 16)};
    const char *word = strtok(NULL, " ");
    size_t length = strcspn(word, "+-");

    listed.row.cfa = !strcmp(word, "exp")
                         ? (struct cfi_cell){.kind = CFI_VAL_EXPRESSION}
                         : (struct cfi_cell){CFI_REGISTER, number_of(subject, word, length),
                                             (int32_t)strtol(word + length, NULL, 10)};
    while ((word = strtok(NULL, " \n")))
        if (*word != '(' && *numbers++ < CFI_COLUMN_COUNT)
            listed.row.columns[numbers[-1]] = parse_cell(word);
    return listed;
}

static bool is_unsaved(struct cfi_cell listed)
{
    return listed.kind == CFI_UNDEFINED || listed.kind == CFI_SAME_VALUE;
}

static bool cells_agree(struct cfi_cell found, struct cfi_cell listed)
{
    if (listed.kind == CFI_UNDEFINED)
        return is_unsaved(found);
    return found.kind == listed.kind &&
           (found.kind >= CFI_EXPRESSION ||
            (found.number == listed.number && found.offset == listed.offset));
}

static bool rule_agrees(struct unwind_rule rule, const struct cfi_row *listed,
                        const struct frame_abi *abi)
{
    struct cfi_cell ra = listed->columns[abi->ra];
    struct cfi_cell fp = listed->columns[abi->fp];

    if (rule.kind == RULE_OUTERMOST)
        return ra.kind == CFI_UNDEFINED;
    if (rule.kind == RULE_REALIGNED)
        return listed->cfa.kind == CFI_VAL_EXPRESSION && fp.kind == CFI_EXPRESSION &&
               rule.ra_offset == ra.offset;
    if (rule.kind != RULE_FROM_SP && rule.kind != RULE_FROM_FP)
        return rule.kind != RULE_MISSING;
    return listed->cfa.number == (rule.kind == RULE_FROM_SP ? abi->sp : abi->fp) &&
           rule.cfa_offset == listed->cfa.offset && rule.fp_offset == fp.offset &&
           rule.ra_offset == ra.offset && rule.uses_link_register == is_unsaved(ra);
}

/* Returns whether the address has a rule that a walk can apply by itself. */
static bool assert_row(const struct subject *subject, uint64_t address,
                       const struct cfi_row *listed)
{
    struct unwind_rule rule = cfi_compact_rule(&subject->table, address, subject->abi);
    struct cfi_fde fde;
    struct cfi_row row;
    bool agrees = cfi_table_find(&subject->table, address, &fde) &&
                  cfi_row_find(&subject->table, &fde, address, &row) &&
                  cells_agree(row.cfa, listed->cfa) && rule_agrees(rule, listed, subject->abi);

    for (size_t i = 0; agrees && i < CFI_COLUMN_COUNT; i++)
        agrees = cells_agree(row.columns[i], listed->columns[i]);
    if (!agrees)
        fail_msg("the row for %#" PRIx64 " is not readelf's", address);
    return rule.kind <= RULE_REALIGNED;
}

struct row_counts {
    size_t all;
    size_t compact;
};

/* Checks the first and the last address of every row. */
static struct row_counts compare_with_readelf(const struct subject *subject, const char *path)
{
    char *command = memory_format("readelf --debug-dump=frames-interp,no-follow-links '%s'", path);
    FILE *output = popen(command, "r"); /* NOLINT(cert-env33-c) */
    struct row_counts counts = {0};
    struct listed_row last = {0};
    uint8_t numbers[MAX_COLUMNS] = {0};
    uint64_t end = 0; /* of the function, or 0 in a CIE */

    for (char line[2048]; fgets(line, sizeof line, output) && !strstr(line, ".debug_frame");) {
        bool is_entry = strstr(line, " FDE ") || strstr(line, " CIE");
        bool is_row = !is_entry && strspn(line, "0123456789abcdef") >= 8 && !strstr(line, "ZERO");
        struct listed_row next =
            is_row ? parse_row(subject, line, numbers) : (struct listed_row){0};
        uint64_t limit = is_row ? MIN(next.address, end) : end;

        if (last.address && last.address < limit) {
            counts.all++;
            counts.compact += assert_row(subject, last.address, &last.row);
            assert_row(subject, limit - 1, &last.row);
        }
        last = next;
        if (is_entry)
            end = strstr(line, "..") ? strtoull(strstr(line, "..") + 2, NULL, 16) : 0;
        if (!is_row && strstr(line, " CFA ")) {
            const char *word = strtok(strstr(line, " CFA ") + 4, " \n");

            for (size_t i = 0; word && i < MAX_COLUMNS; word = strtok(NULL, " \n"))
                numbers[i++] = number_of(subject, word, strlen(word));
        }
    }
    pclose(output);
    free(command);
    return counts;
}

static struct subject subject_of(const struct elf_file *file)
{
    struct subject subject = {
        .abi = arch_frame_abi(file->is_compat),
        .names = file->is_compat
                     ? "eax ecx edx ebx esp ebp esi edi eip "
                     : "rax rdx rcx rbx rsi rdi rbp rsp r8 r9 r10 r11 r12 r13 r14 r15 rip "
                       "xmm0 xmm1 xmm2 xmm3 xmm4 xmm5 xmm6 xmm7 xmm8 xmm9 xmm10 xmm11 xmm12 xmm13 "
                       "xmm14 "};

    eh_frame_load(&subject.table, file);
    return subject;
}

/* Takes the first of three paths that exists. */
static void assert_library(const char *const paths[3], bool has_header)
{
    const char *path = !access(paths[0], R_OK) ? paths[0] : paths[access(paths[1], R_OK) ? 2 : 1];
    struct elf_file file;
    struct error error;

    if (access(path, R_OK) && !getenv("CI"))
        skip();
    assert_true(elf_file_open(&file, open(path, O_RDONLY), &error));
    if (!has_header)
        file.eh_frame_header.size_bytes = 0;

    struct subject subject = subject_of(&file);
    struct row_counts counts = compare_with_readelf(&subject, path);

    assert_in_range(counts.all, 10000, SIZE_MAX);
    assert_in_range(counts.compact, counts.all / 100 * 99, counts.all - 1);
    eh_frame_free(&subject.table);
    elf_file_close(&file);
}

TEST(the_rows_of_libc_are_readelfs)
{
    assert_library((const char *[]){ARCH_LIBRARY_PATHS("libc.so.6")}, true);
}

TEST(the_rows_of_32_bit_libc_are_readelfs)
{
    assert_library((const char *[]){ARCH_COMPAT_LIBRARY_PATHS("libc.so.6")}, true);
}

TEST(the_rows_of_libstdcxx_are_readelfs_by_an_index_that_was_built)
{
    assert_library((const char *[]){ARCH_LIBRARY_PATHS("libstdc++.so.6")}, false);
}

/* What real libraries seldom do. Each line of the FDE's program makes the next byte's row. */
TEST(states_nest_and_registers_return_to_the_cies_rules)
{
    static const uint8_t bytes[] =
        "\x0e\0\0\0\xff\xff\xff\xff\x01\0\x01\x78\x10\x0c\x07\x08\x90\x01" /* the CIE */
        "\x34\0\0\0\0\0\0\0\0\x10\0\0\0\0\0\0\x10\0\0\0\0\0\0\0"           /* 0x1000: sp + 8 */
        "\x41\x0e\x10"                                                     /* sp + 16 */
        "\x41\x0a\x0e\x18"                                                 /* remember; sp + 24 */
        "\x41\x0a\x0e\x20"                                                 /* remember; sp + 32 */
        "\x41\x0b"                                                         /* restore the state */
        "\x41\x0e\x28"                                                     /* sp + 40 */
        "\x41\x0b"                                                         /* restore the state */
        "\x41\x07\x10"     /* the return address is undefined */
        "\x41\xd0"         /* restore that column */
        "\x41\x0f\x01\x30" /* an expression */
        "\x41\x0d\x06"     /* fp, with the last offset */
        "\x41\x0b";        /* restore a state that isn't there */
    static const int expected[][2] = {{RULE_FROM_SP, 8},  {RULE_FROM_SP, 16},  {RULE_FROM_SP, 24},
                                      {RULE_FROM_SP, 32}, {RULE_FROM_SP, 24},  {RULE_FROM_SP, 40},
                                      {RULE_FROM_SP, 16}, {RULE_OUTERMOST, 0}, {RULE_FROM_SP, 16},
                                      {RULE_COMPLEX, 0},  {RULE_FROM_FP, 16},  {RULE_COMPLEX, 0}};
    struct cfi_table table = {bytes, sizeof bytes - 1, .word_bytes = 8, .is_debug_frame = true};
    struct cfi_index_entry index;

    cfi_table_build_index(&table, &index, 1);
    for (size_t i = 0; i < ARRAY_COUNT(expected); i++) {
        struct unwind_rule rule = cfi_compact_rule(&table, 0x1000 + i, arch_frame_abi(false));

        assert_int_equal(rule.kind, expected[i][0]);
        assert_int_equal(rule.cfa_offset, expected[i][1]);
    }
}

static void assert_rule(struct unwind_rule found, struct unwind_rule expected)
{
    assert_int_equal((union unwind_rule_word){found}.word, (union unwind_rule_word){expected}.word);
}

/* As in the 32-bit vDSO of newer kernels, whatever kernel runs the test. */
TEST(a_trampoline_is_found_from_the_byte_before_its_fde)
{
    static const uint8_t bytes[] =
        "\x0a\0\0\0\xff\xff\xff\xff\x01S\0\x01\x7c\x08" /* the CIE */
        "\x18\0\0\0\0\0\0\0\0\x10\0\0\x0a\0\0\0"        /* 0x1000 to 0x100a */
        "\x0c\x04\x04"                                  /* the CFA is esp + 4 */
        "\x11\x08\x72\x11\x04\x79\x11\x05\x7a"; /* eip at 56 from it, esp at 28, ebp at 24 */
    struct cfi_table table = {bytes, sizeof bytes - 1, .word_bytes = 4, .is_debug_frame = true};
    struct cfi_index_entry index;

    cfi_table_build_index(&table, &index, 1);
    assert_rule(cfi_compact_rule(&table, 0xfff, arch_frame_abi(true)),
                (struct unwind_rule){
                    .kind = RULE_SIGNAL, .cfa_offset = 32, .ra_offset = 60, .fp_offset = 28});
    assert_int_equal(cfi_compact_rule(&table, 0xffe, arch_frame_abi(true)).kind, RULE_MISSING);
}

static const struct frame_abi arm64_abi = {
    .word_bytes = 8,
    .sp = 31,
    .fp = 29,
    .ra = 30,
    .at_entry = {.kind = RULE_FROM_SP, .uses_link_register = true},
    .frame_record = {.kind = RULE_FROM_FP, .cfa_offset = 16, .ra_offset = -8, .fp_offset = -16},
};

/* An .eh_frame at 0x450 from clang 14 for aarch64, with -mbranch-protection=pac-ret. The rows are
 * from llvm-dwarfdump:
 * - 0x104c4, a leaf: CFA=WSP
 * - 0x104cc, a leaf with variables: CFA=WSP, and from 0x104d0 CFA=WSP+32
 * - 0x104e4 to 0x10514, a function that calls: CFA=WSP, and from 0x104f4 CFA=W29+32, W19=[CFA-16],
 *   W29=[CFA-32], W30=[CFA-24] */
static struct unwind_rule arm64_rule(uint64_t address)
{
    static const uint8_t bytes[] =
        "\x14\0\0\0\0\0\0\0\x01zR\0\x01\x7c\x1e\x01\x1b\x0c\x1f\0\0\0\0\0"
        "\x14\0\0\0\x1c\0\0\0\x54\0\x01\0\x08\0\0\0\0\0\0\0\0\0\0\0"
        "\x14\0\0\0\x34\0\0\0\x44\0\x01\0\x18\0\0\0\0\x44\x0e\x20\0\0\0\0"
        "\x24\0\0\0\x4c\0\0\0\x44\0\x01\0\x30\0\0\0\0\x44\x2d\x4c\x0c\x1d\x20\x93"
        "\x04\x9e\x06\x9d\x08\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0";
    struct cfi_table table = {bytes, sizeof bytes - 1, 0x450, .word_bytes = 8};
    struct cfi_index_entry index[3];

    cfi_table_build_index(&table, index, ARRAY_COUNT(index));
    return cfi_compact_rule(&table, address, &arm64_abi);
}

TEST(arm64_has_the_return_address_in_the_link_register_until_it_is_saved)
{
    assert_rule(arm64_rule(0x104c8), arm64_abi.at_entry);
    assert_rule(arm64_rule(0x104cc), arm64_abi.at_entry);
    assert_rule(
        arm64_rule(0x104d0),
        (struct unwind_rule){.kind = RULE_FROM_SP, .cfa_offset = 32, .uses_link_register = true});
    assert_rule(arm64_rule(0x104f0), arm64_abi.at_entry);
    assert_rule(arm64_rule(0x104f4),
                (struct unwind_rule){
                    .kind = RULE_FROM_FP, .cfa_offset = 32, .ra_offset = -24, .fp_offset = -32});
    assert_int_equal(arm64_rule(0x104c3).kind, RULE_MISSING);
    assert_int_equal(arm64_rule(0x10514).kind, RULE_MISSING);
}

TEST(the_link_register_leads_out_of_an_innermost_frame_only)
{
    const uint64_t words[] = {0x7100, 0x20000, 0, 0}; /* the frame of the function that calls */
    struct stack_copy stack = {0x7000, (const uint8_t *)words, sizeof words};
    struct unwind_cursor cursor = {.pc = 0x104c4, .sp = 0x7000, .fp = 0x7000, .link = 0x104fc};
    uint64_t missed = 0;

    assert_false(unwind_cursor_step(&cursor, &stack, arm64_rule(cursor.pc), 8, true, &missed));
    assert_true(unwind_cursor_step(&cursor, &stack, arm64_rule(cursor.pc), 8, false, &missed));
    assert_int_equal(cursor.pc, 0x104fc);
    assert_int_equal(cursor.sp, 0x7000);
    assert_true(unwind_cursor_step(&cursor, &stack, arm64_rule(cursor.pc - 1), 8, true, &missed));
    assert_int_equal(cursor.pc, 0x20000);
    assert_int_equal(cursor.sp, 0x7020);
    assert_int_equal(cursor.fp, 0x7100);
    assert_int_equal(missed, 0);
}

#define FAILS 0xbad
#define EVALUATE(is_compat, text) evaluate(is_compat, (const uint8_t *)(text), sizeof(text) - 1)

/* The expression starts with 100 on its stack. sp is 0x1000, and points to the bytes 1 to 8. */
static uint64_t evaluate(bool is_compat, const uint8_t *code, size_t size_bytes)
{
    struct registers registers = {.values[ARCH_REGISTER_SP] = 0x1000,
                                  .known = 1U << ARCH_REGISTER_SP};
    struct stack_copy stack = {0x1000, (const uint8_t *)"\1\2\3\4\5\6\7\10", 8};
    struct evaluation evaluation = {arch_frame_abi(is_compat), &registers, &stack, false, 0};
    uint64_t value =
        expression_evaluate(&evaluation, (struct byte_cursor){code, size_bytes, false}, 100);

    return evaluation.has_failed ? FAILS : value;
}

TEST(expressions_compute_at_their_own_word_size)
{
    assert_int_equal(EVALUATE(false, "\x77\x00\x06"), 0x0807060504030201); /* breg7 0; deref */
    assert_int_equal(EVALUATE(true, "\x74\x04\x06"), 0x08070605);          /* breg4 4; deref */
    assert_int_equal(EVALUATE(false, "\x92\x07\x00\x94\x02"), 0x0201);     /* bregx; deref_size 2 */
    assert_int_equal(EVALUATE(false, "\x09\xf0\x1a\x23\x08"), 104);        /* & -16; + 8 */
    assert_int_equal(EVALUATE(false, "\x1f\x37\x1b\x19\x35\x1d"), 4);      /* abs(-100 / 7) % 5 */
    assert_int_equal(EVALUATE(true, "\x1f\x32\x26"), 0xffffffe7);          /* -100 >> 2, signed */
    assert_int_equal(EVALUATE(true, "\x1f\x4c\x25"), 0xf);                 /* -100 >> 28 */
    assert_int_equal(EVALUATE(true, "\x20\x30\x2d"), 1);                   /* ~100 < 0 */
    assert_int_equal(EVALUATE(false, "\x31\x32\x17\x1c\x1e"), 198); /* 1; 2; rot; minus; mul */
    assert_int_equal(EVALUATE(false, "\x33\x14\x16\x1c\x15\x01\x27\x16\x13"),
                     5);                                              /* (100 - 3) ^ 100 */
    assert_int_equal(EVALUATE(false, "\x31\x1c\x12\x28\xfa\xff"), 0); /* counts down in a loop */
}

TEST(an_expression_that_has_no_value_fails)
{
    assert_int_equal(EVALUATE(false, "\x73\x00"), FAILS);     /* an unknown register */
    assert_int_equal(EVALUATE(false, "\x77\x01\x06"), FAILS); /* outside the copy */
    assert_int_equal(EVALUATE(false, "\x30\x1b"), FAILS);     /* division by 0 */
    assert_int_equal(EVALUATE(false, "\x22"), FAILS);         /* too few operands */
    assert_int_equal(EVALUATE(false, "\x2f\xfd\xff"), FAILS); /* an endless loop */
    assert_int_equal(EVALUATE(false, "\x2f\x01\x00"), FAILS); /* a jump past the end */
    assert_int_equal(EVALUATE(false, "\x0c\x01"), FAILS);     /* a constant that is cut short */
}

int run_cfi_tests(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_rows_of_libc_are_readelfs),
        cmocka_unit_test(the_rows_of_32_bit_libc_are_readelfs),
        cmocka_unit_test(the_rows_of_libstdcxx_are_readelfs_by_an_index_that_was_built),
        cmocka_unit_test(states_nest_and_registers_return_to_the_cies_rules),
        cmocka_unit_test(a_trampoline_is_found_from_the_byte_before_its_fde),
        cmocka_unit_test(arm64_has_the_return_address_in_the_link_register_until_it_is_saved),
        cmocka_unit_test(the_link_register_leads_out_of_an_innermost_frame_only),
        cmocka_unit_test(expressions_compute_at_their_own_word_size),
        cmocka_unit_test(an_expression_that_has_no_value_fails),
    };

    return cmocka_run_group_tests_name("cfi", tests, NULL, NULL);
}
