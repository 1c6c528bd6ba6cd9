/* Sees the calls to malloc, calloc, realloc and free that no binding leads to a hook: those through
 * a pointer from before an attach, and those to a libc other than the allocator's. */
#ifndef DPROF_HOOKS_HEAP_HEAP_DETOURS_H
#define DPROF_HOOKS_HEAP_HEAP_DETOURS_H

#include <link.h>
#include <stdbool.h>

/* For the allocator. One thread at a time may call it. */
void heap_detours_switch(bool is_on);
/* Whether pointers to that function are to stay as they are: its detour sees their calls, or it is
 * `free`, with which programs compare the destructors that they are given. */
bool heap_detours_keep_address(uintptr_t function);
/* Whether every call to `free` and `realloc` reaches a hook. */
bool heap_detours_see_releases(void);
/* For the libc of a namespace, which the caller keeps loaded. Its detours stay. */
void heap_detours_add_libc(const struct link_map *libc, size_t namespace_id);

#endif
