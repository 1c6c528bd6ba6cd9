/* The variables that gave a program the hooks are taken out of its environment as it starts. A
 * program that it runs then gets the library only from a hook that has checked that program. */
#ifndef DPROF_HOOKS_EXEC_ENVIRONMENT_H
#define DPROF_HOOKS_EXEC_ENVIRONMENT_H

#include <stdbool.h>

/* Entries are taken out in pairs. This one makes up for an LD_PRELOAD that has to stay. */
#define ENVIRONMENT_FILLER "DPROF_FILLER"

/* `first` is the list that the kernel has put on the stack. */
void environment_clean(char **first);
/* Both are for arguments that a system call is yet to check. The second takes NULL. */
bool environment_can_read_text(const char *text);
bool environment_can_read(char *const *environment);

#endif
