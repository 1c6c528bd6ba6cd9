/* Reads from a lock in the target's memory which thread holds it. glibc's mutexes and write locks
 * tell that, and so does any robust or priority-inheriting futex. */
#ifndef DPROF_SAMPLER_BLOCKED_LOCK_OWNER_H
#define DPROF_SAMPLER_BLOCKED_LOCK_OWNER_H

#include "sampler/core/wait_site.h"

/* For the lock that the thread waits for. NULL unless that names a thread of the target. */
struct thread *lock_owner_find(struct target *target, struct thread *waiter,
                               const struct wait_cause *cause);

#endif
