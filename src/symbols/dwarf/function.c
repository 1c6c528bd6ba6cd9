#include "symbols/dwarf/function.h"

#include "base/text.h"
#include "symbols/names/symbol_name.h"

enum {
    MAX_HOPS = 8,
};

/* What an entry says, with those that it refers to. */
struct facts {
    const char *name;
    const char *linkage_name;
    struct dwarf_entry declared; /* the first with a file */
    bool is_external;
    bool is_complete; /* every reference could be followed */
};

/* Go's and Rust's names are unique, though the compiler may keep some copies to their units. */
void dwarf_namer_set_unit(struct dwarf_namer *namer, struct dwarf_object *object, Dwarf_Die unit)
{
    uint64_t language = dwarf_access_number(unit, DW_AT_language);

    namer->unit = (struct dwarf_entry){object, dwarf_access_offset(unit)};
    namer->has_static_functions = language != DW_LANG_Go && language != DW_LANG_Rust;
}

void dwarf_namer_free(struct dwarf_namer *namer)
{
    for (size_t i = 0; i < namer->others.count; i++)
        dwarf_lines_free(&namer->others.items[i].lines);
    vec_free(&namer->others);
}

static struct facts gather(struct dwarf_entry entry)
{
    struct facts facts = {0};
    Dwarf_Die die;

    for (int hop = 0; hop < MAX_HOPS && (die = dwarf_access_open(entry)); hop++) {
        Dwarf_Half link = dwarf_access_flag(die, DW_AT_abstract_origin) ? DW_AT_abstract_origin
                                                                        : DW_AT_specification;

        if (!facts.linkage_name)
            facts.linkage_name = dwarf_access_string(entry.object, die, DW_AT_linkage_name);
        if (!facts.name)
            facts.name = dwarf_access_string(entry.object, die, DW_AT_name);
        if (!facts.declared.object && dwarf_access_flag(die, DW_AT_decl_file))
            facts.declared = entry;
        facts.is_external |= dwarf_access_flag(die, DW_AT_external);
        facts.is_complete = !dwarf_access_flag(die, link);
        entry = dwarf_access_reference(entry.object, die, link);
        dwarf_dealloc_die(die);
    }
    return facts;
}

static const char *keep(const struct dwarf_namer *namer, const char *text)
{
    return string_pool_text(namer->strings, string_pool_intern(namer->strings, text));
}

/* A C++ or Rust function's linkage name says most. C has one only where the library renames a
 * function internally, and there the plain name is better. */
static const char *choose_name(const struct dwarf_namer *namer, const struct facts *facts)
{
    if (!facts->linkage_name || (facts->name && !symbol_name_is_mangled(facts->linkage_name)))
        return keep(namer, facts->name ? facts->name : "");

    AUTO_FREE char *readable = symbol_name_readable(facts->linkage_name);
    return keep(namer, readable);
}

static bool is_same(struct dwarf_entry left, struct dwarf_entry right)
{
    return left.object == right.object && left.offset == right.offset;
}

/* Link-time optimisation and dwz leave entries in other units, which number their own files. */
static const struct dwarf_lines *files_of(struct dwarf_namer *namer, struct dwarf_entry unit)
{
    struct foreign_files other = {.unit = unit};

    if (is_same(unit, namer->unit))
        return namer->lines;
    for (size_t i = 0; i < namer->others.count; i++)
        if (is_same(unit, namer->others.items[i].unit))
            return &namer->others.items[i].lines;

    Dwarf_Die die = dwarf_access_open(unit);

    if (die) {
        dwarf_lines_load(&other.lines, unit.object, die, namer->strings, false);
        dwarf_dealloc_die(die);
    }
    vec_push(&namer->others, other);
    return &namer->others.items[namer->others.count - 1].lines;
}

static const char *find_file(struct dwarf_namer *namer, struct dwarf_entry declared)
{
    Dwarf_Die die = dwarf_access_open(declared);
    struct dwarf_entry unit = {.object = declared.object};
    const char *path = "";

    if (!die)
        return NULL;
    if (dwarf_CU_dieoffset_given_die(die, &unit.offset, DWARF_ANY_ERROR) == DW_DLV_OK)
        path = dwarf_lines_file(files_of(namer, unit),
                                (uint32_t)dwarf_access_number(die, DW_AT_decl_file));
    dwarf_dealloc_die(die);
    return *path ? text_base_name(path) : NULL;
}

struct dwarf_function dwarf_function_describe(struct dwarf_namer *namer, struct dwarf_entry entry)
{
    struct facts facts = gather(entry);
    struct dwarf_function function = {.name = choose_name(namer, &facts)};

    if (!namer->has_static_functions ||
        (facts.linkage_name && symbol_name_is_rust(facts.linkage_name)))
        return function;
    function.is_global = facts.is_external;
    if (!facts.is_external && facts.is_complete)
        function.defined_in = find_file(namer, facts.declared);
    return function;
}
