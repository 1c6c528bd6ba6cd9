#include "unwind/frame_row.h"

#include <dwarf.h>

#include "symbols/dwarf/object.h"

enum {
    COLUMN_COUNT = 64, /* libdwarf refuses a table that names a register beyond these */
};

#ifdef LIBDWARF_HAS_ACCESS_ARGUMENT
#define ENTRY_OFFSET(entry) ((entry)->dw_offset_or_block_len)
#define ENTRY_EXPRESSION(entry) ((entry)->dw_block_ptr)
#define ENTRY_EXPRESSION_BYTES(entry) ((entry)->dw_offset_or_block_len)
#define dwarf_dealloc_fde_cie_list dwarf_fde_cie_list_dealloc
#else
#define ENTRY_OFFSET(entry) ((entry)->dw_offset)
#define ENTRY_EXPRESSION(entry) ((entry)->dw_block.bl_data)
#define ENTRY_EXPRESSION_BYTES(entry) ((entry)->dw_block.bl_len)
#endif

static struct frame_column read_expression(const Dwarf_Regtable_Entry3 *entry, bool is_cfa)
{
    bool is_value = is_cfa || entry->dw_value_type == DW_EXPR_VAL_EXPRESSION;
    struct frame_column column = {.kind = is_value ? COLUMN_EXPRESSION : COLUMN_AT_EXPRESSION,
                                  .expression_bytes = ENTRY_EXPRESSION_BYTES(entry)};

    if (!ENTRY_EXPRESSION(entry) || column.expression_bytes > sizeof column.expression)
        return (struct frame_column){.kind = COLUMN_UNSUPPORTED};
    memcpy(column.expression, ENTRY_EXPRESSION(entry), column.expression_bytes);
    return column;
}

static struct frame_column read_column(const Dwarf_Regtable_Entry3 *entry, bool is_cfa)
{
    struct frame_column column = {.kind = COLUMN_REGISTER,
                                  .number = entry->dw_regnum,
                                  .offset =
                                      entry->dw_offset_relevant ? (int32_t)ENTRY_OFFSET(entry) : 0};

    if (entry->dw_value_type == DW_EXPR_EXPRESSION ||
        entry->dw_value_type == DW_EXPR_VAL_EXPRESSION)
        return read_expression(entry, is_cfa);
    if (entry->dw_value_type != DW_EXPR_OFFSET)
        column.kind = COLUMN_UNSUPPORTED;
    else if (entry->dw_regnum == DW_FRAME_SAME_VAL)
        column.kind = COLUMN_SAME;
    else if (entry->dw_regnum == DW_FRAME_UNDEFINED_VAL)
        column.kind = COLUMN_UNDEFINED;
    else if (entry->dw_offset_relevant && !is_cfa)
        column.kind = COLUMN_AT_OFFSET;
    return column;
}

static bool read_row(Dwarf_Debug debug, uint64_t address, struct frame_row *row)
{
    Dwarf_Regtable_Entry3 entries[COLUMN_COUNT] = {0};
    Dwarf_Regtable3 table = {.rt3_reg_table_size = COLUMN_COUNT, .rt3_rules = entries};
    Dwarf_Cie *commons;
    Dwarf_Fde *functions;
    Dwarf_Signed common_count;
    Dwarf_Signed function_count;
    Dwarf_Addr row_address;

    dwarf_set_frame_rule_table_size(debug, COLUMN_COUNT);
    dwarf_set_frame_rule_initial_value(debug, DW_FRAME_SAME_VAL);
    if (dwarf_get_fde_list_eh(debug, &commons, &common_count, &functions, &function_count,
                              DWARF_ANY_ERROR) != DW_DLV_OK)
        return false;

    bool is_found = function_count == 1 &&
                    dwarf_get_fde_info_for_all_regs3(functions[0], address, &table, &row_address,
                                                     DWARF_ANY_ERROR) == DW_DLV_OK;

    if (is_found) {
        row->cfa = read_column(&table.rt3_cfa_rule, true);
        for (size_t i = 0; i < ARRAY_COUNT(row->registers); i++)
            row->registers[i] = read_column(&entries[i], false);
    }
    dwarf_dealloc_fde_cie_list(debug, commons, common_count, functions, function_count);
    return is_found;
}

/* libdwarf parses every entry of a section before it answers, which takes tenths of a second in a
 * huge program. It gets a section with only the one function. */
bool frame_row_find(const struct eh_frame *frame, const struct eh_function *function,
                    uint64_t address, struct frame_row *row)
{
    struct dwarf_section section = {.name = ".eh_frame"};
    struct dwarf_object object = {.sections.address_bytes = sizeof(uint32_t)};
    struct error error;

    section.bytes = eh_frame_excerpt(frame, function, &section.stored);
    object.sections.total_bytes = section.size_bytes = section.stored.size_bytes;
    vec_push(&object.sections.list, (struct dwarf_section){.name = ""});
    vec_push(&object.sections.list, section);

    bool is_found =
        dwarf_object_open_sections(&object, &error) && read_row(object.debug, address, row);

    dwarf_object_close(&object);
    return is_found;
}
