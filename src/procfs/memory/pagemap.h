/* Which of a process's pages are resident, from /proc/PID/pagemap. Reading it touches no page. */
#ifndef DPROF_PROCFS_MEMORY_PAGEMAP_H
#define DPROF_PROCFS_MEMORY_PAGEMAP_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

enum {
    PAGEMAP_GROUP_PAGES = 512, /* a group is aligned, as a page table or a huge page is */
    PAGEMAP_GROUP_WORDS = PAGEMAP_GROUP_PAGES / 64,
};

/* A bit for each page of a group. */
struct page_bits {
    uint64_t words[PAGEMAP_GROUP_WORDS];
};

struct page_states {
    struct page_bits present;
    struct page_bits swapped;
    struct page_bits exclusive; /* no other mapping has it */
    struct page_bits file;      /* or shared memory */
};

static inline bool page_bits_has(const struct page_bits *bits, size_t page)
{
    return bits->words[page / 64] >> page % 64 & 1;
}

/* Returns a descriptor, or -1. It shows the memory that the process had before any later exec. */
int pagemap_open(pid_t tid);
/* `first` is a page's number. Its bit is the lowest, and those from `count` on are clear. */
bool pagemap_read(int fd, uint64_t first, size_t count, struct page_states *states);
/* The resident bytes between two addresses. */
uint64_t pagemap_count_bytes(int fd, uint64_t start, uint64_t end);

#endif
