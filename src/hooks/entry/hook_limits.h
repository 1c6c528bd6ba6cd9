/* The hooks for limits on memory, which the hooks' own is not to count against. */
#ifndef DPROF_HOOKS_ENTRY_HOOK_LIMITS_H
#define DPROF_HOOKS_ENTRY_HOOK_LIMITS_H

/* For after a call that may have changed that resource's limit. */
void hook_limits_note_change(long resource);

#endif
