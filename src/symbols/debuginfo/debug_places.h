/* The ELF files in and below the places that the user named with --symbols. They are listed on
 * first use, by whichever thread asks. */
#ifndef DPROF_SYMBOLS_DEBUGINFO_DEBUG_PLACES_H
#define DPROF_SYMBOLS_DEBUGINFO_DEBUG_PLACES_H

#include <pthread.h>
#include <stdbool.h>

#include "base/arena.h"
#include "base/vec.h"

struct placed_file {
    const char *path;
    const char *build_id; /* "" if it has none */
    bool is_package;      /* of split DWARF */
};

typedef VEC(struct placed_file) placed_file_vec;

struct debug_places {
    const char *const *paths; /* of folders or files; not owned */
    size_t count;

    pthread_mutex_t lock; /* for the rest, until it is listed */
    bool is_listed;
    placed_file_vec files;
    struct arena texts;
};

void debug_places_init(struct debug_places *places, const char *const *paths, size_t count);
void debug_places_free(struct debug_places *places);

/* The list doesn't change afterwards. */
const placed_file_vec *debug_places_files(struct debug_places *places);

#endif
