/* Storage for many strings that are freed together. They never move. A zeroed arena is empty. */
#ifndef DPROF_BASE_ARENA_H
#define DPROF_BASE_ARENA_H

#include <stddef.h>

struct arena {
    struct arena_chunk *newest;
    size_t total_bytes;
};

/* Copies `length` bytes and terminates them. */
const char *arena_copy_text(struct arena *arena, const char *text, size_t length);
void arena_free(struct arena *arena);

#endif
