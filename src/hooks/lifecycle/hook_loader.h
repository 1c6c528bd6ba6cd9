/* The hooks for the loader's functions, through which a program can get round the other hooks. */
#ifndef DPROF_HOOKS_LIFECYCLE_HOOK_LOADER_H
#define DPROF_HOOKS_LIFECYCLE_HOOK_LOADER_H

/* Tells dprof if the process has used dlmopen. */
void hook_loader_note_namespaces(void);

#endif
