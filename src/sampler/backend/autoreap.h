/* Finds parents that ignore SIGCHLD or have set SA_NOCLDWAIT. The kernel drops their children's CPU
 * time, where it would otherwise add that to the parent's total. /proc doesn't show that flag, so
 * both are known by their effect. */
#ifndef DPROF_SAMPLER_BACKEND_AUTOREAP_H
#define DPROF_SAMPLER_BACKEND_AUTOREAP_H

#include "sampler/core/state.h"

/* For a thread that is being removed. It keeps the parent's `autoreaps` up to date, and sets the
 * sampler's `autoreaping_parent` once a brief child's time has been dropped. */
void autoreap_note_end(struct sampler *sampler, const struct thread *thread);

#endif
