/* The tracer's own process: it takes dprof's requests, and attends to the threads that it traces.
 */
#ifndef DPROF_TRACER_SERVER_SERVER_H
#define DPROF_TRACER_SERVER_SERVER_H

#include <sys/types.h>

/* For a fork of dprof. `child` is the command that it has started, or 0. */
_Noreturn void server_run(int socket_fd, pid_t child);

#endif
