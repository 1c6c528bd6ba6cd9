#include "symbols/dwarf/unit.h"

#include "base/map.h"
#include "symbols/dwarf/function.h"

enum {
    MAX_NESTING = 256,
};

/* A function, or a call that was inlined into its parent. Ids are indexes, and 0 is none. */
struct scope {
    Dwarf_Off die_offset;
    struct dwarf_function function; /* looked up when first needed */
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
    struct dwarf_namer namer;
    struct map variables;  /* from an address to the offset of its entry */
    Dwarf_Off last_offset; /* of the entries that were read */
    bool is_damaged;
    bool lacks_split_unit;
    struct dwarf_lines lines;
    VEC(struct scope) scopes;
    VEC(struct scope_range) ranges;
    pc_range_vec scratch;
};

static void add_variable(struct dwarf_unit *unit, Dwarf_Die die)
{
    uint64_t address = dwarf_access_fixed_address(&unit->tables, die);

    if (address)
        map_put(&unit->variables, address, dwarf_access_offset(die));
}

/* Returns the scope for the entry's children. */
static uint32_t add_scope(struct dwarf_unit *unit, Dwarf_Die die, uint32_t parent)
{
    Dwarf_Half tag = 0;
    struct scope scope = {0};
    uint32_t id = (uint32_t)unit->scopes.count;

    dwarf_tag(die, &tag, DWARF_ANY_ERROR);
    if (tag == DW_TAG_variable)
        add_variable(unit, die);
    if (tag != DW_TAG_subprogram && (tag != DW_TAG_inlined_subroutine || !parent))
        return parent;
    dwarf_access_ranges(&unit->tables, die, &unit->scratch);
    if (!unit->scratch.count)
        return tag == DW_TAG_subprogram ? 0 : parent;
    scope.die_offset = dwarf_access_offset(die);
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
        Dwarf_Off offset = dwarf_access_offset(die);
        Dwarf_Die sibling = NULL;

        /* A damaged link to a sibling may lead back to what was read, without end. */
        result = DW_DLV_ERROR;
        if (offset > unit->last_offset) {
            unit->last_offset = offset;
            add_children(unit, die, add_scope(unit, die, scope), nesting + 1);
            result = dwarf_siblingof_b(unit->object->debug, die, true, &sibling, DWARF_ANY_ERROR);
        }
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
    dwarf_namer_set_unit(&unit->namer, unit->object, split_die ? split_die : die);
    add_children(unit, split_die ? split_die : die, 0, 0);
    if (split_die)
        dwarf_dealloc_die(split_die);
}

struct dwarf_unit *dwarf_unit_load(struct dwarf_entry entry, struct dwarf_split *split,
                                   struct string_pool *strings, notice_list *notices)
{
    struct dwarf_unit *unit = memory_zeroed(1, sizeof *unit);
    Dwarf_Die die = dwarf_access_open(entry);

    *unit = (struct dwarf_unit){.object = entry.object,
                                .namer = {.strings = strings, .lines = &unit->lines},
                                .is_damaged = true};
    if (!die)
        return unit;
    unit->is_damaged = !dwarf_lines_load(&unit->lines, entry.object, die, strings, true);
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
    dwarf_namer_free(&unit->namer);
    map_free(&unit->variables);
    vec_free(&unit->scopes);
    vec_free(&unit->ranges);
    vec_free(&unit->scratch);
    free(unit);
}

bool dwarf_unit_is_damaged(const struct dwarf_unit *unit)
{
    return unit->is_damaged;
}

struct dwarf_entry dwarf_unit_find_variable(const struct dwarf_unit *unit, uint64_t address)
{
    Dwarf_Off offset = map_get(&unit->variables, address);

    return (struct dwarf_entry){offset ? unit->object : NULL, offset};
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

        if (!scope->function.name)
            scope->function = dwarf_function_describe(
                &unit->namer, (struct dwarf_entry){unit->object, scope->die_offset});
        place.function = *scope->function.name ? scope->function.name : NULL;
        place.is_global = scope->function.is_global;
        place.defined_in = scope->function.defined_in;
        if (!scope->parent)
            break;
        /* An inlined call that has no name counts as its caller's line. */
        if (place.function && count < SOURCE_CHAIN_MAX - 1)
            inner_first[count++] = place;
        else if (place.function)
            inner_first[count - 1] = (struct source_place){.function = "[more inlined calls]",
                                                           .file = place.file,
                                                           .line = place.line,
                                                           .is_global = true};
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
