/* Reads a command that starts a program through the loader, as `ld.so --argv0 x ./program`. */
#ifndef DPROF_PREFLIGHT_LOADER_COMMAND_H
#define DPROF_PREFLIGHT_LOADER_COMMAND_H

#include <stdbool.h>

struct loader_command {
    const char *program; /* NULL if there is none */
    /* The loader just runs the file at that path: it isn't only to list or check something, needn't
     * search for the program, and gets no option that may do anything. */
    bool is_plain;
};

/* `arguments` starts with the loader, and may be NULL. */
struct loader_command loader_command_parse(char *const *arguments);

#endif
