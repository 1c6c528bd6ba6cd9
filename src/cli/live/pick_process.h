/* Has the user pick a process on the screen. */
#ifndef DPROF_CLI_LIVE_PICK_PROCESS_H
#define DPROF_CLI_LIVE_PICK_PROCESS_H

#include <sys/types.h>

#include "base/error.h"

/* Sets `pid`, to 0 if the user quits. To be called while there is one thread. */
bool pick_process(pid_t *pid, struct error *error);

#endif
