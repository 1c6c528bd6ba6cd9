/* Wakes the hooks for a dprof, and puts them back to sleep when that stops or dies. One thread at a
 * time does so, from whichever hook it is in, and no other waits for it.
 *
 * Other threads may be anywhere in a hook meanwhile. So nothing is freed that they could reach, and
 * whatever they find of the old state or the new is safe to use. */
#ifndef DPROF_HOOKS_LIFECYCLE_WAKING_H
#define DPROF_HOOKS_LIFECYCLE_WAKING_H

#include <pthread.h>

#include "abi/hook_control.h"

/* For the start of a program that has been given a setting. */
bool waking_join(const struct hook_setting *setting);
/* Tells dprof of the calling thread, and of what each resource finds in place. */
void waking_announce(bool is_new_program);
/* Does what is due, unless this is no moment for it. It leaves errno alone. */
void waking_handle_pending(void);
/* The same for the stub, which holds the loader's lock. Returns a descriptor as in STUB_MADE_POOL.
 */
int waking_serve(const struct hook_request *request, pthread_mutex_t *loader_lock);
/* For after a call that may have changed that RLIMIT_ limit. If the hooks now exceed their share of
 * it, they end for good, and unmap what they have. */
void waking_check_limit(long limit);

#endif
