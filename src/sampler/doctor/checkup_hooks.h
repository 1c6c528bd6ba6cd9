/* The part of the checkup that is about the hooks. It loads nothing into any process. */
#ifndef DPROF_SAMPLER_DOCTOR_CHECKUP_HOOKS_H
#define DPROF_SAMPLER_DOCTOR_CHECKUP_HOOKS_H

#include "sampler/doctor/checkup.h"

void checkup_hooks_here(const struct checkup_sink *sink);
void checkup_hooks_of(const struct checkup_sink *sink, pid_t pid, pid_t tid);

#endif
