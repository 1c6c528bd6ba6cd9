/* The timeouts that start again when a stop interrupts their wait. The kernel itself keeps those of
 * sleeps, futexes, poll and select. */
#ifndef DPROF_TRACER_RESTART_TIMEOUT_H
#define DPROF_TRACER_RESTART_TIMEOUT_H

#include "arch/system_call.h"

enum {
    TIMEOUT_EPOLL_ARGUMENT = 3, /* in milliseconds */
};

enum timeout_kind {
    TIMEOUT_NONE,
    TIMEOUT_KNOWN,
    TIMEOUT_UNKNOWN, /* there may be one, or a stop may end the wait with what it has so far */
};

struct timeout {
    enum timeout_kind kind;
    uint64_t length_ns;
    int64_t result; /* of the call when it expires */
};

struct timeout timeout_find(const struct system_call *call);

#endif
