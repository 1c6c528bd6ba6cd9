/* A libdwarf handle over dwarf_sections, for either generation of libdwarf's interface. */
#ifndef DPROF_SYMBOLS_DWARF_OBJECT_H
#define DPROF_SYMBOLS_DWARF_OBJECT_H

#include <libdwarf.h>

#include "symbols/dwarf_sections.h"

struct dwarf_object {
    Dwarf_Debug debug; /* calls on it may pass NULL for their error */
    struct dwarf_sections sections;
#ifdef LIBDWARF_HAS_ACCESS_ARGUMENT
    Dwarf_Obj_Access_Interface access;
#else
    Dwarf_Obj_Access_Interface_a access;
#endif
};

/* The object must stay at its address, and be closed even after a failure. */
bool dwarf_object_open(struct dwarf_object *object, const struct elf_file *file,
                       struct error *error);
/* The same over `sections`, which the caller has filled in. Those with `bytes` need no file. */
bool dwarf_object_open_sections(struct dwarf_object *object, struct error *error);
void dwarf_object_close(struct dwarf_object *object);

#endif
