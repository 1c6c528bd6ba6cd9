#include "symbols/dwarf/lines.h"

/* Also reads the table's header. */
static bool read_files(struct dwarf_lines *lines, struct dwarf_line_header *header,
                       struct dwarf_object *object, Dwarf_Die unit, struct string_pool *strings)
{
    struct byte_cursor table =
        byte_cursor_after(dwarf_sections_read(&object->sections, ".debug_line"),
                          dwarf_access_number(unit, DW_AT_stmt_list), 1);
    struct dwarf_name_sources sources = {
        .unit_folder = dwarf_access_string(object, unit, DW_AT_comp_dir),
        .line_strings = dwarf_sections_read(&object->sections, ".debug_line_str"),
        .strings = dwarf_sections_read(&object->sections, ".debug_str")};

    if (object->supplement)
        sources.supplement_strings =
            dwarf_sections_read(&object->supplement->sections, ".debug_str");
    return dwarf_line_header_read(header, table) &&
           dwarf_line_header_read_files(header, &sources, strings, &lines->files);
}

static int compare_rows(const void *left_item, const void *right_item)
{
    const struct line_row *left = left_item;
    const struct line_row *right = right_item;

    return left->address != right->address ? COMPARE(left->address, right->address)
                                           : COMPARE(left->order, right->order);
}

bool dwarf_lines_load(struct dwarf_lines *lines, struct dwarf_object *object, Dwarf_Die unit,
                      struct string_pool *strings, bool wants_rows)
{
    struct dwarf_line_header header;

    if (!dwarf_access_flag(unit, DW_AT_stmt_list))
        return true;
    if (!read_files(lines, &header, object, unit, strings) ||
        (wants_rows && !dwarf_line_program_run(&header, &lines->rows))) {
        dwarf_lines_free(lines);
        return false;
    }
    vec_sort(&lines->rows, compare_rows);
    return true;
}

void dwarf_lines_free(struct dwarf_lines *lines)
{
    vec_free(&lines->files);
    vec_free(&lines->rows);
}

const char *dwarf_lines_file(const struct dwarf_lines *lines, uint32_t number)
{
    return number < lines->files.count ? lines->files.items[number] : "";
}

bool dwarf_lines_find(const struct dwarf_lines *lines, uint64_t address, struct source_place *place)
{
    const struct line_row *row = vec_floor(&lines->rows, address);

    if (!row || !row->order)
        return false;
    *place = (struct source_place){.file = dwarf_lines_file(lines, row->file), .line = row->line};
    return true;
}
