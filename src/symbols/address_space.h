/* Which module a process has at each executable address, at one moment. Mappings are applied in
 * the order in which they happened, between the samples, so an address that is reused names the
 * module of its time. A zeroed address space is empty; it doesn't own its modules. */
#ifndef DPROF_SYMBOLS_ADDRESS_SPACE_H
#define DPROF_SYMBOLS_ADDRESS_SPACE_H

#include "symbols/module.h"

struct mapping {
    uint64_t start;
    uint64_t end;
    uint64_t file_offset;
    uint64_t mapped_ns; /* on the monotonic clock; 0 if unknown */
    struct module *module;
    bool replaces_file; /* it was mapped where a file's code had been */
    bool is_copy;       /* its pages aren't the module's, but hold a copy of its code */
    bool is_resolved;   /* the module was opened for this mapping, and `bias` is set */
    uint64_t bias;      /* an address, less this, is an offset in the module */
};

struct address_space {
    VEC(struct mapping) mappings; /* sorted and disjoint */
    bool has_sanitizer;           /* the runtime of one has been mapped */
};

/* Replaces whatever the new mapping overlaps. */
void address_space_map(struct address_space *space, struct mapping mapping);
void address_space_copy(struct address_space *to, const struct address_space *from);
void address_space_clear(struct address_space *space);
/* Sets the bias from the module's state. */
void mapping_resolve(struct mapping *mapping);

static inline struct mapping *address_space_find(const struct address_space *space,
                                                 uint64_t address)
{
    struct mapping *mapping = vec_floor(&space->mappings, address);

    return mapping && address < mapping->end ? mapping : NULL;
}

#endif
