/* Reads a blocked thread. Rounds come too late for a very brief wait, so this can also watch for
 * one to recur, within a budget. */
#ifndef DPROF_SAMPLER_OFFCPU_READINGS_H
#define DPROF_SAMPLER_OFFCPU_READINGS_H

#include "sampler/offcpu/state.h"

/* As blocked_stack_read, into the thread's own reading. If the thread woke too soon for its callers
 * to be known, it waits for the same call again. */
bool readings_take(struct offcpu_state *state, struct thread *thread);
/* Waits for a thread with records to block at none of its known places, and reads it there. Returns
 * whether it did. */
bool readings_seek_new_place(struct offcpu_state *state, struct thread *thread);

#endif
