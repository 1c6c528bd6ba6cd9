/* Records descriptors as they are opened and closed. Those of a child of vfork are its own, and are
 * left out. */
#ifndef DPROF_HOOKS_IO_DESCRIPTORS_H
#define DPROF_HOOKS_IO_DESCRIPTORS_H

#include "hooks/io/naming.h"
#include "hooks/unwind/stack.h"

static inline bool descriptors_want_names(void)
{
    return process_wants(COLLECTED_IO) && !thread_is_vfork_child();
}

/* Returns whether there is a descriptor, which the caller then names. It takes the place of any
 * that had its number. */
static inline bool descriptors_note_open(const struct arch_frame *frame, int fd)
{
    if (fd < 0 || thread_is_vfork_child())
        return false;
    stack_note_acquire(frame, ACQUIRED_DESCRIPTOR, (uint64_t)fd, 1);
    return process_wants(COLLECTED_IO);
}

/* Yields the descriptor, which may be -1, after running `naming` with that as `opened`. */
#define DESCRIPTORS_OPENED(fd, naming)                                                             \
    __extension__({                                                                                \
        int opened = (fd);                                                                         \
                                                                                                   \
        if (descriptors_note_open(ARCH_OWN_FRAME(), opened))                                       \
            (naming);                                                                              \
        opened;                                                                                    \
    })

/* The timestamp is from before the real call, or 0 if this comes before it. */
static inline void descriptors_note_close(uint64_t timestamp, int64_t first, int64_t last)
{
    if (first < 0 || first > last || thread_is_vfork_child())
        return;
    naming_forget(first, last);
    thread_note_release(timestamp, ACQUIRED_DESCRIPTOR, (uint64_t)first,
                        (uint64_t)(last - first) + 1);
}

#endif
