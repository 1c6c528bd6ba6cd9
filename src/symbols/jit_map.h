/* The names that a JIT has given to its code, from the lines of a perf map: "START SIZE NAME", with
 * the numbers in hexadecimal. A later line replaces what it overlaps. A zeroed map is empty, and
 * one thread uses it. Times are on the monotonic clock. */
#ifndef DPROF_SYMBOLS_JIT_MAP_H
#define DPROF_SYMBOLS_JIT_MAP_H

#include <stdbool.h>

#include "base/map.h"
#include "base/string_pool.h"

struct jit_entry {
    uint64_t start;
    uint64_t end;
    const char *name;  /* lasts until the map is cleared */
    uint64_t since_ns; /* before then, other code may have been here; 0 if none is known of */
};

struct jit_map {
    struct map pages; /* each with a sorted vector, so that a line costs little in any order */
    struct string_pool names;
    size_t entry_bytes;
    uint64_t cleared_ns;
};

/* The line has no newline, and was written by `written_ns`. A bad one is ignored. Returns a measure
 * of the work done, which is 1 for an ordinary line. */
size_t jit_map_add_line(struct jit_map *map, const char *line, size_t length, uint64_t written_ns);
/* The entry lasts until the map next changes. */
const struct jit_entry *jit_map_find(const struct jit_map *map, uint64_t address);
size_t jit_map_bytes(const struct jit_map *map);
/* Forgets every entry. Later ones may replace those, and so hold only from `now_ns` on. */
void jit_map_clear(struct jit_map *map, uint64_t now_ns);
void jit_map_free(struct jit_map *map);

#endif
