/* What each lock is called: by its symbol, or else by where it was initialised or first taken. */
#ifndef DPROF_QUERY_LOCK_NAMES_H
#define DPROF_QUERY_LOCK_NAMES_H

#include "base/arena.h"
#include "query/call_tree.h"

struct lock_name {
    const char *text; /* NULL for an object that is no lock */
    uint64_t key;     /* never 0, and the same in every generation of a profile, as is the next */
    uint64_t site_key;
    uint32_t origin; /* the stack that initialised or first took it, or 0 */
    uint32_t place;  /* the catalog's location of the call that names it, or 0 */
    uint32_t pid;
    bool is_many; /* it stands for locks that aren't told apart */
};

/* A zeroed structure is ready. */
struct lock_names {
    VEC(struct lock_name) by_object;
    u32_vec lock_of_object; /* itself for a lock; for I/O within a hold, the lock held; else 0 */
    struct arena texts;
    /* What they were made from: */
    uint32_t generation;
    uint32_t symbol_serial;
    size_t series_count;
};

/* The tree must be up to date. Texts last until the next call. */
void lock_names_update(struct lock_names *names, const struct profile *profile,
                       const struct call_tree *tree);
void lock_names_free(struct lock_names *names);

/* The lock that the object is or belongs to, or 0. */
static inline uint32_t lock_names_find(const struct lock_names *names, uint32_t object)
{
    return object < names->lock_of_object.count ? names->lock_of_object.items[object] : 0;
}

/* The file or socket, for an object of I/O within a hold. */
const char *lock_names_file_of(const struct catalog *catalog, uint32_t object);

#endif
