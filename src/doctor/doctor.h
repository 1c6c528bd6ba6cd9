/* Tries each thing that profiling needs, without sampling, stopping or loading anything. */
#ifndef DPROF_DOCTOR_DOCTOR_H
#define DPROF_DOCTOR_DOCTOR_H

#include <stdbool.h>
#include <sys/types.h>

#include "doctor/report.h"

/* Each returns whether some back end can sample: a command that dprof starts, or that process. To
 * be called while dprof has one thread. */
bool doctor_machine(const struct doctor_sink *sink);
bool doctor_process(const struct doctor_sink *sink, pid_t pid);

#endif
