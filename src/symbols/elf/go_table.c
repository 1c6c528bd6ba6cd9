#include "symbols/elf/go_table.h"

#include "abi/byte_cursor.h"
#include "arch/frame_abi.h"
#include "base/os/io.h"
#include "symbols/names/symbol_table.h"

#define MAGIC_1_18 UINT32_C(0xfffffff0)
#define MAGIC_1_20 UINT32_C(0xfffffff1)

/* The layout is that of pcHeader, functab and _func in Go's runtime package. */
enum {
    WORD_BYTES_AT = 7,
    HEADER_WORDS_AT = 8,
    HEADER_FUNCTION_COUNT = 0,
    HEADER_TEXT = 2,
    HEADER_NAMES = 3,
    HEADER_VALUES = 6,
    HEADER_FUNCTIONS = 7,
    INDEX_ENTRY_BYTES = 8,
    NAME_AT = 4,
    SP_TABLE_AT = 16,
    FLAGS_AT_1_18 = 37,
    FLAGS_AT_1_20 = 41,
    FLAG_OUTERMOST = 1,
    FLAG_SWITCHES_STACKS = 2,
    MAX_TEXT_PADDING_BYTES = 16,
    MODULE_TEXT = 22, /* the word of runtime.moduledata */
    MAX_RELOCATION_BYTES = 256 << 20,
};

static struct byte_cursor cursor_at(const struct go_table *table, uint64_t position)
{
    return byte_cursor_after((struct byte_cursor){table->bytes, table->size_bytes, false}, position,
                             1);
}

/* Gives 0 outside the table. */
static uint64_t read_number(const struct go_table *table, uint64_t position, size_t size_bytes)
{
    struct byte_cursor cursor = cursor_at(table, position);

    return byte_cursor_fixed(&cursor, size_bytes);
}

static uint64_t header_word(const struct go_table *table, size_t index)
{
    return read_number(table, HEADER_WORDS_AT + index * table->word_bytes, table->word_bytes);
}

/* One more entry than there are functions gives the end of the last. */
static uint64_t start_of(const struct go_table *table, size_t index)
{
    return table->text_address +
           read_number(table, table->functions_at + index * INDEX_ENTRY_BYTES, 4);
}

static uint64_t record_of(const struct go_table *table, size_t index)
{
    return table->functions_at +
           read_number(table, table->functions_at + index * INDEX_ENTRY_BYTES + 4, 4);
}

/* Some linkers leave a pointer's value to its relocation alone. */
static uint64_t find_addend(const struct elf_file *file, uint64_t address)
{
    struct elf_range relocations = file->relocations;
    AUTO_FREE Elf64_Rela *entries =
        relocations.size_bytes <= MAX_RELOCATION_BYTES ? elf_file_read(file, relocations) : NULL;
    uint64_t addend = 0;

    for (size_t i = 0; entries && i < relocations.size_bytes / sizeof *entries; i++)
        if (entries[i].r_offset == address)
            addend = (uint64_t)entries[i].r_addend;
    return addend;
}

/* From Go 1.26 on, only the module data says where the code starts. Returns 0 if there is none. */
static uint64_t find_module_text(const struct elf_file *file, size_t word_bytes)
{
    struct elf_range data = file->go_module;
    uint64_t position = MODULE_TEXT * word_bytes;
    uint64_t text = 0;

    if (position >= data.size_bytes ||
        !io_read_at(file->fd, &text, word_bytes, data.offset + position))
        return 0;
    return text ? text : find_addend(file, data.address + position);
}

static bool read_header(struct go_table *table, struct elf_range text, uint64_t module_text)
{
    uint64_t magic = read_number(table, 0, 4);

    if ((magic != MAGIC_1_18 && magic != MAGIC_1_20) ||
        read_number(table, WORD_BYTES_AT, 1) != table->word_bytes)
        return false;
    table->function_count = header_word(table, HEADER_FUNCTION_COUNT);
    table->names_at = header_word(table, HEADER_NAMES);
    table->values_at = header_word(table, HEADER_VALUES);
    table->functions_at = header_word(table, HEADER_FUNCTIONS);
    table->flags_at = magic == MAGIC_1_18 ? FLAGS_AT_1_18 : FLAGS_AT_1_20;

    uint64_t code_bytes = start_of(table, table->function_count);

    /* Where nothing places the code, it can still be seen to fill its section. */
    table->text_address = module_text ? module_text : header_word(table, HEADER_TEXT);
    if (!table->text_address && text.size_bytes - code_bytes < MAX_TEXT_PADDING_BYTES)
        table->text_address = text.address;
    return table->text_address - text.address < text.size_bytes &&
           table->function_count < table->size_bytes / INDEX_ENTRY_BYTES;
}

/* A C linker merges the table of a position-independent program into a larger section. */
static bool find_header(struct go_table *table, struct elf_range text, uint64_t module_text)
{
    for (size_t at = 0; at < table->size_bytes; at += table->word_bytes) {
        struct go_table rest = {.bytes = table->bytes + at,
                                .size_bytes = table->size_bytes - at,
                                .word_bytes = table->word_bytes};

        if (read_header(&rest, text, module_text)) {
            rest.bytes = memmove(table->bytes, rest.bytes, rest.size_bytes);
            *table = rest;
            return true;
        }
    }
    return false;
}

void go_table_load(struct go_table *table, const struct elf_file *file)
{
    struct elf_range range =
        file->is_go && !file->go_table.size_bytes ? file->relocated : file->go_table;

    *table =
        (struct go_table){.size_bytes = range.size_bytes, .word_bytes = file->is_compat ? 4 : 8};
    if (file->is_native || file->is_compat)
        table->bytes = elf_file_read(file, range);
    if (!table->bytes || !find_header(table, file->text, find_module_text(file, table->word_bytes)))
        go_table_free(table);
}

void go_table_free(struct go_table *table)
{
    free(table->bytes);
    *table = (struct go_table){0};
}

struct go_function go_table_function(const struct go_table *table, size_t index)
{
    uint64_t name_at = table->names_at + read_number(table, record_of(table, index) + NAME_AT, 4);
    bool has_name = name_at < table->size_bytes &&
                    memchr(table->bytes + name_at, '\0',
                           MIN(table->size_bytes - name_at, SYMBOL_MAX_NAME_BYTES));

    return (struct go_function){start_of(table, index), start_of(table, index + 1),
                                has_name ? (const char *)table->bytes + name_at : ""};
}

/* How far sp has moved since the function's entry, or -1. The table holds pairs: a change in the
 * value, and the bytes of code for which it then holds. */
static int64_t frame_bytes_at(const struct go_table *table, size_t index, uint64_t address)
{
    uint64_t offset = read_number(table, record_of(table, index) + SP_TABLE_AT, 4);
    struct byte_cursor pairs = cursor_at(table, table->values_at + offset);
    uint64_t end = start_of(table, index);
    int64_t value = -1;

    for (uint32_t change; offset && (change = (uint32_t)byte_cursor_leb128(&pairs));) {
        value += change & 1 ? -(int64_t)(change >> 1) - 1 : change >> 1;
        end += (uint32_t)byte_cursor_leb128(&pairs);
        if (address < end)
            return value;
    }
    return -1;
}

static struct unwind_rule rule_in(const struct go_table *table, size_t index, uint64_t address)
{
    uint64_t flags = read_number(table, record_of(table, index) + table->flags_at, 1);
    int64_t frame_bytes = frame_bytes_at(table, index, address);
    struct unwind_rule rule = arch_frame_abi(table->word_bytes == 4)->at_entry;

    /* mcall leaves its goroutine for good, and starts the scheduler's stack afresh. */
    if (flags & FLAG_OUTERMOST || !strcmp(go_table_function(table, index).name, "runtime.mcall"))
        return (struct unwind_rule){.kind = RULE_OUTERMOST};
    /* The table doesn't say where a frame has saved a link register. */
    if (flags & FLAG_SWITCHES_STACKS || frame_bytes < 0 || frame_bytes > RULE_MAX_CFA_OFFSET / 2 ||
        (frame_bytes && rule.uses_link_register))
        return (struct unwind_rule){.kind = RULE_MISSING};
    rule.cfa_offset += (int32_t)frame_bytes;
    return rule;
}

bool go_table_find_rule(const struct go_table *table, uint64_t address, struct unwind_rule *rule)
{
    size_t low = 0;
    size_t high = table->function_count;

    if (!high || address < start_of(table, 0) || address >= start_of(table, high))
        return false;
    while (high - low > 1) {
        size_t middle = low + (high - low) / 2;

        if (start_of(table, middle) <= address)
            low = middle;
        else
            high = middle;
    }
    *rule = rule_in(table, low, address);
    return true;
}
