/* Walks a stack whose bounds are unknown: a fiber's, or an alternate signal stack. It reads a page
 * only after the kernel has, and takes only callers that the code confirms. */
#ifndef DPROF_HOOKS_UNWIND_FOREIGN_STACK_H
#define DPROF_HOOKS_UNWIND_FOREIGN_STACK_H

#include "hooks/unwind/walk.h"

/* Both return false if the pool is full. The first adds all frames to an empty walk. */
bool foreign_stack_walk(struct buffer *buffer, struct cursor cursor, struct walk *walk);
/* A fiber's stack may lie within the thread's own. This cuts a walk of that at the fiber's exit. */
bool foreign_stack_cut(struct buffer *buffer, struct walk *walk);

#endif
