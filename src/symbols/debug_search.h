/* Finds the file that holds a module's symbols and DWARF. A file counts only if its build-id is
 * the module's, whatever its name. One thread uses a search. */
#ifndef DPROF_SYMBOLS_DEBUG_SEARCH_H
#define DPROF_SYMBOLS_DEBUG_SEARCH_H

#include "base/string_pool.h"
#include "symbols/elf_file.h"

struct debug_search {
    const char *const *places; /* folders or files that the user named; not owned */
    size_t place_count;

    bool is_indexed;
    struct string_pool build_ids;
    VEC(struct debug_candidate) candidates;
};

/* What is known of the module. `debug_link` may be NULL. */
struct debug_query {
    const char *build_id;
    const char *path;
    const char *debug_link;
};

/* Looks in the user's places, by content, and then in the system's, by name. Of several matches it
 * takes one with DWARF if it can. */
bool debug_search_find(struct debug_search *search, struct debug_query query,
                       struct elf_file *found);
void debug_search_free(struct debug_search *search);

#endif
