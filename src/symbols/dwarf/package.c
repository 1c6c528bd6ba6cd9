#include "symbols/dwarf/package.h"

#include <dwarf.h>

/* The sections, by their columns' numbers. */
static const char *const section_names[] = {
    [DW_SECT_INFO] = ".debug_info.dwo",
    [DW_SECT_ABBREV] = ".debug_abbrev.dwo",
    [DW_SECT_STR_OFFSETS] = ".debug_str_offsets.dwo",
    [DW_SECT_RNGLISTS] = ".debug_rnglists.dwo",
};

struct unit_index {
    uint64_t version;
    uint64_t column_count;
    uint64_t unit_count;
    uint64_t slot_count;
    struct byte_cursor ids;   /* by slot */
    struct byte_cursor rows;  /* by slot; 0 for an empty one */
    struct byte_cursor cells; /* a row of column numbers, then the offsets, then the sizes */
};

static struct unit_index read_index(struct byte_cursor cursor)
{
    struct unit_index index;

    index.version = byte_cursor_fixed(&cursor, sizeof(uint32_t));
    index.column_count = byte_cursor_fixed(&cursor, sizeof(uint32_t));
    index.unit_count = byte_cursor_fixed(&cursor, sizeof(uint32_t));
    index.slot_count = byte_cursor_fixed(&cursor, sizeof(uint32_t));
    index.ids = cursor;
    index.rows = byte_cursor_after(index.ids, index.slot_count, sizeof(uint64_t));
    index.cells = byte_cursor_after(index.rows, index.slot_count, sizeof(uint32_t));
    if ((index.version != 2 && index.version != 5) ||
        byte_cursor_after(index.cells, 2 * index.unit_count + 1,
                          index.column_count * sizeof(uint32_t))
            .has_failed)
        index.slot_count = 0;
    return index;
}

static uint64_t item_at(struct byte_cursor items, uint64_t position, size_t item_bytes)
{
    struct byte_cursor item = byte_cursor_after(items, position, item_bytes);

    return byte_cursor_fixed(&item, item_bytes);
}

/* Rows count from 1, and 0 is none. The probing is the one that DWARF 5 prescribes. */
static uint64_t find_row(const struct unit_index *index, uint64_t id)
{
    uint64_t mask = index->slot_count - 1;
    uint64_t step = (id >> 32 & mask) | 1;

    for (uint64_t i = 0; i < index->slot_count; i++) {
        uint64_t slot = (id + i * step) & mask;
        uint64_t row = item_at(index->rows, slot, sizeof(uint32_t));

        if (!row || item_at(index->ids, slot, sizeof(uint64_t)) == id)
            return row <= index->unit_count ? row : 0;
    }
    return 0;
}

static uint64_t cell_at(const struct unit_index *index, uint64_t row, uint64_t column)
{
    return item_at(index->cells, row * index->column_count + column, sizeof(uint32_t));
}

/* GNU's version 2 of the index has macros where DWARF 5 has range lists. */
static const char *section_of(const struct unit_index *index, uint64_t column)
{
    uint64_t number = cell_at(index, 0, column);

    if (number >= ARRAY_COUNT(section_names) || (number == DW_SECT_RNGLISTS && index->version != 5))
        return NULL;
    return section_names[number];
}

bool dwarf_package_find(struct dwarf_sections *package, uint64_t id, struct dwarf_sections *unit)
{
    struct unit_index index = read_index(dwarf_sections_read(package, ".debug_cu_index"));
    uint64_t row = find_row(&index, id);

    if (!row)
        return false;
    dwarf_sections_start(unit, package->file, package->address_bytes);
    for (uint64_t column = 0; column < index.column_count; column++) {
        const char *name = section_of(&index, column);

        if (name)
            dwarf_sections_add_part(unit, package, name, cell_at(&index, row, column),
                                    cell_at(&index, index.unit_count + row, column));
    }
    /* All units share the strings, so those are read once, and each borrows them. */
    dwarf_sections_add_part(unit, package, ".debug_str.dwo", 0,
                            dwarf_sections_read(package, ".debug_str.dwo").left_bytes);
    return true;
}
