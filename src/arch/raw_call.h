/* A system call that reaches no hook, is no cancellation point, and leaves errno alone.
 * ARCH_SYS_ names stand for the calls that differ between processors. */
#ifndef DPROF_ARCH_RAW_CALL_H
#define DPROF_ARCH_RAW_CALL_H

#include <linux/audit.h>
#include <sys/syscall.h>

/* Arguments that are left out are 0. Both yield an errno below 0 on failure. */
#define RAW_CALL(number, ...) raw_call((number), (const long[6]){__VA_ARGS__})

#if defined __x86_64__
#include "arch/x86_64/raw_call.h"
#elif defined __i386__
#include "arch/i386/raw_call.h"
#endif

#endif
