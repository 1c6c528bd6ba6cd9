#include "symbols/dwarf/decode/ranges.h"

#include <dwarf.h>

uint64_t dwarf_ranges_address(const struct dwarf_tables *tables, uint64_t index)
{
    struct byte_cursor entry = byte_cursor_after(tables->addresses, index, tables->address_bytes);

    return byte_cursor_fixed(&entry, tables->address_bytes);
}

void dwarf_ranges_add(pc_range_vec *ranges, uint64_t start, uint64_t end)
{
    if (start < end && !dwarf_ranges_is_discarded(start))
        vec_push(ranges, (struct pc_range){start, end});
}

/* A base of 0 is no sign of discarded code here: it means that whole addresses follow. */
static void add_list_4(pc_range_vec *ranges, const struct dwarf_tables *tables,
                       struct byte_cursor list)
{
    uint64_t sets_base = tables->address_bytes == sizeof(uint32_t) ? UINT32_MAX : UINT64_MAX;
    uint64_t base = tables->base_address;
    bool is_discarded = false;

    for (;;) {
        uint64_t start = byte_cursor_fixed(&list, tables->address_bytes);
        uint64_t end = byte_cursor_fixed(&list, tables->address_bytes);

        if (list.has_failed || (!start && !end))
            return;
        if (start == sets_base) {
            base = end;
            is_discarded = base && dwarf_ranges_is_discarded(base);
        } else if (!is_discarded) {
            dwarf_ranges_add(ranges, base + start, base + end);
        }
    }
}

static uint64_t read_address(struct byte_cursor *list, const struct dwarf_tables *tables,
                             bool is_indexed)
{
    return is_indexed ? dwarf_ranges_address(tables, byte_cursor_leb128(list))
                      : byte_cursor_fixed(list, tables->address_bytes);
}

/* Returns false at the end of the list. The range stays empty if the entry has none. */
static bool read_entry_5(struct byte_cursor *list, const struct dwarf_tables *tables,
                         uint64_t *base, struct pc_range *range)
{
    uint64_t kind = byte_cursor_fixed(list, 1);

    *range = (struct pc_range){0};
    switch (kind) {
    case DW_RLE_base_address:
    case DW_RLE_base_addressx:
        *base = read_address(list, tables, kind == DW_RLE_base_addressx);
        break;
    case DW_RLE_start_end:
    case DW_RLE_startx_endx:
        range->start = read_address(list, tables, kind == DW_RLE_startx_endx);
        range->end = read_address(list, tables, kind == DW_RLE_startx_endx);
        break;
    case DW_RLE_start_length:
    case DW_RLE_startx_length:
        range->start = read_address(list, tables, kind == DW_RLE_startx_length);
        range->end = range->start + byte_cursor_leb128(list);
        break;
    case DW_RLE_offset_pair:
        range->start = *base + byte_cursor_leb128(list);
        range->end = *base + byte_cursor_leb128(list);
        if (dwarf_ranges_is_discarded(*base))
            range->end = 0;
        break;
    default:
        return false;
    }
    return !list->has_failed;
}

void dwarf_ranges_add_list(pc_range_vec *ranges, const struct dwarf_tables *tables, uint64_t offset)
{
    struct byte_cursor list = byte_cursor_after(tables->lists, offset, 1);
    uint64_t base = tables->base_address;
    struct pc_range range;

    if (tables->version < 5)
        add_list_4(ranges, tables, list);
    else
        while (read_entry_5(&list, tables, &base, &range))
            dwarf_ranges_add(ranges, range.start, range.end);
}

void dwarf_ranges_add_indexed_list(pc_range_vec *ranges, const struct dwarf_tables *tables,
                                   uint64_t index)
{
    struct byte_cursor table = byte_cursor_after(tables->lists, tables->index_offset, 1);
    struct byte_cursor entry = byte_cursor_after(table, index, tables->offset_bytes);
    uint64_t offset = byte_cursor_fixed(&entry, tables->offset_bytes);

    if (!entry.has_failed)
        dwarf_ranges_add_list(ranges, tables, tables->index_offset + offset);
}
