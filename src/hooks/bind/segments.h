/* A loaded module's segments, and writing to the parts of them that are read-only. */
#ifndef DPROF_HOOKS_BIND_SEGMENTS_H
#define DPROF_HOOKS_BIND_SEGMENTS_H

#include <dlfcn.h>
#include <link.h>
#include <stdbool.h>

struct segments {
    const ElfW(Phdr) * items;
    size_t count; /* 0 if they can't be found */
    uintptr_t bias;
};

/* Pages that are made writable at the first need, until segments_close. */
struct window {
    uintptr_t start;
    uintptr_t end;
    int protection; /* that they have otherwise */
    bool is_open;
    bool was_refused; /* by the kernel */
};

static inline bool segments_is_program(const struct link_map *entry)
{
    return !entry->l_prev && !entry->l_name[0];
}

struct segments segments_find(const struct dl_find_object *found);
struct segments segments_of(const struct link_map *module);
/* The one of that type which holds the address, or for 0 the first. NULL if there is none. */
const ElfW(Phdr) *
    segments_search(const struct segments *segments, uint32_t type, uintptr_t address);

/* What the loader has made read-only after relocating it. It may be empty. */
struct window segments_relocated_window(const struct segments *segments);
/* The segment that holds the address, or nothing if that is writable anyway. */
struct window segments_window_at(const struct segments *segments, uintptr_t address);
/* Returns false if the kernel refuses. */
bool segments_open(struct window *window);
/* Changes a word, unless that has changed meanwhile. One outside the window must be writable. */
void segments_swap(struct window *window, uintptr_t *word, uintptr_t old, uintptr_t value);
/* Returns false if the kernel has ever refused to open it. */
bool segments_close(struct window *window);

#endif
