/* A libdwarf handle over dwarf_sections, for either generation of libdwarf's interface. */
#ifndef DPROF_SYMBOLS_DWARF_OBJECT_H
#define DPROF_SYMBOLS_DWARF_OBJECT_H

#include <libdwarf.h>

#include "symbols/dwarf/sections.h"

/* For a call whose error doesn't matter. NULL won't do: libdwarf reads through it on some paths,
 * such as the one for any skeleton unit. The errors are freed with the object. */
#define DWARF_ANY_ERROR (&(Dwarf_Error){NULL})

struct dwarf_object {
    Dwarf_Debug debug;
    struct dwarf_sections sections;
    struct dwarf_object *supplement; /* the file that dwz made, or NULL; not owned */
#ifdef LIBDWARF_HAS_ACCESS_ARGUMENT
    Dwarf_Obj_Access_Interface access;
#else
    Dwarf_Obj_Access_Interface_a access;
#endif
};

/* The caller has filled in `sections`. The object must stay at its address, and be closed even
 * after a failure. */
bool dwarf_object_open(struct dwarf_object *object, struct error *error);
void dwarf_object_close(struct dwarf_object *object);

#endif
