/* Reads a blocked thread. Rounds come too late for a very brief wait, so this can also watch for
 * one to recur, within a budget. */
#ifndef DPROF_SAMPLER_OFFCPU_READINGS_H
#define DPROF_SAMPLER_OFFCPU_READINGS_H

#include "sampler/offcpu/state.h"

/* As blocked_stack_read, into the thread's own reading. If the thread woke too soon for its callers
 * to be known, it waits for the same call again. */
bool readings_take(struct offcpu_state *state, struct thread *thread);
/* Reads a thread with records each time that it blocks, for some milliseconds, and calls `note`
 * after each reading. */
void readings_watch(struct offcpu_state *state, struct thread *thread,
                    void (*note)(struct offcpu_state *state, struct thread *thread));

#endif
