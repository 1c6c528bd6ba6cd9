/* Whether a process's code will have names, lines and callers. */
#ifndef DPROF_SAMPLER_DOCTOR_CHECKUP_MODULES_H
#define DPROF_SAMPLER_DOCTOR_CHECKUP_MODULES_H

#include "sampler/doctor/checkup.h"
#include "sampler/target/target.h"

void checkup_modules(const struct checkup_sink *sink, struct target *target,
                     const struct thread *thread);

#endif
