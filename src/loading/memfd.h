/* Opens another process's memory file through a link in /proc, for writing. The process chooses
 * what the link leads to, and dprof may be root. So anything else gives -1, unopened. */
#ifndef DPROF_LOADING_MEMFD_H
#define DPROF_LOADING_MEMFD_H

#include <stdint.h>
#include <sys/types.h>

int memfd_open_descriptor(pid_t tid, int64_t fd);
/* For the one that is mapped from that address on. */
int memfd_open_mapping(pid_t tid, uint64_t address);

#endif
