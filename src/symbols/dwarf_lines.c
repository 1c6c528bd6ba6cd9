#include "symbols/dwarf_lines.h"

/* Builds with a relative compilation folder name it twice: "./io/./io/read.c". */
static const char *without_repeated_folder(const char *path)
{
    const char *again = strstr(path, "/./");

    return again && path[0] == '.' && !strncmp(path, again + 1, (size_t)(again - path) + 1)
               ? again + 1
               : path;
}

void dwarf_lines_load_files(struct dwarf_lines *lines, struct dwarf_object *object, Dwarf_Die unit,
                            unsigned version, struct string_pool *strings)
{
    char **paths;
    Dwarf_Signed count;

    if (version < 5)
        vec_push(&lines->files, "");
    if (dwarf_srcfiles(unit, &paths, &count, DWARF_ANY_ERROR) != DW_DLV_OK)
        return;
    for (Dwarf_Signed i = 0; i < count; i++) {
        char *path = dwarf_access_source_path(object, unit, paths[i]);
        uint32_t id = string_pool_intern(strings, without_repeated_folder(path));

        vec_push(&lines->files, string_pool_text(strings, id));
        free(path);
        dwarf_dealloc(object->debug, paths[i], DW_DLA_STRING);
    }
    dwarf_dealloc(object->debug, paths, DW_DLA_LIST);
}

static int compare_rows(const void *left_item, const void *right_item)
{
    const struct line_row *left = left_item;
    const struct line_row *right = right_item;

    return left->address != right->address ? COMPARE(left->address, right->address)
                                           : COMPARE(left->order, right->order);
}

bool dwarf_lines_load(struct dwarf_lines *lines, struct dwarf_object *object, Dwarf_Die unit,
                      struct string_pool *strings)
{
    Dwarf_Bool has_table = false;

    dwarf_hasattr(unit, DW_AT_stmt_list, &has_table, DWARF_ANY_ERROR);
    if (!has_table)
        return true;

    struct byte_cursor table =
        byte_cursor_after(dwarf_sections_read(&object->sections, ".debug_line"),
                          dwarf_access_number(unit, DW_AT_stmt_list), 1);
    unsigned version = dwarf_line_program_run(table, &lines->rows);

    if (!version) {
        vec_free(&lines->rows);
        return false;
    }
    vec_sort(&lines->rows, compare_rows);
    dwarf_lines_load_files(lines, object, unit, version, strings);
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
