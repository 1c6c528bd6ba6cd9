#include "symbols/dwarf/object.h"

#include <dwarf.h>

#include "base/text.h"
#include "base/units.h"

enum {
    OFFSET_BYTES = 4,
};

#ifdef LIBDWARF_HAS_ACCESS_ARGUMENT
typedef Dwarf_Half section_index;
#else
typedef Dwarf_Unsigned section_index;
#endif

/* Without a handler, a call that is given no place for its error aborts the program. */
static void ignore_error(Dwarf_Error error, Dwarf_Ptr argument)
{
    (void)error, (void)argument;
}

static Dwarf_Small get_offset_size(void *sections)
{
    (void)sections;
    return OFFSET_BYTES;
}

static Dwarf_Small get_address_size(void *sections)
{
    return ((const struct dwarf_sections *)sections)->address_bytes;
}

static Dwarf_Unsigned get_section_count(void *sections)
{
    return ((const struct dwarf_sections *)sections)->list.count;
}

/* dprof decodes range lists itself. Shown a damaged one, Debian 12's libdwarf frees memory twice.
 */
static const char *shown_name(const struct dwarf_section *section)
{
    return text_starts_with(section->name, ".debug_rnglists") ? "" : section->name;
}

static int load_section(void *sections, section_index index, Dwarf_Small **bytes, int *error)
{
    *bytes = dwarf_sections_load(sections, index);
    *error = *bytes ? 0 : DW_DLE_ELF_SECT_ERR;
    return *bytes ? DW_DLV_OK : DW_DLV_ERROR;
}

#ifdef LIBDWARF_HAS_ACCESS_ARGUMENT

static int describe_section(void *sections, section_index index,
                            Dwarf_Obj_Access_Section *described, int *error)
{
    const struct dwarf_section *section =
        &((const struct dwarf_sections *)sections)->list.items[index];

    *described = (Dwarf_Obj_Access_Section){.name = shown_name(section),
                                            .addr = section->stored.address,
                                            .size = section->size_bytes,
                                            .type = SHT_PROGBITS};
    *error = 0;
    return DW_DLV_OK;
}

static Dwarf_Endianness get_byte_order(void *sections)
{
    (void)sections;
    return DW_OBJECT_LSB;
}

static void set_methods(struct dwarf_object *object)
{
    static const Dwarf_Obj_Access_Methods methods = {.get_section_info = describe_section,
                                                     .get_byte_order = get_byte_order,
                                                     .get_length_size = get_offset_size,
                                                     .get_pointer_size = get_address_size,
                                                     .get_section_count = get_section_count,
                                                     .load_section = load_section};

    object->access = (Dwarf_Obj_Access_Interface){&object->sections, &methods};
}

static void finish(Dwarf_Debug debug)
{
    dwarf_object_finish(debug, NULL);
}

#else

static int describe_section(void *sections, section_index index,
                            Dwarf_Obj_Access_Section_a *described, int *error)
{
    const struct dwarf_section *section =
        &((const struct dwarf_sections *)sections)->list.items[index];

    *described = (Dwarf_Obj_Access_Section_a){.as_name = shown_name(section),
                                              .as_addr = section->stored.address,
                                              .as_size = section->size_bytes,
                                              .as_type = SHT_PROGBITS};
    *error = 0;
    return DW_DLV_OK;
}

static Dwarf_Small get_byte_order(void *sections)
{
    (void)sections;
    return DW_END_little;
}

/* libdwarf takes this as a bound on any section's size. */
static Dwarf_Unsigned get_file_size(void *sections)
{
    return ((const struct dwarf_sections *)sections)->total_bytes + 1;
}

static void set_methods(struct dwarf_object *object)
{
    static const Dwarf_Obj_Access_Methods_a methods = {.om_get_section_info = describe_section,
                                                       .om_get_byte_order = get_byte_order,
                                                       .om_get_length_size = get_offset_size,
                                                       .om_get_pointer_size = get_address_size,
                                                       .om_get_filesize = get_file_size,
                                                       .om_get_section_count = get_section_count,
                                                       .om_load_section = load_section};

    object->access = (Dwarf_Obj_Access_Interface_a){&object->sections, &methods};
}

static void finish(Dwarf_Debug debug)
{
    dwarf_object_finish(debug);
}

#endif

bool dwarf_object_open(struct dwarf_object *object, struct error *error)
{
    Dwarf_Error cause = NULL;

    if (object->sections.total_bytes > DWARF_MAX_BYTES)
        return error_set(error, "its %s of DWARF are over the limit of %s",
                         units_format(UNIT_BYTES, (int64_t)object->sections.total_bytes).text,
                         units_format(UNIT_BYTES, DWARF_MAX_BYTES).text);
    set_methods(object);

    int result = dwarf_object_init_b(&object->access, ignore_error, NULL, DW_GROUPNUMBER_ANY,
                                     &object->debug, &cause);

    if (result == DW_DLV_ERROR)
        dwarf_dealloc_error(NULL, cause);
    if (result != DW_DLV_OK)
        object->debug = NULL;
    return object->debug || error_set(error, "libdwarf can't read its debug information");
}

void dwarf_object_close(struct dwarf_object *object)
{
    if (object->debug)
        finish(object->debug);
    dwarf_sections_free(&object->sections);
}
