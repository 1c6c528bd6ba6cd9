/* Facts about the processor, and about Linux and glibc on it. Each processor's header defines the
 * same names; x86_64/machine.h explains them. ARCH_COMPAT_ names describe the 32-bit programs that
 * the same kernel runs. */
#ifndef DPROF_ARCH_MACHINE_H
#define DPROF_ARCH_MACHINE_H

#if defined __x86_64__ || defined __i386__
#include "arch/x86_64/machine.h"
#endif

#endif
