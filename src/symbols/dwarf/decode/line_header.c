#include "symbols/dwarf/decode/line_header.h"

#include <dwarf.h>
#include <limits.h>

#include "base/text.h"

enum {
    CHECKSUM_BYTES = 16,
};

/* A folder, a file, or one field of either. */
struct entry {
    const char *name;
    uint64_t number; /* of a file's folder */
};

typedef VEC(struct entry) entry_vec;

struct name_reader {
    struct byte_cursor names;
    uint8_t offset_bytes;
    const struct dwarf_name_sources *sources;
};

bool dwarf_line_header_read(struct dwarf_line_header *header, struct byte_cursor table)
{
    uint64_t length = byte_cursor_fixed(&table, sizeof(uint32_t));

    header->offset_bytes = length == UINT32_MAX ? sizeof(uint64_t) : sizeof(uint32_t);
    if (length == UINT32_MAX)
        length = byte_cursor_fixed(&table, sizeof(uint64_t));
    table = byte_cursor_take(&table, length);
    header->version = (uint16_t)byte_cursor_fixed(&table, sizeof(uint16_t));
    if (header->version >= 5)
        table = byte_cursor_after(table, 2, 1); /* the sizes of an address and a segment */

    uint64_t header_bytes = byte_cursor_fixed(&table, header->offset_bytes);

    header->program = byte_cursor_after(table, header_bytes, 1);
    if (header->program.has_failed)
        return false;
    table.left_bytes = header_bytes;
    header->instruction_bytes = (uint8_t)byte_cursor_fixed(&table, 1);
    /* Operations per instruction, from version 4, and whether rows start as statements. */
    table = byte_cursor_after(table, header->version >= 4 ? 2 : 1, 1);
    header->line_base = (int)sign_extend(byte_cursor_fixed(&table, 1), 1);
    header->line_range = (uint8_t)byte_cursor_fixed(&table, 1);
    header->first_special_opcode = (uint8_t)byte_cursor_fixed(&table, 1);
    header->operand_counts = table;
    header->names = byte_cursor_after(table, header->first_special_opcode - 1U, 1);
    return !header->names.has_failed && header->line_range && header->version >= 2 &&
           header->version <= 5;
}

static const char *read_indirect_name(struct name_reader *reader, struct byte_cursor strings)
{
    struct byte_cursor text =
        byte_cursor_after(strings, byte_cursor_fixed(&reader->names, reader->offset_bytes), 1);

    text.left_bytes = MIN(text.left_bytes, PATH_MAX);
    return byte_cursor_text(&text);
}

static struct entry read_field(struct name_reader *reader, uint64_t form)
{
    struct byte_cursor *names = &reader->names;

    switch (form) {
    case DW_FORM_string:
        return (struct entry){.name = byte_cursor_text(names)};
    case DW_FORM_line_strp:
        return (struct entry){.name = read_indirect_name(reader, reader->sources->line_strings)};
    case DW_FORM_strp:
        return (struct entry){.name = read_indirect_name(reader, reader->sources->strings)};
    case DW_FORM_strp_sup:
    case DW_FORM_GNU_strp_alt:
        return (struct entry){.name =
                                  read_indirect_name(reader, reader->sources->supplement_strings)};
    case DW_FORM_udata:
        return (struct entry){.number = byte_cursor_leb128(names)};
    case DW_FORM_data1:
        return (struct entry){.number = byte_cursor_fixed(names, sizeof(uint8_t))};
    case DW_FORM_data2:
        return (struct entry){.number = byte_cursor_fixed(names, sizeof(uint16_t))};
    case DW_FORM_data4:
        return (struct entry){.number = byte_cursor_fixed(names, sizeof(uint32_t))};
    case DW_FORM_data8:
        return (struct entry){.number = byte_cursor_fixed(names, sizeof(uint64_t))};
    case DW_FORM_data16:
    case DW_FORM_block:
        byte_cursor_take(names, form == DW_FORM_block ? byte_cursor_leb128(names) : CHECKSUM_BYTES);
        break;
    default:
        *names = BYTE_CURSOR_FAILED;
    }
    return (struct entry){0};
}

/* `layout` has the meaning and the form of each field. */
static struct entry read_entry(struct name_reader *reader, struct byte_cursor layout)
{
    struct entry entry = {0};

    while (layout.left_bytes) {
        uint64_t meaning = byte_cursor_leb128(&layout);
        struct entry field = read_field(reader, byte_cursor_leb128(&layout));

        if (meaning == DW_LNCT_path)
            entry.name = field.name;
        else if (meaning == DW_LNCT_directory_index)
            entry.number = field.number;
    }
    return entry;
}

static bool add_entry(entry_vec *entries, struct entry entry)
{
    vec_push(entries, entry);
    return entry.name && strnlen(entry.name, PATH_MAX) < PATH_MAX &&
           entries->count <= DWARF_MAX_FILES;
}

/* From DWARF 5, a list starts with the layout and the count of its entries. */
static bool read_counted_list(struct name_reader *reader, entry_vec *entries)
{
    uint64_t field_count = byte_cursor_fixed(&reader->names, 1);
    struct byte_cursor layout = reader->names;

    for (uint64_t i = 0; i < 2 * field_count; i++)
        byte_cursor_leb128(&reader->names);
    layout.left_bytes -= reader->names.left_bytes;
    for (uint64_t left = byte_cursor_leb128(&reader->names); left; left--)
        if (!add_entry(entries, read_entry(reader, layout)))
            return false;
    return !reader->names.has_failed;
}

/* Before it, the layouts are fixed, numbers start from 1, and an empty name ends a list. */
static bool read_ended_list(struct name_reader *reader, struct byte_cursor layout,
                            entry_vec *entries)
{
    vec_push(entries, (struct entry){.name = ""});
    while (reader->names.left_bytes && *reader->names.next)
        if (!add_entry(entries, read_entry(reader, layout)))
            return false;
    reader->names = byte_cursor_after(reader->names, 1, 1);
    return !reader->names.has_failed;
}

static bool read_lists(struct name_reader *reader, uint16_t version, entry_vec *folders,
                       entry_vec *files)
{
    static const uint8_t folder_layout[] = {DW_LNCT_path, DW_FORM_string};
    static const uint8_t file_layout[] = {DW_LNCT_path,  DW_FORM_string,    DW_LNCT_directory_index,
                                          DW_FORM_udata, DW_LNCT_timestamp, DW_FORM_udata,
                                          DW_LNCT_size,  DW_FORM_udata};

    if (version >= 5)
        return read_counted_list(reader, folders) && read_counted_list(reader, files);
    return read_ended_list(reader, (struct byte_cursor){folder_layout, sizeof folder_layout, false},
                           folders) &&
           read_ended_list(reader, (struct byte_cursor){file_layout, sizeof file_layout, false},
                           files);
}

/* Builds with a relative compilation folder name it twice: "./io/./io/read.c". */
static const char *without_repeated_folder(const char *path)
{
    const char *again = strstr(path, "/./");

    return again && path[0] == '.' && !strncmp(path, again + 1, (size_t)(again - path) + 1)
               ? again + 1
               : path;
}

static const char *keep_path(struct string_pool *pool, const char *unit_folder, const char *folder,
                             const char *name)
{
    if (!*name)
        return "";

    /* DWARF 5 lists the unit's own folder among the others. */
    AUTO_FREE char *in_folder = text_join_path(folder, name);
    AUTO_FREE char *path = text_join_path(
        unit_folder && strcmp(unit_folder, folder) != 0 ? unit_folder : "", in_folder);
    uint32_t id = string_pool_intern(pool, without_repeated_folder(path));

    return string_pool_text(pool, id);
}

bool dwarf_line_header_read_files(const struct dwarf_line_header *header,
                                  const struct dwarf_name_sources *sources,
                                  struct string_pool *pool, dwarf_path_vec *paths)
{
    struct name_reader reader = {header->names, header->offset_bytes, sources};
    AUTO_FREE entry_vec folders = {0};
    AUTO_FREE entry_vec files = {0};
    bool is_whole = read_lists(&reader, header->version, &folders, &files) &&
                    (!sources->unit_folder || strnlen(sources->unit_folder, PATH_MAX) < PATH_MAX);

    for (size_t i = 0; is_whole && i < files.count; i++) {
        struct entry file = files.items[i];

        is_whole = file.number < folders.count;
        if (is_whole)
            vec_push(paths, keep_path(pool, sources->unit_folder, folders.items[file.number].name,
                                      file.name));
    }
    return is_whole;
}
