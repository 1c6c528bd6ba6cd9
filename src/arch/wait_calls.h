/* What a system call waits for. */
#ifndef DPROF_ARCH_WAIT_CALLS_H
#define DPROF_ARCH_WAIT_CALLS_H

#include "procfs/task.h"

enum {
    ARCH_SIGNAL_RETURN_BYTES = 12,
};

enum call_class {
    CLASS_OTHER,
    CLASS_TRANSFER,    /* data, on the descriptor in its first argument */
    CLASS_ACCEPT,      /* a connection to that descriptor */
    CLASS_FILE_LOCK,   /* a lock on that descriptor */
    CLASS_SOCKET_CALL, /* the first argument picks a call, and the second points to its own */
    CLASS_ASYNC_IO,    /* requests that were submitted earlier */
    CLASS_POLL,        /* an array of struct pollfd, and its length */
    CLASS_EVENTS,      /* any of many descriptors */
    CLASS_FUTEX,
    CLASS_SEMAPHORE,
    CLASS_TIMER,
    CLASS_SIGNAL,
    CLASS_CHILD,
};

/* `is_compat` picks the numbers of 32-bit code. */
enum call_class arch_call_class(long number, bool is_compat);
/* Whether it is a wait that has done nothing yet, so that a stop can't cut it short. */
bool arch_call_is_plain_wait(const struct blocked_call *call, bool is_compat);
/* Whether the code at a caller's frame is what a signal handler returns to. */
bool arch_is_signal_return(const uint8_t code[ARCH_SIGNAL_RETURN_BYTES]);

#endif
