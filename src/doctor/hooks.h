/* Whether the hooks are installed, and can be attached to a process. It loads nothing. */
#ifndef DPROF_DOCTOR_HOOKS_H
#define DPROF_DOCTOR_HOOKS_H

#include <sys/types.h>

#include "doctor/report.h"

void doctor_hooks_here(const struct doctor_sink *sink);
void doctor_hooks_of(const struct doctor_sink *sink, pid_t pid, pid_t tid);

#endif
