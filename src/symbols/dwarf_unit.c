#include "symbols/dwarf_unit.h"

#include "symbols/dwarf_lines.h"
#include "symbols/symbol_name.h"

enum {
    MAX_NESTING = 256,
    MAX_NAME_HOPS = 8,
};

/* A function, or a call that was inlined into its parent. Ids are indexes, and 0 is none. */
struct scope {
    Dwarf_Off die_offset;
    const char *name; /* looked up when first needed */
    uint32_t parent;
    uint32_t call_file;
    uint32_t call_line;
};

struct scope_range {
    uint64_t start;
    uint64_t end;
    uint32_t scope;
    uint32_t enclosing; /* the index of the range around this one, plus one */
};

struct dwarf_unit {
    struct dwarf_object *object; /* the one with the scopes' entries */
    struct dwarf_tables tables;
    struct string_pool *strings;
    bool is_damaged;
    bool lacks_split_unit;
    struct dwarf_lines lines;
    VEC(struct scope) scopes;
    VEC(struct scope_range) ranges;
    address_range_vec scratch;
};

static const char *keep(struct dwarf_unit *unit, const char *text)
{
    return string_pool_text(unit->strings, string_pool_intern(unit->strings, text));
}

/* Returns the scope for the entry's children. */
static uint32_t add_scope(struct dwarf_unit *unit, Dwarf_Die die, uint32_t parent)
{
    Dwarf_Half tag = 0;
    struct scope scope = {0};
    uint32_t id = (uint32_t)unit->scopes.count;

    dwarf_tag(die, &tag, DWARF_ANY_ERROR);
    if (tag != DW_TAG_subprogram && (tag != DW_TAG_inlined_subroutine || !parent))
        return parent;
    dwarf_access_ranges(&unit->tables, die, &unit->scratch);
    if (!unit->scratch.count)
        return tag == DW_TAG_subprogram ? 0 : parent;
    dwarf_dieoffset(die, &scope.die_offset, DWARF_ANY_ERROR);
    if (tag == DW_TAG_inlined_subroutine) {
        scope.parent = parent;
        scope.call_file = (uint32_t)dwarf_access_number(die, DW_AT_call_file);
        scope.call_line = (uint32_t)dwarf_access_number(die, DW_AT_call_line);
    }
    vec_push(&unit->scopes, scope);
    for (size_t i = 0; i < unit->scratch.count; i++)
        vec_push(&unit->ranges, (struct scope_range){unit->scratch.items[i].start,
                                                     unit->scratch.items[i].end, id, 0});
    return id;
}

static void add_children(struct dwarf_unit *unit, Dwarf_Die parent, uint32_t scope,
                         unsigned nesting)
{
    Dwarf_Die die;
    int result =
        nesting < MAX_NESTING ? dwarf_child(parent, &die, DWARF_ANY_ERROR) : DW_DLV_NO_ENTRY;

    while (result == DW_DLV_OK) {
        Dwarf_Die sibling = NULL;

        add_children(unit, die, add_scope(unit, die, scope), nesting + 1);
        result = dwarf_siblingof_b(unit->object->debug, die, true, &sibling, DWARF_ANY_ERROR);
        dwarf_dealloc_die(die);
        die = sibling;
    }
    unit->is_damaged |= result == DW_DLV_ERROR;
}

/* Parents have lower ids, so of two ranges with one start the outer comes first. */
static int compare_ranges(const void *left_item, const void *right_item)
{
    const struct scope_range *left = left_item;
    const struct scope_range *right = right_item;

    return left->start != right->start ? COMPARE(left->start, right->start)
                                       : COMPARE(left->scope, right->scope);
}

/* From the range at `index` - 1 outwards to the first that reaches the address. */
static uint32_t range_reaching(const struct dwarf_unit *unit, size_t index, uint64_t address)
{
    while (index && unit->ranges.items[index - 1].end <= address)
        index = unit->ranges.items[index - 1].enclosing;
    return (uint32_t)index;
}

/* Without its split unit a skeleton is read as it is, since clang can leave inlined calls in it. */
static void add_scopes(struct dwarf_unit *unit, Dwarf_Die die, struct dwarf_split *split,
                       notice_list *notices)
{
    Dwarf_Die split_die = NULL;

    unit->tables = dwarf_access_tables(unit->object, die);
    if (dwarf_split_name(unit->object, die)) {
        struct dwarf_entry entry = dwarf_split_find(split, unit->object, die, notices);

        split_die = dwarf_access_open(entry);
        unit->lacks_split_unit = !split_die;
        if (split_die) {
            unit->object = entry.object;
            unit->tables = dwarf_access_split_tables(unit->tables, die, entry.object);
        }
    }
    vec_resize(&unit->scopes, 1);
    add_children(unit, split_die ? split_die : die, 0, 0);
    if (split_die)
        dwarf_dealloc_die(split_die);
}

struct dwarf_unit *dwarf_unit_load(struct dwarf_entry entry, struct dwarf_split *split,
                                   struct string_pool *strings, notice_list *notices)
{
    struct dwarf_unit *unit = memory_zeroed(1, sizeof *unit);
    Dwarf_Die die = dwarf_access_open(entry);

    *unit = (struct dwarf_unit){.object = entry.object, .strings = strings, .is_damaged = true};
    if (!die)
        return unit;
    unit->is_damaged = !dwarf_lines_load(&unit->lines, entry.object, die, strings);
    add_scopes(unit, die, split, notices);
    dwarf_dealloc_die(die);

    vec_sort(&unit->ranges, compare_ranges);
    for (size_t i = 0; i < unit->ranges.count; i++)
        unit->ranges.items[i].enclosing = range_reaching(unit, i, unit->ranges.items[i].start);
    return unit;
}

void dwarf_unit_free(struct dwarf_unit *unit)
{
    if (!unit)
        return;
    dwarf_lines_free(&unit->lines);
    vec_free(&unit->scopes);
    vec_free(&unit->ranges);
    vec_free(&unit->scratch);
    free(unit);
}

bool dwarf_unit_is_damaged(const struct dwarf_unit *unit)
{
    return unit->is_damaged;
}

/* A C++ or Rust function's linkage name says most, and may be several references away. C has one
 * only where the library renames a function internally, and there the plain name is better. */
static const char *find_name(struct dwarf_unit *unit, Dwarf_Off offset)
{
    const char *name = NULL;
    const char *linkage_name = NULL;
    struct dwarf_entry entry = {unit->object, offset};
    Dwarf_Die die;

    for (int hop = 0; hop < MAX_NAME_HOPS && !linkage_name && (die = dwarf_access_open(entry));
         hop++) {
        struct dwarf_object *object = entry.object;

        linkage_name = dwarf_access_string(object, die, DW_AT_linkage_name);
        if (!name)
            name = dwarf_access_string(object, die, DW_AT_name);
        entry = dwarf_access_reference(object, die, DW_AT_abstract_origin);
        if (!entry.object)
            entry = dwarf_access_reference(object, die, DW_AT_specification);
        dwarf_dealloc_die(die);
    }
    if (!linkage_name ||
        (name && strncmp(linkage_name, "_Z", 2) != 0 && strncmp(linkage_name, "_R", 2) != 0))
        return keep(unit, name ? name : "");

    char *readable = symbol_name_readable(linkage_name);

    name = keep(unit, readable);
    free(readable);
    return name;
}

bool dwarf_unit_find(struct dwarf_unit *unit, uint64_t address, struct source_chain *chain)
{
    struct source_place place;

    if (!dwarf_lines_find(&unit->lines, address, &place))
        return false;

    size_t floor = vec_count_up_to(unit->ranges.items, unit->ranges.count,
                                   sizeof(struct scope_range), address);
    uint32_t range = range_reaching(unit, floor, address);
    struct source_place inner_first[SOURCE_CHAIN_MAX];
    size_t count = 0;

    for (uint32_t id = range ? unit->ranges.items[range - 1].scope : 0; id;) {
        struct scope *scope = &unit->scopes.items[id];

        if (!scope->name)
            scope->name = find_name(unit, scope->die_offset);
        place.function = *scope->name ? scope->name : NULL;
        if (!scope->parent)
            break;
        /* An inlined call that has no name, or no room, counts as its caller's line. */
        if (place.function && count < SOURCE_CHAIN_MAX - 1)
            inner_first[count++] = place;
        place = (struct source_place){.file = dwarf_lines_file(&unit->lines, scope->call_file),
                                      .line = scope->call_line};
        id = scope->parent;
    }
    inner_first[count++] = place;
    chain->quality = unit->is_damaged || unit->lacks_split_unit ? SOURCE_NAME : SOURCE_LINES;
    chain->count = count;
    for (size_t i = 0; i < count; i++)
        chain->places[i] = inner_first[count - 1 - i];
    return true;
}
