/* Follows how a program confines itself, after which a system call or a reading of the processor's
 * counter could end it. Each filter is read as it is installed, and tried on the hooks' own calls.
 */
#ifndef DPROF_HOOKS_CORE_SANDBOX_H
#define DPROF_HOOKS_CORE_SANDBOX_H

#include <linux/filter.h>
#include <stdbool.h>
#include <stdint.h>

/* Returns how many filters the program has inherited. */
uint32_t sandbox_start(void);

/* A filter may follow, by a way that the hooks don't see. */
void sandbox_expect(void);
/* Both come around the call that installs a filter. `program` is NULL if that has failed. */
void sandbox_before_filter(bool is_for_all_threads);
void sandbox_after_filter(const struct sock_fprog *program);
/* For a program that gives up the counter, and one that traps its own calls. Strict mode is both.
 */
void sandbox_lose_clock(void);
void sandbox_lose_calls(void);

/* For work as in kernel_begin_work. Whether every filter is one under which the hooks can run in
 * another program, where they could not read it. */
bool sandbox_is_harmless(void);

#endif
