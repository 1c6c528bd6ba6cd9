/* For test programs that confine themselves with seccomp. */
#ifndef DPROF_TESTS_FILTER_H
#define DPROF_TESTS_FILTER_H

#include "sites.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>

static inline void install_filter(struct sock_fprog program)
{
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0);
}

#endif
