#include "symbols/dwarf_access.h"

static void add_range(address_range_vec *ranges, uint64_t start, uint64_t end)
{
    if (start < end && !dwarf_access_is_discarded(start))
        vec_push(ranges, (struct address_range){start, end});
}

static void read_ranges_4(Dwarf_Debug debug, Dwarf_Die die, Dwarf_Off offset, uint64_t base,
                          address_range_vec *ranges)
{
    Dwarf_Ranges *entries;
    Dwarf_Signed count;
    Dwarf_Unsigned size_bytes;
    Dwarf_Off real_offset;

    if (dwarf_get_ranges_b(debug, offset, die, &real_offset, &entries, &count, &size_bytes, NULL) !=
        DW_DLV_OK)
        return;
    for (Dwarf_Signed i = 0; i < count; i++) {
        if (entries[i].dwr_type == DW_RANGES_ADDRESS_SELECTION)
            base = entries[i].dwr_addr2;
        else if (entries[i].dwr_type == DW_RANGES_ENTRY)
            add_range(ranges, base + entries[i].dwr_addr1, base + entries[i].dwr_addr2);
    }
#ifdef LIBDWARF_HAS_ACCESS_ARGUMENT
    dwarf_ranges_dealloc(debug, entries, count);
#else
    dwarf_dealloc_ranges(debug, entries, count);
#endif
}

static void read_ranges_5(Dwarf_Attribute attribute, Dwarf_Half form, Dwarf_Unsigned value,
                          uint64_t base, address_range_vec *ranges)
{
    Dwarf_Rnglists_Head head;
    Dwarf_Unsigned count;
    Dwarf_Unsigned offset;

    if (dwarf_rnglists_get_rle_head(attribute, form, value, &head, &count, &offset, NULL) !=
        DW_DLV_OK)
        return;
    for (Dwarf_Unsigned i = 0; i < count; i++) {
        unsigned length;
        unsigned kind;
        Dwarf_Bool lacks_address = false;
        Dwarf_Unsigned raw[2];
        Dwarf_Unsigned cooked[2];

        if (dwarf_get_rnglists_entry_fields_a(head, i, &length, &kind, &raw[0], &raw[1],
                                              &lacks_address, &cooked[0], &cooked[1],
                                              NULL) != DW_DLV_OK ||
            kind == DW_RLE_end_of_list)
            break;
        /* The base is applied here, because versions of libdwarf disagree on it. */
        if (kind == DW_RLE_base_address || kind == DW_RLE_base_addressx)
            base = lacks_address ? 0 : cooked[0];
        else if (kind == DW_RLE_offset_pair && !dwarf_access_is_discarded(base))
            add_range(ranges, base + raw[0], base + raw[1]);
        else if (kind != DW_RLE_offset_pair && !lacks_address)
            add_range(ranges, cooked[0], cooked[1]);
    }
    dwarf_dealloc_rnglists_head(head);
}

static bool read_low_and_high(Dwarf_Die die, address_range_vec *ranges)
{
    Dwarf_Addr low;
    Dwarf_Addr high;
    Dwarf_Half form;
    enum Dwarf_Form_Class class;

    if (dwarf_highpc_b(die, &high, &form, &class, NULL) != DW_DLV_OK ||
        dwarf_lowpc(die, &low, NULL) != DW_DLV_OK)
        return false;
    add_range(ranges, low, class == DW_FORM_CLASS_CONSTANT ? low + high : high);
    return true;
}

/* Returns NULL for an attribute that is absent, or whose value is in a dwz supplementary file. */
static Dwarf_Attribute find_attribute(Dwarf_Die die, Dwarf_Half name, Dwarf_Half *form)
{
    Dwarf_Attribute attribute;

    if (dwarf_attr(die, name, &attribute, NULL) != DW_DLV_OK)
        return NULL;
    if (dwarf_whatform(attribute, form, NULL) == DW_DLV_OK && *form != DW_FORM_GNU_strp_alt &&
        *form != DW_FORM_GNU_ref_alt && *form != DW_FORM_strp_sup && *form != DW_FORM_ref_sup4 &&
        *form != DW_FORM_ref_sup8)
        return attribute;
    dwarf_dealloc_attribute(attribute);
    return NULL;
}

void dwarf_access_ranges(Dwarf_Debug debug, Dwarf_Die die, uint64_t unit_base,
                         address_range_vec *ranges)
{
    Dwarf_Half version = 0;
    Dwarf_Half offset_bytes;
    Dwarf_Half form;
    Dwarf_Unsigned value;

    ranges->count = 0;

    Dwarf_Attribute attribute =
        read_low_and_high(die, ranges) ? NULL : find_attribute(die, DW_AT_ranges, &form);

    if (!attribute)
        return;

    int result = form == DW_FORM_sec_offset ? dwarf_global_formref(attribute, &value, NULL)
                                            : dwarf_formudata(attribute, &value, NULL);

    dwarf_get_version_of_die(die, &version, &offset_bytes);
    if (result == DW_DLV_OK && version >= 5)
        read_ranges_5(attribute, form, value, unit_base, ranges);
    else if (result == DW_DLV_OK)
        read_ranges_4(debug, die, value, unit_base, ranges);
    dwarf_dealloc_attribute(attribute);
}

uint64_t dwarf_access_number(Dwarf_Die die, Dwarf_Half name)
{
    Dwarf_Half form;
    Dwarf_Attribute attribute = find_attribute(die, name, &form);
    Dwarf_Signed constant = 0;
    Dwarf_Unsigned value = 0;

    if (!attribute)
        return 0;
    if (form == DW_FORM_implicit_const && dwarf_formsdata(attribute, &constant, NULL) == DW_DLV_OK)
        value = (Dwarf_Unsigned)constant;
    else if (dwarf_formudata(attribute, &value, NULL) != DW_DLV_OK)
        value = 0;
    dwarf_dealloc_attribute(attribute);
    return value;
}

const char *dwarf_access_string(Dwarf_Die die, Dwarf_Half name)
{
    Dwarf_Half form;
    Dwarf_Attribute attribute = find_attribute(die, name, &form);
    char *text = NULL;

    if (!attribute)
        return NULL;
    if (dwarf_formstring(attribute, &text, NULL) != DW_DLV_OK)
        text = NULL;
    dwarf_dealloc_attribute(attribute);
    return text;
}

Dwarf_Off dwarf_access_reference(Dwarf_Die die, Dwarf_Half name)
{
    Dwarf_Half form;
    Dwarf_Attribute attribute = find_attribute(die, name, &form);
    Dwarf_Off offset = 0;

    if (!attribute)
        return 0;
    if (dwarf_global_formref(attribute, &offset, NULL) != DW_DLV_OK)
        offset = 0;
    dwarf_dealloc_attribute(attribute);
    return offset;
}
