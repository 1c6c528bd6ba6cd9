/* Works out a frame pointer from the stack pointer, by following a function's code from its
 * prologue along every path. It keeps no state. */
#ifndef DPROF_UNWIND_FRAME_DEPTH_H
#define DPROF_UNWIND_FRAME_DEPTH_H

#include "arch/instruction.h"

/* Finds fp - sp at the instruction that holds `position`, in the code of one whole function. Fails
 * if that isn't a constant, as after alloca, or if no path to it sets the frame pointer. */
bool frame_depth_find(const struct machine_code *function, size_t position, uint32_t *depth_bytes);

#endif
