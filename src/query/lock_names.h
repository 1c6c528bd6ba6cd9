/* Which lock each series is about, and what that is called: by its symbol, or else by where it was
 * initialised, first taken or waited for. A lock that the hooks know has the id of its object.
 * Those that only the kernel's waits show have the ids after the last object's. */
#ifndef DPROF_QUERY_LOCK_NAMES_H
#define DPROF_QUERY_LOCK_NAMES_H

#include "base/arena.h"
#include "query/roles/series_roles.h"

struct lock_name {
    const char *text; /* NULL for an object that is no lock */
    const char *kind;
    const char *site; /* if it is named by where it is waited for: that function; else NULL */
    uint64_t key;     /* never 0, and the same in every generation of a profile, as is the next */
    uint64_t site_key;
    uint64_t address;
    uint32_t origin; /* the stack that initialised or first took it, or 0 */
    uint32_t place;  /* the catalog's location of the call that names it, or 0 */
    uint32_t pid;
    bool is_many; /* it stands for locks that aren't told apart */
    bool is_hooked;
};

/* A zeroed structure is ready. */
struct lock_names {
    VEC(struct lock_name) by_id;
    u32_vec lock_of_object; /* for I/O within a hold, the lock held; 0 for none */
    u32_vec lock_of_series;
    struct arena texts;
    uint64_t change_count; /* of the roles that they were made from */
};

/* The tree and the roles must be up to date. Texts last until the next call. */
void lock_names_update(struct lock_names *names, const struct profile *profile,
                       const struct call_tree *tree, struct series_roles *roles);
void lock_names_free(struct lock_names *names);

/* The lock that the object is or belongs to, or 0. A lock's own id gives itself. */
static inline uint32_t lock_names_find(const struct lock_names *names, uint32_t object)
{
    return object < names->lock_of_object.count ? names->lock_of_object.items[object] : 0;
}

static inline uint32_t lock_names_of_series(const struct lock_names *names, uint32_t series)
{
    return series < names->lock_of_series.count ? names->lock_of_series.items[series] : 0;
}

/* The process of a lock that the hooks saw, or 0. */
uint32_t lock_names_hooked_pid(const struct catalog *catalog, uint32_t object);

/* The file or socket, for an object of I/O within a hold. */
const char *lock_names_file_of(const struct catalog *catalog, uint32_t object);

#endif
