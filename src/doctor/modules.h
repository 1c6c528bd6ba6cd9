/* Whether a process's code will have names, lines and callers. */
#ifndef DPROF_DOCTOR_MODULES_H
#define DPROF_DOCTOR_MODULES_H

#include "doctor/report.h"
#include "target/target.h"

void doctor_modules(const struct doctor_sink *sink, struct target *target,
                    const struct thread *thread);

#endif
