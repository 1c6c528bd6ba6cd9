/* The part of the checkup that is about the hooks. It loads nothing into any process. */
#ifndef DPROF_DOCTOR_DOCTOR_HOOKS_H
#define DPROF_DOCTOR_DOCTOR_HOOKS_H

#include "doctor/doctor.h"

void checkup_hooks_here(const struct checkup_sink *sink);
void checkup_hooks_of(const struct checkup_sink *sink, pid_t pid, pid_t tid);

#endif
