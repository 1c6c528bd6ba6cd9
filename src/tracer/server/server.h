/* The tracer's main loop: it takes dprof's requests, and handles the stops of its tracees. */
#ifndef DPROF_TRACER_SERVER_SERVER_H
#define DPROF_TRACER_SERVER_SERVER_H

#include <sys/types.h>

/* For a fork of dprof. `child` is the command that it has started, or 0. */
_Noreturn void server_run(int socket_fd, pid_t child);

#endif
