/* What the hooks do around a fork: the child registers at once, before it can confine itself. */
#ifndef DPROF_HOOKS_LIFECYCLE_HOOK_FORK_H
#define DPROF_HOOKS_LIFECYCLE_HOOK_FORK_H

void hook_fork_start(void);

#endif
