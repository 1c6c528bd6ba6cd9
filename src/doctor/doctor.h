/* Tries each thing that profiling needs, without sampling or stopping anything. */
#ifndef DPROF_DOCTOR_DOCTOR_H
#define DPROF_DOCTOR_DOCTOR_H

#include <sys/types.h>

#include "base/error.h"

enum verdict {
    VERDICT_WORKS,
    VERDICT_LIMITED,
    VERDICT_FAILS,
};

struct doctor_sink {
    /* Unless it works, the text ends with the remedy. */
    void (*report)(void *context, enum verdict verdict, const char *subject, const char *text);
    void *context;
};

void doctor_report(const struct doctor_sink *sink, enum verdict verdict, const char *subject,
                   const char *format, ...) __attribute__((format(printf, 4, 5)));

/* Each returns whether some back end can sample: a command that dprof starts, or that process. To
 * be called while dprof has one thread. */
bool doctor_machine(const struct doctor_sink *sink);
bool doctor_process(const struct doctor_sink *sink, pid_t pid);

#endif
