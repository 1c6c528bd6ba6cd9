/* Copies entries from one catalog to another on demand, each with all that it refers to, and
 * remembers their new ids. Reading a snapshot, saving a profile and shrinking one all do this. */
#ifndef DPROF_STORE_CATALOG_COPY_H
#define DPROF_STORE_CATALOG_COPY_H

#include "store/catalog.h"

struct catalog_copy {
    const struct catalog *from;
    struct catalog *to;
    u32_vec new_ids[TABLE_COUNT]; /* by old id; 0 where not yet copied */
    u32_vec pending;
};

/* Returns the entry's id in `to`. A frame brings its symbol along, and a thread its name and facts.
 */
uint32_t catalog_copy_entry(struct catalog_copy *copy, enum table_id table, uint32_t id);
/* Copies a frame or thread again, after its symbol or name has changed. */
void catalog_copy_refresh(struct catalog_copy *copy, enum table_id table, uint32_t id);
/* Forgets the ids and frees their memory. Needed whenever either catalog starts afresh. */
void catalog_copy_reset(struct catalog_copy *copy);

#endif
