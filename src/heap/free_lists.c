#include "heap/free_lists.h"

#include "base/clock.h"
#include "base/os/io.h"
#include "procfs/memory/pagemap.h"
#include "procfs/remote_memory.h"

enum {
    MAX_ARENAS = 4096,
    MAX_DATA_BYTES = 256 * 1024,
    WINDOW_BYTES = 4096,
    WHOLLY_RESIDENT_BYTES = 8192, /* a smaller chunk shares each of its pages with a header */
};

struct chunk {
    uint64_t size_word;
    uint64_t forward;
    uint64_t back;
};

/* Neighbours in a list are often neighbours in memory. */
struct reader {
    int memory_fd;
    int pagemap_fd;
    uint64_t window_start;
    uint8_t window[WINDOW_BYTES];
};

static void add_arena(struct free_lists *free_lists, const uint64_t *words, uint64_t address,
                      struct glibc_arena arena)
{
    vec_push(&free_lists->lists, (struct free_list){.chunk = words[arena.top]});
    for (size_t i = 0; arena.fast_bins + GLIBC_FAST_BINS == arena.top && i < GLIBC_FAST_BINS; i++)
        if (words[arena.fast_bins + i])
            vec_push(&free_lists->lists,
                     (struct free_list){.chunk = words[arena.fast_bins + i],
                                        .size_bytes =
                                            GLIBC_LEAST_CHUNK_BYTES + i * GLIBC_ALIGNMENT_BYTES});
    for (size_t i = arena.bins; i < arena.bins + 2 * (size_t)GLIBC_BINS; i += 2) {
        uint64_t bin = address + i * GLIBC_WORD_BYTES - GLIBC_HEADER_BYTES;

        if (words[i] != bin)
            vec_push(&free_lists->lists, (struct free_list){words[i], bin, bin, 0});
    }
}

bool free_lists_start(struct free_lists *free_lists, pid_t tid, uint64_t start, uint64_t end)
{
    size_t size_bytes = MIN(end - start, MAX_DATA_BYTES);
    AUTO_FREE uint64_t *words = memory_zeroed(MAX(size_bytes, GLIBC_ARENA_BYTES), 1);
    int fd = remote_memory_open(tid);
    uint64_t address = start;
    struct glibc_arena arena;

    free_lists->lists.count = free_lists->sum_bytes = 0;
    for (size_t count = 0; count < MAX_ARENAS && (!count || address < start || address >= end) &&
                           io_read_at(fd, words, size_bytes, address) &&
                           glibc_find_arena(words, size_bytes / GLIBC_WORD_BYTES, address, &arena);
         count++) {
        add_arena(free_lists, words, address, arena);
        address = words[arena.next];
        size_bytes = GLIBC_ARENA_BYTES;
    }
    io_close(&fd);
    return free_lists->lists.count != 0;
}

static bool read_chunk(struct reader *reader, uint64_t address, struct chunk *chunk)
{
    uint64_t start = address + GLIBC_WORD_BYTES;
    uint64_t offset = start % WINDOW_BYTES;

    if (!address || address % GLIBC_ALIGNMENT_BYTES)
        return false;
    if (offset + sizeof *chunk > WINDOW_BYTES)
        return io_read_at(reader->memory_fd, chunk, sizeof *chunk, start);
    if (reader->window_start != start - offset) {
        reader->window_start = start - offset;
        if (!io_read_at(reader->memory_fd, reader->window, WINDOW_BYTES, start - offset))
            memset(reader->window, 0, WINDOW_BYTES);
    }
    memcpy(chunk, reader->window + offset, sizeof *chunk);
    return glibc_chunk_bytes(chunk->size_word) >= GLIBC_LEAST_CHUNK_BYTES;
}

/* Whether links are mixed with their address shows in which reading leads to a like chunk. */
static uint64_t follow_fast_link(struct reader *reader, const struct free_list *list, uint64_t link)
{
    uint64_t revealed = glibc_reveal_link(link, list->chunk + GLIBC_HEADER_BYTES);
    struct chunk next;

    return !revealed || (link && read_chunk(reader, revealed, &next) &&
                         glibc_chunk_bytes(next.size_word) == list->size_bytes)
               ? revealed
               : link;
}

/* Returns the resident bytes of the list's next chunk. A list that has ended gets the chunk 0. */
static uint64_t step(struct reader *reader, struct free_list *list, uint64_t most_bytes)
{
    uint64_t address = list->chunk;
    struct chunk chunk = {0};
    bool is_read = read_chunk(reader, address, &chunk);
    uint64_t size_bytes = glibc_chunk_bytes(chunk.size_word);

    if (!is_read || (list->end && chunk.back != list->previous) ||
        (list->size_bytes && size_bytes != list->size_bytes) ||
        size_bytes / 4 > MAX(most_bytes, GLIBC_HEAP_BYTES)) {
        list->chunk = 0;
        return 0;
    }
    list->chunk = list->size_bytes ? follow_fast_link(reader, list, chunk.forward)
                  : list->end && chunk.forward != list->end ? chunk.forward
                                                            : 0;
    list->previous = address;
    return size_bytes < WHOLLY_RESIDENT_BYTES
               ? size_bytes
               : pagemap_count_bytes(reader->pagemap_fd, address, address + size_bytes);
}

void free_lists_follow(struct free_lists *free_lists, pid_t tid, uint64_t most_bytes,
                       uint64_t deadline_ns)
{
    struct reader reader = {.memory_fd = remote_memory_open(tid), .pagemap_fd = pagemap_open(tid)};

    while (free_lists->lists.count && clock_now_ns() < deadline_ns) {
        free_lists->sum_bytes += step(&reader, &vec_last(&free_lists->lists), most_bytes);
        free_lists->lists.count -= !vec_last(&free_lists->lists).chunk;
        if (free_lists->sum_bytes > most_bytes) {
            free_lists->sum_bytes = most_bytes;
            free_lists->lists.count = 0;
        }
    }
    io_close(&reader.memory_fd);
    io_close(&reader.pagemap_fd);
}
