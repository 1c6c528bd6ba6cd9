/* Signals as events on a descriptor, and the other settings of dprof's own process that a launched
 * command must not inherit. */
#ifndef DPROF_BASE_OS_SIGNALS_H
#define DPROF_BASE_OS_SIGNALS_H

#include <signal.h>
#include <stdint.h>
#include <sys/resource.h>

#include "base/error.h"

enum signal_meaning {
    SIGNAL_NONE,
    SIGNAL_QUIT,
    SIGNAL_RESIZE,
    SIGNAL_SUSPEND,
    SIGNAL_SAVE,
};

struct signals {
    int fd;
    int save_number;
    int last_number; /* of the latest signal that asked dprof to quit */
    uint64_t last_ns;
    bool was_from_kill; /* a process sent it, so the terminal's other processes didn't get it */

    sigset_t old_mask;
    struct sigaction old_actions[4];
    struct rlimit old_file_limit;
};

/* To be called while there is one thread. It also raises the limit on descriptors.
 * `save_signal` is one to take as SIGNAL_SAVE, or 0. */
bool signals_open(struct signals *signals, int save_signal, struct error *error);
void signals_close(struct signals *signals);
/* For a child between fork and exec; the context is the structure. */
void signals_restore(const void *context);

/* Never blocks. */
enum signal_meaning signals_take(struct signals *signals);
/* Stops the process as Ctrl-Z would have, and returns when it is continued. */
void signals_suspend(void);

#endif
