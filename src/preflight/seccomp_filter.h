/* Works out what a seccomp filter would say to a call, without making it. It allocates nothing. */
#ifndef DPROF_PREFLIGHT_SECCOMP_FILTER_H
#define DPROF_PREFLIGHT_SECCOMP_FILTER_H

#include <linux/filter.h>

#include "preflight/own_calls.h"

/* Whether it plainly allows the call, from any address and whatever the arguments that aren't
 * fixed. A filter that is malformed, or too tangled to follow, allows nothing. */
bool seccomp_filter_allows(const struct sock_filter *steps, size_t step_count,
                           const struct own_call *call);

#endif
