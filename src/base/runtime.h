/* Language runtimes: how each is recognised, what it hides from dprof, and what helps with that. */
#ifndef DPROF_BASE_RUNTIME_H
#define DPROF_BASE_RUNTIME_H

#include <stdbool.h>

/* A runtime's place in the table. A set of them has a bit for each. */
enum runtime_id {
    RUNTIME_NONE,
    RUNTIME_MAX = 32,
};

enum runtime_gap {
    RUNTIME_HIDES_FRAMES,
    RUNTIME_HIDES_WAITS,
    RUNTIME_HIDES_HEAP,
    RUNTIME_HIDES_IO,
    RUNTIME_HIDES_LOCKS,
    RUNTIME_HIDES_CYCLES, /* of locks that can be seen */
    RUNTIME_GAP_COUNT,
};

enum {
    RUNTIME_MAX_PREFIXES = 8,
};

struct runtime {
    /* Each list ends with NULL. A module's name goes on with a version or ".so", if at all. */
    const char *modules[RUNTIME_MAX_PREFIXES];
    const char *function_prefixes[RUNTIME_MAX_PREFIXES];
    const char *hides[RUNTIME_GAP_COUNT]; /* a sentence for each, or NULL */
    bool has_go_table;           /* a module with Go's table of functions is of this runtime */
    const char *perf_map_advice; /* or NULL */
};

/* An id that is not in use has an empty entry. */
const struct runtime *runtime_get(enum runtime_id id);
enum runtime_id runtime_of_module(const char *path, bool has_go_table);
enum runtime_id runtime_of_function(const char *name);
/* Whether any in a set, which has a bit for each, hides that. */
bool runtime_any_hides(unsigned set, enum runtime_gap gap);
/* How to have JIT code named, as a clause that starts with a verb. */
const char *runtime_advise_perf_map(enum runtime_id id);

#endif
