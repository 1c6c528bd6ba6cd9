#include "symbols/dwarf_unit.h"

#include "symbols/symbol_name.h"

enum {
    MAX_NESTING = 256,
    MAX_NAME_HOPS = 8,
};

struct line_row {
    uint64_t address;
    uint32_t order; /* 0 ends a sequence; otherwise the position in the table, plus one */
    uint32_t file;
    uint32_t line;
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
    Dwarf_Debug debug;
    struct string_pool *strings;
    uint64_t base;
    VEC(const char *) files; /* by the number that lines and calls use */
    VEC(struct line_row) rows;
    VEC(struct scope) scopes;
    VEC(struct scope_range) ranges;
    address_range_vec scratch;
};

static const char *keep(struct dwarf_unit *unit, const char *text)
{
    return string_pool_text(unit->strings, string_pool_intern(unit->strings, text));
}

/* Builds with a relative compilation folder name it twice: "./io/./io/read.c". */
static const char *without_repeated_folder(const char *path)
{
    const char *again = strstr(path, "/./");

    return again && path[0] == '.' && !strncmp(path, again + 1, (size_t)(again - path) + 1)
               ? again + 1
               : path;
}

static void load_files(struct dwarf_unit *unit, Dwarf_Die die, uint64_t version)
{
    char **paths;
    Dwarf_Signed count;

    if (version < 5)
        vec_push(&unit->files, "");
    if (dwarf_srcfiles(die, &paths, &count, NULL) != DW_DLV_OK)
        return;
    for (Dwarf_Signed i = 0; i < count; i++) {
        vec_push(&unit->files, keep(unit, without_repeated_folder(paths[i])));
        dwarf_dealloc(unit->debug, paths[i], DW_DLA_STRING);
    }
    dwarf_dealloc(unit->debug, paths, DW_DLA_LIST);
}

static int compare_rows(const void *left_item, const void *right_item)
{
    const struct line_row *left = left_item;
    const struct line_row *right = right_item;

    return left->address != right->address ? COMPARE(left->address, right->address)
                                           : COMPARE(left->order, right->order);
}

static void add_rows(struct dwarf_unit *unit, Dwarf_Line *lines, Dwarf_Signed count)
{
    bool starts_sequence = true;
    bool is_discarded = false;

    for (Dwarf_Signed i = 0; i < count; i++) {
        Dwarf_Addr address = 0;
        Dwarf_Unsigned file = 0;
        Dwarf_Unsigned line = 0;
        Dwarf_Bool ends = false;

        dwarf_lineaddr(lines[i], &address, NULL);
        dwarf_line_srcfileno(lines[i], &file, NULL);
        dwarf_lineno(lines[i], &line, NULL);
        dwarf_lineendsequence(lines[i], &ends, NULL);
        if (starts_sequence)
            is_discarded = dwarf_access_is_discarded(address);
        /* Of a sequence's rows for one address, the last one describes the instruction. */
        if (!is_discarded && !starts_sequence && vec_last(&unit->rows).address == address)
            unit->rows.count--;
        if (!is_discarded)
            vec_push(&unit->rows, (struct line_row){address, ends ? 0 : (uint32_t)i + 1,
                                                    (uint32_t)file, (uint32_t)line});
        starts_sequence = ends;
    }
    vec_sort(&unit->rows, compare_rows);
}

static void load_lines(struct dwarf_unit *unit, Dwarf_Die die)
{
    Dwarf_Unsigned version;
    Dwarf_Small table_count;
    Dwarf_Line_Context context;
    Dwarf_Line *lines;
    Dwarf_Signed count;

    if (dwarf_srclines_b(die, &version, &table_count, &context, NULL) != DW_DLV_OK)
        return;
    if (dwarf_srclines_from_linecontext(context, &lines, &count, NULL) == DW_DLV_OK)
        add_rows(unit, lines, count);
    dwarf_srclines_dealloc_b(context);
    load_files(unit, die, version);
}

/* Returns the scope for the entry's children. */
static uint32_t add_scope(struct dwarf_unit *unit, Dwarf_Die die, uint32_t parent)
{
    Dwarf_Half tag = 0;
    struct scope scope = {0};
    uint32_t id = (uint32_t)unit->scopes.count;

    dwarf_tag(die, &tag, NULL);
    if (tag != DW_TAG_subprogram && (tag != DW_TAG_inlined_subroutine || !parent))
        return parent;
    dwarf_access_ranges(unit->debug, die, unit->base, &unit->scratch);
    if (!unit->scratch.count)
        return tag == DW_TAG_subprogram ? 0 : parent;
    dwarf_dieoffset(die, &scope.die_offset, NULL);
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
    int result = nesting < MAX_NESTING ? dwarf_child(parent, &die, NULL) : DW_DLV_NO_ENTRY;

    while (result == DW_DLV_OK) {
        Dwarf_Die sibling = NULL;

        add_children(unit, die, add_scope(unit, die, scope), nesting + 1);
        result = dwarf_siblingof_b(unit->debug, die, true, &sibling, NULL);
        dwarf_dealloc_die(die);
        die = sibling;
    }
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

struct dwarf_unit *dwarf_unit_load(Dwarf_Debug debug, Dwarf_Off die_offset,
                                   struct string_pool *strings)
{
    struct dwarf_unit *unit = memory_zeroed(1, sizeof *unit);
    Dwarf_Addr base = 0;
    Dwarf_Die die;

    *unit = (struct dwarf_unit){.debug = debug, .strings = strings};
    if (dwarf_offdie_b(debug, die_offset, true, &die, NULL) != DW_DLV_OK)
        return unit;
    dwarf_lowpc(die, &base, NULL);
    unit->base = base;
    load_lines(unit, die);
    vec_resize(&unit->scopes, 1);
    add_children(unit, die, 0, 0);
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
    vec_free(&unit->files);
    vec_free(&unit->rows);
    vec_free(&unit->scopes);
    vec_free(&unit->ranges);
    vec_free(&unit->scratch);
    free(unit);
}

/* A C++ or Rust function's linkage name says most, and may be several references away. C has one
 * only where the library renames a function internally, and there the plain name is better. */
static const char *find_name(struct dwarf_unit *unit, Dwarf_Off offset)
{
    const char *name = NULL;
    const char *linkage_name = NULL;
    Dwarf_Die die;

    for (int hop = 0; offset && hop < MAX_NAME_HOPS && !linkage_name; hop++) {
        if (dwarf_offdie_b(unit->debug, offset, true, &die, NULL) != DW_DLV_OK)
            break;
        linkage_name = dwarf_access_string(die, DW_AT_linkage_name);
        if (!name)
            name = dwarf_access_string(die, DW_AT_name);
        offset = dwarf_access_reference(die, DW_AT_abstract_origin);
        if (!offset)
            offset = dwarf_access_reference(die, DW_AT_specification);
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

static const char *file_name(const struct dwarf_unit *unit, uint32_t number)
{
    return number < unit->files.count ? unit->files.items[number] : "";
}

bool dwarf_unit_find(struct dwarf_unit *unit, uint64_t address, struct source_chain *chain)
{
    const struct line_row *row = vec_floor(&unit->rows, address);

    if (!row || !row->order)
        return false;

    size_t floor = vec_count_up_to(unit->ranges.items, unit->ranges.count,
                                   sizeof(struct scope_range), address);
    uint32_t range = range_reaching(unit, floor, address);
    struct source_place place = {.file = file_name(unit, row->file), .line = row->line};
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
        place = (struct source_place){.file = file_name(unit, scope->call_file),
                                      .line = scope->call_line};
        id = scope->parent;
    }
    inner_first[count++] = place;
    chain->count = count;
    for (size_t i = 0; i < count; i++)
        chain->places[i] = inner_first[count - 1 - i];
    return true;
}
