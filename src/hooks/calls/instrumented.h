/* The hooks that code built with -finstrument-functions calls as each function starts and ends. */
#ifndef DPROF_HOOKS_CALLS_INSTRUMENTED_H
#define DPROF_HOOKS_CALLS_INSTRUMENTED_H

#include <stdbool.h>
#include <stdint.h>

void instrumented_start(void);
/* Ends the calls that the thread leaves by going on with that stack pointer, and perhaps those
 * that are inlined there. */
void instrumented_jump(uintptr_t sp, bool leaves_inlined);

#endif
