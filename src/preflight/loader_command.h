/* Reads a command that starts a program through glibc's loader, as `ld.so --argv0 x ./program`. */
#ifndef DPROF_PREFLIGHT_LOADER_COMMAND_H
#define DPROF_PREFLIGHT_LOADER_COMMAND_H

/* Returns the program's path. It is NULL if the loader is only to list or check something, if it
 * would have to search for the program, or if it gets an option that may do anything. */
const char *loader_command_find_program(char *const *arguments);

#endif
