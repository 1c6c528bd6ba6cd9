#include "base/arena.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/memory.h"

enum {
    SMALLEST_CHUNK_BYTES = 1024,
    LARGEST_CHUNK_BYTES = 256 * 1024,
};

struct arena_chunk {
    struct arena_chunk *older;
    size_t size_bytes;
    size_t used_bytes;
    char bytes[];
};

static struct arena_chunk *add_chunk(struct arena *arena, size_t wanted_bytes)
{
    size_t usual_bytes = MIN(arena->total_bytes / 2 + SMALLEST_CHUNK_BYTES, LARGEST_CHUNK_BYTES);
    size_t size_bytes = MAX(wanted_bytes, usual_bytes);
    struct arena_chunk *chunk = memory_resize(NULL, 1, sizeof *chunk + size_bytes);

    *chunk = (struct arena_chunk){.older = arena->newest, .size_bytes = size_bytes};
    arena->newest = chunk;
    arena->total_bytes += size_bytes;
    return chunk;
}

const char *arena_copy_text(struct arena *arena, const char *text, size_t length)
{
    struct arena_chunk *chunk = arena->newest;

    if (!chunk || chunk->size_bytes - chunk->used_bytes <= length)
        chunk = add_chunk(arena, length + 1);

    char *copy = chunk->bytes + chunk->used_bytes;

    memcpy(copy, text, length);
    copy[length] = '\0';
    chunk->used_bytes += length + 1;
    return copy;
}

void arena_free(struct arena *arena)
{
    while (arena->newest) {
        struct arena_chunk *chunk = arena->newest;

        arena->newest = chunk->older;
        free(chunk);
    }
    arena->total_bytes = 0;
}
