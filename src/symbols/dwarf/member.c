#include "symbols/dwarf/member.h"

#include <inttypes.h>

#include "base/text.h"

enum {
    MAX_STEPS = 64,
    MAX_HOPS = 16,
    MAX_DIMENSIONS = 8,
    MAX_MEMBER_NAME_BYTES = 256,
};

struct type {
    struct dwarf_entry entry; /* past typedefs and qualifiers */
    Dwarf_Half tag;
    bool is_lock;
    uint64_t size_bytes; /* 0 if unknown, as it is for an array */
};

struct descent {
    struct dwarf_entry type;
    uint64_t offset;
    char *path;
};

static bool names_lock(const char *name)
{
    return name &&
           (text_starts_with(name, "pthread_") || !strcmp(name, "sem_t") || !strcmp(name, "mtx_t"));
}

static bool is_qualifier(Dwarf_Half tag)
{
    return tag == DW_TAG_typedef || tag == DW_TAG_const_type || tag == DW_TAG_volatile_type ||
           tag == DW_TAG_atomic_type;
}

static struct type read_type(struct dwarf_entry entry)
{
    struct type type = {0};
    Dwarf_Die die;

    for (int hop = 0; hop < MAX_HOPS && !type.entry.object && (die = dwarf_access_open(entry));
         hop++) {
        dwarf_tag(die, &type.tag, DWARF_ANY_ERROR);
        type.is_lock |= type.tag == DW_TAG_typedef &&
                        names_lock(dwarf_access_string(entry.object, die, DW_AT_name));
        type.size_bytes = dwarf_access_number(die, DW_AT_byte_size);
        if (is_qualifier(type.tag))
            entry = dwarf_access_reference(entry.object, die, DW_AT_type);
        else
            type.entry = entry;
        dwarf_dealloc_die(die);
    }
    return type;
}

/* A definition may leave its type to the declaration. */
static struct dwarf_entry type_of(struct dwarf_entry entry)
{
    struct dwarf_entry type = {0};
    Dwarf_Die die;

    for (int hop = 0; hop < MAX_HOPS && !type.object && (die = dwarf_access_open(entry)); hop++) {
        type = dwarf_access_reference(entry.object, die, DW_AT_type);
        entry = dwarf_access_reference(entry.object, die,
                                       dwarf_access_flag(die, DW_AT_specification)
                                           ? DW_AT_specification
                                           : DW_AT_abstract_origin);
        dwarf_dealloc_die(die);
    }
    return type;
}

static Dwarf_Die first_child(struct dwarf_entry entry)
{
    Dwarf_Die die = dwarf_access_open(entry);
    Dwarf_Die child = NULL;

    if (!die)
        return NULL;
    if (dwarf_child(die, &child, DWARF_ANY_ERROR) != DW_DLV_OK)
        child = NULL;
    dwarf_dealloc_die(die);
    return child;
}

/* Frees the child. A damaged link may lead back to it. */
static Dwarf_Die next_child(struct dwarf_object *object, Dwarf_Die child)
{
    Dwarf_Die next = NULL;

    if (dwarf_siblingof_b(object->debug, child, true, &next, DWARF_ANY_ERROR) != DW_DLV_OK)
        next = NULL;
    if (next && dwarf_access_offset(next) <= dwarf_access_offset(child)) {
        dwarf_dealloc_die(next);
        next = NULL;
    }
    dwarf_dealloc_die(child);
    return next;
}

static size_t read_dimensions(struct dwarf_entry array, uint64_t counts[MAX_DIMENSIONS])
{
    size_t count = 0;

    for (Dwarf_Die child = first_child(array); child; child = next_child(array.object, child))
        if (count < MAX_DIMENSIONS)
            counts[count++] = dwarf_access_flag(child, DW_AT_upper_bound)
                                  ? dwarf_access_number(child, DW_AT_upper_bound) + 1
                                  : dwarf_access_number(child, DW_AT_count);
    return count;
}

static uint64_t size_of(struct dwarf_entry entry)
{
    struct type type = read_type(entry);
    uint64_t counts[MAX_DIMENSIONS];
    uint64_t elements = 1;

    for (int hop = 0; hop < MAX_HOPS && type.entry.object && type.tag == DW_TAG_array_type; hop++) {
        for (size_t i = read_dimensions(type.entry, counts); i--;)
            elements *= counts[i];
        type = read_type(type_of(type.entry));
    }
    return elements * type.size_bytes;
}

/* Frees the step. */
static void extend(struct descent *descent, char *step)
{
    char *path = memory_format("%s%s", descent->path, step);

    free(descent->path);
    free(step);
    descent->path = path;
}

static bool enter_element(struct descent *descent, struct type array)
{
    uint64_t counts[MAX_DIMENSIONS];
    size_t dimensions = read_dimensions(array.entry, counts);

    descent->type = type_of(array.entry);
    for (size_t i = 0; i < dimensions; i++) {
        uint64_t stride_bytes = size_of(descent->type);

        for (size_t inner = i + 1; inner < dimensions; inner++)
            stride_bytes *= counts[inner];
        if (!stride_bytes)
            return false;
        extend(descent, memory_format("[%" PRIu64 "]", descent->offset / stride_bytes));
        descent->offset %= stride_bytes;
    }
    return dimensions > 0;
}

/* A member that is all of its structure adds nothing to the name, as in std::mutex. Of a base class
 * without data and the member that shares its place, the larger counts. */
static bool enter_member(struct descent *descent, struct type parent)
{
    struct dwarf_object *object = parent.entry.object;
    struct descent best = {0};
    uint64_t best_bytes = 0;
    const char *name = NULL;

    for (Dwarf_Die child = first_child(parent.entry); child; child = next_child(object, child)) {
        if (!dwarf_access_flag(child, DW_AT_data_member_location))
            continue;

        struct dwarf_entry type = dwarf_access_reference(object, child, DW_AT_type);
        uint64_t offset = descent->offset - dwarf_access_number(child, DW_AT_data_member_location);
        uint64_t size_bytes = size_of(type);

        if (offset < size_bytes && size_bytes > best_bytes) {
            best = (struct descent){.type = type, .offset = offset};
            best_bytes = size_bytes;
            name = dwarf_access_string(object, child, DW_AT_name);
        }
    }
    if (!best_bytes)
        return false;
    if (name && best_bytes < parent.size_bytes)
        extend(descent, memory_format(".%.*s", MAX_MEMBER_NAME_BYTES, name));
    descent->type = best.type;
    descent->offset = best.offset;
    return true;
}

static bool descend(struct descent *descent)
{
    struct type type = read_type(descent->type);

    if (type.is_lock || !type.entry.object)
        return false;
    if (type.tag == DW_TAG_array_type)
        return enter_element(descent, type);
    return (type.tag == DW_TAG_structure_type || type.tag == DW_TAG_class_type) &&
           enter_member(descent, type);
}

char *dwarf_member_path(struct dwarf_entry variable, uint64_t offset)
{
    struct descent descent = {type_of(variable), offset, memory_copy_text("")};

    for (int step = 0; step < MAX_STEPS && descend(&descent);)
        step++;
    if (descent.offset && *descent.path)
        extend(&descent, memory_format("+0x%" PRIx64, descent.offset));
    if (!descent.offset || *descent.path)
        return descent.path;
    free(descent.path);
    return NULL;
}
