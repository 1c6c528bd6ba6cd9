#include "procfs/memory/pagemap.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/os/io.h"
#include "procfs/files.h"

/* See the kernel's admin-guide/mm/pagemap. */
enum {
    BIT_EXCLUSIVE = 56,
    BIT_FILE = 61,
    BIT_SWAPPED = 62,
    BIT_PRESENT = 63,
};

int pagemap_open(pid_t tid)
{
    return open(PROCFS_PATH("%d/pagemap", tid), O_RDONLY | O_CLOEXEC);
}

bool pagemap_read(int fd, uint64_t first, size_t count, struct page_states *states)
{
    uint64_t entries[PAGEMAP_GROUP_PAGES];

    *states = (struct page_states){0};
    if (!io_read_at(fd, entries, count * sizeof *entries, first * sizeof *entries))
        return false;
    for (size_t page = 0; page < count; page++) {
        if (!(entries[page] >> BIT_SWAPPED))
            continue;
        states->present.words[page / 64] |= (entries[page] >> BIT_PRESENT) << page % 64;
        states->swapped.words[page / 64] |= (entries[page] >> BIT_SWAPPED & 1) << page % 64;
        states->exclusive.words[page / 64] |= (entries[page] >> BIT_EXCLUSIVE & 1) << page % 64;
        states->file.words[page / 64] |= (entries[page] >> BIT_FILE & 1) << page % 64;
    }
    return true;
}

uint64_t pagemap_count_bytes(int fd, uint64_t start, uint64_t end)
{
    uint64_t page_bytes = (uint64_t)getpagesize();
    uint64_t bytes = 0;
    struct page_states states;

    for (uint64_t first = start / page_bytes; first * page_bytes < end;
         first += PAGEMAP_GROUP_PAGES) {
        size_t count = MIN((end - 1) / page_bytes + 1 - first, PAGEMAP_GROUP_PAGES);

        if (!pagemap_read(fd, first, count, &states))
            break;
        for (uint64_t page = first; page < first + count; page++)
            if (page_bits_has(&states.present, page - first))
                bytes += MIN((page + 1) * page_bytes, end) - MAX(page * page_bytes, start);
    }
    return bytes;
}
