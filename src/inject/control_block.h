/* Deals with hooks that a process already has, by reading and writing their struct hook_control. No
 * thread is stopped. The inspection must have found it. */
#ifndef DPROF_INJECT_CONTROL_BLOCK_H
#define DPROF_INJECT_CONTROL_BLOCK_H

#include "base/error.h"
#include "loading/inspection.h"

enum control_state {
    CONTROL_LOST,      /* the process has ended, or become another program */
    CONTROL_BUSY,      /* it is too early to tell */
    CONTROL_FREE,      /* they can be woken */
    CONTROL_REQUESTED, /* they will wake at the process's next hooked call */
    CONTROL_ANSWERED,  /* they have woken, or tried to */
    CONTROL_DENIED,    /* the error says why, starting with the name */
};

/* `token` is that of dprof's own setting. */
enum control_state control_block_read(const struct inspection *inspection, uint64_t token,
                                      struct hook_control *control, const char *name,
                                      struct error *error);
/* Both are for preloaded hooks. */
bool control_block_request(const struct inspection *inspection, const struct hook_request *request);
void control_block_withdraw(const struct inspection *inspection);
/* Makes the next hooked call attend to what is due. */
bool control_block_ring(const struct inspection *inspection);

#endif
