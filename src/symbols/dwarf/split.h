/* Finds the units that -gsplit-dwarf has moved out of a module, in .dwp packages and .dwo files. A
 * unit counts only if its id is its skeleton's. One thread uses this; when zeroed but for `origin`,
 * it is ready. */
#ifndef DPROF_SYMBOLS_DWARF_SPLIT_H
#define DPROF_SYMBOLS_DWARF_SPLIT_H

#include "symbols/debuginfo/debug_candidates.h"
#include "symbols/dwarf/access.h"

struct dwarf_split {
    const struct debug_origin *origin; /* not owned */
    bool has_opened_packages;
    VEC(struct open_package *) packages;
    VEC(struct dwarf_object *) objects;
    uint64_t held_bytes;

    /* A program has thousands of units, so only the first of each mishap gets a notice. */
    bool has_reported_missing;
    bool has_reported_rejection;
};

/* The name of a skeleton's .dwo file, or NULL if the unit isn't a skeleton. */
const char *dwarf_split_name(struct dwarf_object *object, Dwarf_Die unit);
/* The skeleton's split unit, which lasts until `split` is freed; or none. */
struct dwarf_entry dwarf_split_find(struct dwarf_split *split, struct dwarf_object *object,
                                    Dwarf_Die skeleton, notice_list *notices);
void dwarf_split_free(struct dwarf_split *split);

#endif
