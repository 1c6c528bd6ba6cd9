/* System calls for the hooks' own needs. They reach no hook, are no cancellation points, and leave
 * errno as it was. None is made that a seccomp filter of the program's forbids.
 *
 * Filters belong to threads, but what one forbids is given up in all. */
#ifndef DPROF_HOOKS_SYS_KERNEL_H
#define DPROF_HOOKS_SYS_KERNEL_H

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#include "arch/machine.h"
#include "preflight/own_calls.h"

#define KERNEL_PAGE_ALIGNED __attribute__((aligned(ARCH_MAX_PAGE_BYTES)))

static inline uint64_t kernel_whole_pages(uint64_t size_bytes)
{
    return (size_bytes + arch_page_bytes() - 1) & -(uint64_t)arch_page_bytes();
}

/* The call must be in `own_calls`. It yields an errno below 0 on failure, and EPERM if forbidden.
 */
#define KERNEL_CALL(number, ...)                                                                   \
    kernel_call((number), (const long[OWN_CALL_ARGUMENTS]){__VA_ARGS__})

long kernel_call(long number, const long arguments[OWN_CALL_ARGUMENTS]);
/* For a call whose arguments make no difference to that. */
bool kernel_allows(long number);
void kernel_nap(long length_ns);
/* Whether the program could read those bytes. It is false if that can't be found out. */
bool kernel_can_read(const void *bytes, size_t size_bytes);

/* Whether a filter is known or suspected to forbid calls. */
bool kernel_is_confined(void);
void kernel_forbid(uint64_t calls); /* with a bit for each of `own_calls` */
/* While a filter that the hooks haven't seen is suspected, only basic calls are made. */
void kernel_suspect(bool is_suspected);
/* Between the two, no other thread starts a call. The first can wait for those that have. */
void kernel_pause(bool waits);
void kernel_resume(void);

/* For work that takes many calls. It fails if any is forbidden. Otherwise a filter for all threads
 * waits until kernel_end_work. With `insists`, every call is made until then, so no signal handler
 * may jump out. */
bool kernel_begin_work(bool insists);
void kernel_end_work(void);

#endif
