#include "heap/glibc.h"

#include "base/text.h"

enum {
    BIN_WORDS = 2 * GLIBC_BINS,
    WORDS_BEFORE_BINS = 2, /* the top chunk and the last remainder */
    BIN_MAP_WORDS = 2,
};

/* An empty bin points to itself, as if it were the links of a chunk. */
static bool is_empty_bin(const uint64_t *words, size_t index, uint64_t address)
{
    uint64_t chunk = address + index * GLIBC_WORD_BYTES - GLIBC_HEADER_BYTES;

    return words[index] == chunk && words[index + 1] == chunk;
}

/* The last bin is never used. */
bool glibc_find_arena(const uint64_t *words, size_t count, uint64_t address,
                      struct glibc_arena *arena)
{
    for (size_t next = count; next-- > BIN_MAP_WORDS + BIN_WORDS + WORDS_BEFORE_BINS;) {
        size_t end = next - BIN_MAP_WORDS;
        size_t bin = end - BIN_WORDS;
        size_t top = bin - WORDS_BEFORE_BINS;

        if (!is_empty_bin(words, end - 2, address))
            continue;
        while (bin < end && words[bin] && words[bin] % GLIBC_WORD_BYTES == 0)
            bin++;
        *arena = (struct glibc_arena){top - MIN(top, GLIBC_FAST_BINS), top, end - BIN_WORDS, next};
        if (bin == end && words[top] && words[next])
            return true;
    }
    return false;
}

bool glibc_is_library(const struct maps_line *line)
{
    const char *name = text_base_name(line->path);

    return text_starts_with(name, "libc.so") || text_starts_with(name, "libc-2.");
}
