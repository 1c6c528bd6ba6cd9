/* Deals with hooks that a process already has, by reading and writing their struct hook_control. No
 * thread is stopped. The inspection must have found it. */
#ifndef DPROF_INJECT_CONTROL_BLOCK_H
#define DPROF_INJECT_CONTROL_BLOCK_H

#include "base/error.h"
#include "loading/inspection.h"

enum contact_state {
    CONTACT_LOST,     /* the process has ended, or become another program */
    CONTACT_BUSY,     /* it is too early to tell */
    CONTACT_FREE,     /* they can be woken */
    CONTACT_ASKED,    /* they will wake at the process's next hooked call */
    CONTACT_ANSWERED, /* they have woken, or tried to */
    CONTACT_DENIED,   /* the error says why, starting with the name */
};

/* `token` is that of dprof's own setting. */
enum contact_state hook_contact_look(const struct inspection *inspection, uint64_t token,
                                     struct hook_control *control, const char *name,
                                     struct error *error);
/* Both are for preloaded hooks. */
bool hook_contact_ask(const struct inspection *inspection, const struct hook_request *request);
void hook_contact_withdraw(const struct inspection *inspection);
/* Makes the next hooked call attend to what is due. */
bool hook_contact_ring(const struct inspection *inspection);

#endif
