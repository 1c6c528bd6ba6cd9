#include "symbols/dwarf/access.h"

enum {
    LIST_HEADER_BYTES_32 = 12, /* of .debug_rnglists, in each of DWARF's two widths */
    LIST_HEADER_BYTES_64 = 20,
};

/* An attribute that isn't text. The form is 0 if it is absent or unreadable. */
struct value {
    Dwarf_Half form;
    uint64_t number;
};

Dwarf_Die dwarf_access_open(struct dwarf_entry entry)
{
    Dwarf_Die die;

    return entry.object && entry.object->debug &&
                   dwarf_offdie_b(entry.object->debug, entry.offset, true, &die, DWARF_ANY_ERROR) ==
                       DW_DLV_OK
               ? die
               : NULL;
}

Dwarf_Die dwarf_access_next_unit(struct dwarf_object *object)
{
    Dwarf_Unsigned length;
    Dwarf_Unsigned type_offset;
    Dwarf_Unsigned next_offset;
    Dwarf_Off abbreviations;
    Dwarf_Half fields[5];
    Dwarf_Sig8 signature;
    Dwarf_Die die;

    if (dwarf_next_cu_header_d(object->debug, true, &length, &fields[0], &abbreviations, &fields[1],
                               &fields[2], &fields[3], &signature, &type_offset, &next_offset,
                               &fields[4], DWARF_ANY_ERROR) != DW_DLV_OK)
        return NULL;
    return dwarf_siblingof_b(object->debug, NULL, true, &die, DWARF_ANY_ERROR) == DW_DLV_OK ? die
                                                                                            : NULL;
}

Dwarf_Off dwarf_access_offset(Dwarf_Die die)
{
    Dwarf_Off offset;

    return dwarf_dieoffset(die, &offset, DWARF_ANY_ERROR) == DW_DLV_OK ? offset : 0;
}

static bool is_address_index(Dwarf_Half form)
{
    return form == DW_FORM_addrx || form == DW_FORM_GNU_addr_index ||
           (form >= DW_FORM_addrx1 && form <= DW_FORM_addrx4);
}

static bool is_supplement_string(Dwarf_Half form)
{
    return form == DW_FORM_GNU_strp_alt || form == DW_FORM_strp_sup;
}

/* To an entry in the same .debug_info. */
static bool is_reference(Dwarf_Half form)
{
    return form >= DW_FORM_ref_addr && form <= DW_FORM_ref_udata;
}

static int read_number(Dwarf_Attribute attribute, Dwarf_Half form, Dwarf_Unsigned *number)
{
    if (form == DW_FORM_addr)
        return dwarf_formaddr(attribute, number, DWARF_ANY_ERROR);
    if (is_address_index(form))
        return dwarf_get_debug_addr_index(attribute, number, DWARF_ANY_ERROR);
    if (form == DW_FORM_implicit_const)
        return dwarf_formsdata(attribute, (Dwarf_Signed *)number, DWARF_ANY_ERROR);
    if (form == DW_FORM_sec_offset || is_supplement_string(form))
        return dwarf_global_formref(attribute, number, DWARF_ANY_ERROR);
    return dwarf_formudata(attribute, number, DWARF_ANY_ERROR);
}

static struct value read_value(Dwarf_Die die, Dwarf_Half name)
{
    Dwarf_Attribute attribute;
    Dwarf_Half form;
    Dwarf_Unsigned number = 0;

    if (dwarf_attr(die, name, &attribute, DWARF_ANY_ERROR) != DW_DLV_OK)
        return (struct value){0};

    bool is_read = dwarf_whatform(attribute, &form, DWARF_ANY_ERROR) == DW_DLV_OK &&
                   read_number(attribute, form, &number) == DW_DLV_OK;

    dwarf_dealloc_attribute(attribute);
    return is_read ? (struct value){form, number} : (struct value){0};
}

uint64_t dwarf_access_number(Dwarf_Die die, Dwarf_Half name)
{
    return read_value(die, name).number;
}

bool dwarf_access_flag(Dwarf_Die die, Dwarf_Half name)
{
    Dwarf_Bool is_there = false;

    dwarf_hasattr(die, name, &is_there, DWARF_ANY_ERROR);
    return is_there;
}

uint64_t dwarf_access_fixed_address(const struct dwarf_tables *tables, Dwarf_Die variable)
{
    Dwarf_Attribute attribute;
    Dwarf_Unsigned size_bytes = 0;
    Dwarf_Ptr bytes = NULL;

    if (dwarf_attr(variable, DW_AT_location, &attribute, DWARF_ANY_ERROR) != DW_DLV_OK)
        return 0;
    if (dwarf_formexprloc(attribute, &size_bytes, &bytes, DWARF_ANY_ERROR) != DW_DLV_OK)
        size_bytes = 0;
    dwarf_dealloc_attribute(attribute);

    struct byte_cursor expression = {.next = bytes, .left_bytes = size_bytes};
    uint64_t operation = byte_cursor_fixed(&expression, 1);
    uint64_t address = 0;

    if (operation == DW_OP_addr)
        address = byte_cursor_fixed(&expression, tables->address_bytes);
    else if (operation == DW_OP_addrx || operation == DW_OP_GNU_addr_index)
        address = dwarf_ranges_address(tables, byte_cursor_leb128(&expression));
    return expression.left_bytes ? 0 : address;
}

static const char *supplement_string(struct dwarf_object *supplement, struct value offset)
{
    if (!supplement || !offset.form)
        return NULL;

    struct byte_cursor text = byte_cursor_after(
        dwarf_sections_read(&supplement->sections, ".debug_str"), offset.number, 1);

    return byte_cursor_text(&text);
}

const char *dwarf_access_string(struct dwarf_object *object, Dwarf_Die die, Dwarf_Half name)
{
    Dwarf_Attribute attribute;
    Dwarf_Half form = 0;
    char *text = NULL;

    if (dwarf_attr(die, name, &attribute, DWARF_ANY_ERROR) != DW_DLV_OK)
        return NULL;
    dwarf_whatform(attribute, &form, DWARF_ANY_ERROR);
    if (is_supplement_string(form) ||
        dwarf_formstring(attribute, &text, DWARF_ANY_ERROR) != DW_DLV_OK)
        text = NULL;
    dwarf_dealloc_attribute(attribute);
    return is_supplement_string(form) ? supplement_string(object->supplement, read_value(die, name))
                                      : text;
}

/* libdwarf steps over DWARF 5's references to a supplement, but can't give their values. */
static bool read_raw_reference(struct dwarf_object *object, Dwarf_Die die,
                               Dwarf_Attribute attribute, size_t size_bytes, Dwarf_Off *offset)
{
    Dwarf_Off position;

    if (dwarf_attr_offset(die, attribute, &position, DWARF_ANY_ERROR) != DW_DLV_OK)
        return false;

    struct byte_cursor value =
        byte_cursor_after(dwarf_sections_read(&object->sections, ".debug_info"), position, 1);

    *offset = byte_cursor_fixed(&value, size_bytes);
    return !value.has_failed;
}

struct dwarf_entry dwarf_access_reference(struct dwarf_object *object, Dwarf_Die die,
                                          Dwarf_Half name)
{
    Dwarf_Attribute attribute;
    Dwarf_Half form = 0;
    struct dwarf_entry entry = {0};

    if (dwarf_attr(die, name, &attribute, DWARF_ANY_ERROR) != DW_DLV_OK)
        return entry;
    dwarf_whatform(attribute, &form, DWARF_ANY_ERROR);
    if (form == DW_FORM_ref_sup4 || form == DW_FORM_ref_sup8) {
        if (read_raw_reference(object, die, attribute, form == DW_FORM_ref_sup4 ? 4 : 8,
                               &entry.offset))
            entry.object = object->supplement;
    } else if (dwarf_global_formref(attribute, &entry.offset, DWARF_ANY_ERROR) == DW_DLV_OK) {
        entry.object = form == DW_FORM_GNU_ref_alt ? object->supplement
                       : is_reference(form)        ? object
                                                   : NULL;
    }
    dwarf_dealloc_attribute(attribute);
    return entry;
}

struct unit_header {
    Dwarf_Half version;
    Dwarf_Half offset_bytes;
    Dwarf_Half address_bytes;
    Dwarf_Sig8 *signature; /* may be NULL */
};

static struct unit_header read_header(Dwarf_Die unit)
{
    struct unit_header header = {0};
    Dwarf_Bool flags[2];
    Dwarf_Half extension_bytes;
    Dwarf_Off offset;
    Dwarf_Unsigned length;

    dwarf_cu_header_basics(unit, &header.version, &flags[0], &flags[1], &header.offset_bytes,
                           &header.address_bytes, &extension_bytes, &header.signature, &offset,
                           &length, DWARF_ANY_ERROR);
    return header;
}

uint64_t dwarf_access_split_id(Dwarf_Die unit)
{
    struct unit_header header = read_header(unit);
    uint64_t id = dwarf_access_number(unit, DW_AT_GNU_dwo_id);

    if (!id && header.version >= 5 && header.signature)
        memcpy(&id, header.signature, sizeof id);
    return id;
}

static uint64_t address_of(const struct dwarf_tables *tables, struct value value)
{
    return is_address_index(value.form) ? dwarf_ranges_address(tables, value.number) : value.number;
}

struct dwarf_tables dwarf_access_tables(struct dwarf_object *object, Dwarf_Die unit)
{
    struct unit_header header = read_header(unit);
    bool is_5 = header.version >= 5;
    struct value addresses = read_value(unit, is_5 ? DW_AT_addr_base : DW_AT_GNU_addr_base);
    struct dwarf_tables tables = {
        .version = header.version,
        .address_bytes = (uint8_t)header.address_bytes,
        .offset_bytes = (uint8_t)header.offset_bytes,
        .lists = dwarf_sections_read(&object->sections, is_5 ? ".debug_rnglists" : ".debug_ranges"),
        .index_offset = dwarf_access_number(unit, DW_AT_rnglists_base)};

    if (addresses.form)
        tables.addresses = byte_cursor_after(dwarf_sections_read(&object->sections, ".debug_addr"),
                                             addresses.number, 1);
    tables.base_address = address_of(&tables, read_value(unit, DW_AT_low_pc));
    return tables;
}

/* DWARF 5 keeps a split unit's range lists with it; GNU's extension to 4 leaves them behind. */
struct dwarf_tables dwarf_access_split_tables(struct dwarf_tables tables, Dwarf_Die skeleton,
                                              struct dwarf_object *split)
{
    if (tables.version < 5) {
        tables.lists = byte_cursor_after(tables.lists,
                                         dwarf_access_number(skeleton, DW_AT_GNU_ranges_base), 1);
    } else {
        tables.lists = dwarf_sections_read(&split->sections, ".debug_rnglists.dwo");
        tables.index_offset =
            tables.offset_bytes == sizeof(uint64_t) ? LIST_HEADER_BYTES_64 : LIST_HEADER_BYTES_32;
    }
    return tables;
}

void dwarf_access_ranges(const struct dwarf_tables *tables, Dwarf_Die die, pc_range_vec *ranges)
{
    struct value high = read_value(die, DW_AT_high_pc);
    struct value list = high.form ? (struct value){0} : read_value(die, DW_AT_ranges);

    ranges->count = 0;
    if (high.form) {
        uint64_t low = address_of(tables, read_value(die, DW_AT_low_pc));
        bool is_address = high.form == DW_FORM_addr || is_address_index(high.form);

        dwarf_ranges_add(ranges, low, is_address ? address_of(tables, high) : low + high.number);
    } else if (list.form == DW_FORM_rnglistx) {
        dwarf_ranges_add_indexed_list(ranges, tables, list.number);
    } else if (list.form) {
        dwarf_ranges_add_list(ranges, tables, list.number);
    }
}
