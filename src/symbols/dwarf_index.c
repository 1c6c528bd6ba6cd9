#include "symbols/dwarf_index.h"

#include "base/map.h"
#include "symbols/dwarf_object.h"
#include "symbols/dwarf_unit.h"

struct unit_range {
    uint64_t start;
    uint64_t end;
    Dwarf_Off die_offset;
};

struct dwarf_index {
    struct dwarf_object object;
    struct string_pool strings;
    VEC(struct unit_range) ranges;
    struct map listed; /* the units that .debug_aranges covers */
    bool has_scanned;
    struct map units; /* from the offset of a unit's entry to the decoded unit */
};

static void read_aranges(struct dwarf_index *index)
{
    Dwarf_Arange *aranges;
    Dwarf_Signed count;

    if (dwarf_get_aranges(index->object.debug, &aranges, &count, NULL) != DW_DLV_OK)
        return;
    for (Dwarf_Signed i = 0; i < count; i++) {
        Dwarf_Unsigned segment;
        Dwarf_Unsigned segment_bytes;
        Dwarf_Addr start;
        Dwarf_Unsigned size_bytes;
        Dwarf_Off die_offset;

        if (dwarf_get_arange_info_b(aranges[i], &segment, &segment_bytes, &start, &size_bytes,
                                    &die_offset, NULL) == DW_DLV_OK &&
            size_bytes && !dwarf_access_is_discarded(start)) {
            vec_push(&index->ranges, (struct unit_range){start, start + size_bytes, die_offset});
            map_put(&index->listed, die_offset, true);
        }
        dwarf_dealloc(index->object.debug, aranges[i], DW_DLA_ARANGE);
    }
    dwarf_dealloc(index->object.debug, aranges, DW_DLA_LIST);
    vec_sort(&index->ranges, vec_compare_leading_key);
}

static bool next_unit(Dwarf_Debug debug, Dwarf_Die *die)
{
    Dwarf_Unsigned length;
    Dwarf_Unsigned type_offset;
    Dwarf_Unsigned next_offset;
    Dwarf_Off abbreviations;
    Dwarf_Half fields[5];
    Dwarf_Sig8 signature;

    return dwarf_next_cu_header_d(debug, true, &length, &fields[0], &abbreviations, &fields[1],
                                  &fields[2], &fields[3], &signature, &type_offset, &next_offset,
                                  &fields[4], NULL) == DW_DLV_OK &&
           dwarf_siblingof_b(debug, NULL, true, die, NULL) == DW_DLV_OK;
}

/* clang writes no .debug_aranges, so a program can have it for only some of its units. */
static void scan_unlisted_units(struct dwarf_index *index)
{
    address_range_vec ranges = {0};
    Dwarf_Die die;

    index->has_scanned = true;
    while (next_unit(index->object.debug, &die)) {
        Dwarf_Off die_offset = 0;
        Dwarf_Addr base = 0;

        dwarf_dieoffset(die, &die_offset, NULL);
        ranges.count = 0;
        if (!map_get(&index->listed, die_offset)) {
            dwarf_lowpc(die, &base, NULL);
            dwarf_access_ranges(index->object.debug, die, base, &ranges);
        }
        for (size_t i = 0; i < ranges.count; i++)
            vec_push(&index->ranges,
                     (struct unit_range){ranges.items[i].start, ranges.items[i].end, die_offset});
        dwarf_dealloc_die(die);
    }
    vec_free(&ranges);
    map_free(&index->listed);
    vec_sort(&index->ranges, vec_compare_leading_key);
}

struct dwarf_index *dwarf_index_open(const struct elf_file *file, struct error *error)
{
    struct dwarf_index *index = memory_zeroed(1, sizeof *index);

    if (dwarf_object_open(&index->object, file, error)) {
        read_aranges(index);
        if (!index->ranges.count)
            scan_unlisted_units(index);
        error_format(error, "its debug information is damaged, or covers no code");
    }
    if (index->ranges.count)
        return index;
    dwarf_index_close(index);
    return NULL;
}

void dwarf_index_close(struct dwarf_index *index)
{
    if (!index)
        return;
    for (size_t i = 0; i < index->units.capacity; i++)
        dwarf_unit_free((struct dwarf_unit *)(uintptr_t)index->units.slots[i].value);
    map_free(&index->units);
    map_free(&index->listed);
    vec_free(&index->ranges);
    string_pool_free(&index->strings);
    dwarf_object_close(&index->object);
    free(index);
}

static const struct unit_range *find_range(const struct dwarf_index *index, uint64_t address)
{
    const struct unit_range *range = vec_floor(&index->ranges, address);

    return range && address < range->end ? range : NULL;
}

bool dwarf_index_find(struct dwarf_index *index, uint64_t address, struct source_chain *chain)
{
    if (!index->has_scanned && !find_range(index, address))
        scan_unlisted_units(index);

    const struct unit_range *range = find_range(index, address);

    if (!range)
        return false;

    struct dwarf_unit *unit = map_get_pointer(&index->units, range->die_offset);

    if (!unit) {
        unit = dwarf_unit_load(index->object.debug, range->die_offset, &index->strings);
        map_put(&index->units, range->die_offset, (uintptr_t)unit);
    }
    return dwarf_unit_find(unit, address, chain);
}
