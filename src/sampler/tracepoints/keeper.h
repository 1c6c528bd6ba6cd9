/* Closing a tracepoint's last event takes the kernel some 50 ms. A keeper is an idle event on dprof
 * itself, which outlasts the others and is then closed by a thread of its own. */
#ifndef DPROF_SAMPLER_TRACEPOINTS_KEEPER_H
#define DPROF_SAMPLER_TRACEPOINTS_KEEPER_H

#include "sampler/tracepoints/tracepoint.h"

/* Returns a descriptor, or -1 with the cause in errno. */
int keeper_open(const struct tracepoint *point);
/* Sets it to -1, which it may be already. */
void keeper_close(int *fd);

#endif
