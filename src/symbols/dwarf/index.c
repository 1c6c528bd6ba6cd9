#include "symbols/dwarf/index.h"

#include "base/map.h"
#include "symbols/dwarf/member.h"
#include "symbols/dwarf/object.h"
#include "symbols/dwarf/unit.h"

enum {
    MAX_SEARCHED_BYTES = 32 << 20, /* of DWARF, for a variable that no decoded unit has */
};

struct unit_range {
    uint64_t start;
    uint64_t end;
    Dwarf_Off die_offset;
};

struct dwarf_index {
    const char *module_path;
    struct dwarf_object object;
    struct dwarf_object supplement;
    struct dwarf_split split;
    bool lacks_supplement;
    bool has_reported_damage;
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

    if (dwarf_get_aranges(index->object.debug, &aranges, &count, DWARF_ANY_ERROR) != DW_DLV_OK)
        return;
    for (Dwarf_Signed i = 0; i < count; i++) {
        Dwarf_Unsigned segment;
        Dwarf_Unsigned segment_bytes;
        Dwarf_Addr start;
        Dwarf_Unsigned size_bytes;
        Dwarf_Off die_offset;

        if (dwarf_get_arange_info_b(aranges[i], &segment, &segment_bytes, &start, &size_bytes,
                                    &die_offset, DWARF_ANY_ERROR) == DW_DLV_OK &&
            size_bytes && !dwarf_ranges_is_discarded(start)) {
            vec_push(&index->ranges, (struct unit_range){start, start + size_bytes, die_offset});
            map_put(&index->listed, die_offset, true);
        }
        dwarf_dealloc(index->object.debug, aranges[i], DW_DLA_ARANGE);
    }
    dwarf_dealloc(index->object.debug, aranges, DW_DLA_LIST);
    vec_sort(&index->ranges, vec_compare_leading_key);
}

/* clang writes no .debug_aranges, so a program can have it for only some of its units. */
static void scan_unlisted_units(struct dwarf_index *index)
{
    pc_range_vec ranges = {0};

    index->has_scanned = true;
    for (Dwarf_Die die; (die = dwarf_access_next_unit(&index->object));) {
        Dwarf_Off die_offset = dwarf_access_offset(die);

        ranges.count = 0;
        if (!map_get(&index->listed, die_offset)) {
            struct dwarf_tables tables = dwarf_access_tables(&index->object, die);

            dwarf_access_ranges(&tables, die, &ranges);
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

static bool find_units(struct dwarf_index *index, struct error *error)
{
    read_aranges(index);
    if (!index->ranges.count)
        scan_unlisted_units(index);
    return index->ranges.count ||
           error_set(error, "its debug information is damaged, or covers no code");
}

/* A supplement can hold strings alone, which libdwarf doesn't take for DWARF. */
static bool open_supplement(struct dwarf_index *index, const struct elf_file *file,
                            struct error *error)
{
    if (file->fd < 0)
        return error_set(error, "no matching file was found");
    dwarf_sections_list(&index->supplement.sections, file, DWARF_FILE_MAIN);
    if (file->has_dwarf && !dwarf_object_open(&index->supplement, error))
        return false;
    index->object.supplement = &index->supplement;
    return true;
}

struct dwarf_index *dwarf_index_open(const struct module_files *files, notice_list *notices)
{
    struct dwarf_index *index = memory_zeroed(1, sizeof *index);
    const char *supplement_path = files->dwarf->supplement_path;
    struct error cause;

    index->module_path = files->origin.module.text;
    index->split.origin = &files->origin;
    dwarf_sections_list(&index->object.sections, files->dwarf, DWARF_FILE_MAIN);
    if (!dwarf_object_open(&index->object, &cause) || !find_units(index, &cause)) {
        notice_list_add(notices, "%s has no lines: %s", index->module_path, cause.message);
        dwarf_index_close(index);
        return NULL;
    }
    index->lacks_supplement =
        supplement_path && !open_supplement(index, &files->supplement.elf, &cause);
    if (index->lacks_supplement)
        notice_list_add(notices, "%s lacks the inlined calls that are named in its dwz file %s: %s",
                        index->module_path, supplement_path, cause.message);
    return index;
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
    dwarf_split_free(&index->split);
    dwarf_object_close(&index->object);
    dwarf_object_close(&index->supplement);
    free(index);
}

static const struct unit_range *find_range(const struct dwarf_index *index, uint64_t address)
{
    const struct unit_range *range = vec_floor(&index->ranges, address);

    return range && address < range->end ? range : NULL;
}

static struct dwarf_unit *unit_at(struct dwarf_index *index, Dwarf_Off offset, notice_list *notices)
{
    struct dwarf_unit *unit = map_get_pointer(&index->units, offset);

    if (unit)
        return unit;
    unit = dwarf_unit_load((struct dwarf_entry){&index->object, offset}, &index->split,
                           &index->strings, notices);
    map_put(&index->units, offset, (uintptr_t)unit);
    if (dwarf_unit_is_damaged(unit) && !index->has_reported_damage) {
        index->has_reported_damage = true;
        notice_list_add(notices,
                        "%s lacks some lines or inlined calls: its debug information is damaged",
                        index->module_path);
    }
    return unit;
}

bool dwarf_index_find(struct dwarf_index *index, uint64_t address, struct source_chain *chain,
                      notice_list *notices)
{
    if (!index->has_scanned && !find_range(index, address))
        scan_unlisted_units(index);

    const struct unit_range *range = find_range(index, address);

    if (!range || !dwarf_unit_find(unit_at(index, range->die_offset, notices), address, chain))
        return false;
    if (index->lacks_supplement)
        chain->quality = SOURCE_NAME;
    return true;
}

static struct dwarf_entry find_decoded_variable(const struct dwarf_index *index, uint64_t address)
{
    struct dwarf_entry variable = {0};

    for (size_t i = 0; i < index->units.capacity && !variable.object; i++)
        if (index->units.slots[i].value)
            variable = dwarf_unit_find_variable(
                (const struct dwarf_unit *)(uintptr_t)index->units.slots[i].value, address);
    return variable;
}

/* Nothing indexes variables by address. One is mostly in the unit of the code that uses it. */
static struct dwarf_entry find_variable(struct dwarf_index *index, uint64_t address,
                                        notice_list *notices)
{
    struct dwarf_entry variable = find_decoded_variable(index, address);

    if (variable.object || index->object.sections.total_bytes > MAX_SEARCHED_BYTES)
        return variable;
    /* libdwarf starts from the first unit again only once it has passed the last. */
    for (Dwarf_Die die; (die = dwarf_access_next_unit(&index->object)); dwarf_dealloc_die(die)) {
        Dwarf_Off offset = dwarf_access_offset(die);

        if (!variable.object && offset)
            variable = dwarf_unit_find_variable(unit_at(index, offset, notices), address);
    }
    return variable;
}

const char *dwarf_index_find_lock(struct dwarf_index *index, const char *name, uint64_t address,
                                  uint64_t offset, notice_list *notices)
{
    struct dwarf_entry variable = find_variable(index, address, notices);
    char *path = variable.object ? dwarf_member_path(variable, offset) : NULL;

    if (!path)
        return NULL;

    AUTO_FREE char *whole = memory_format("%s%s", name, path);
    uint32_t id = string_pool_intern(&index->strings, whole);

    free(path);
    return string_pool_text(&index->strings, id);
}
