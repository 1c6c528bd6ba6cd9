/* The hooks for starting programs. Each program gets the library for its word size, or none if that
 * could break it. They use only the stack, since they may run after vfork or in a signal handler.
 */
#ifndef DPROF_HOOKS_HOOK_EXEC_H
#define DPROF_HOOKS_HOOK_EXEC_H

/* libc starts a shell out of the hooks' sight, with the process's own environment. If the library
 * named there doesn't suit the shell, this rewrites the variable in place. */
void hook_exec_prepare_shell(void);

#endif
