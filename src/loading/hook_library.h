/* The files of the hooks: where they are, and which programs can have them. */
#ifndef DPROF_LOADING_HOOK_LIBRARY_H
#define DPROF_LOADING_HOOK_LIBRARY_H

#include "base/error.h"
#include "base/vec.h"
#include "preflight/program_kind.h"

#define HOOK_PRELOAD_ADVICE                                                                        \
    "start it with `dprof run -- COMMAND`, whose hooks need no loading later"

/* For loading into a running process. A zeroed one is empty. */
struct hook_library {
    char *path;
    byte_vec image; /* as much of the file as the loader reads */
    byte_vec stub;  /* as in abi/stub_call.h */
};

/* Both return a path, which the caller frees, or NULL. The second's error says why the command
 * can't have the hooks preloaded. */
char *hook_library_find(bool is_compat);
char *hook_library_choose(char *const *command, struct error *error);

/* Does nothing if it has been read already. */
bool hook_library_read(struct hook_library *library, bool is_compat);
void hook_library_free(struct hook_library *library);

/* Says why a program of that kind goes without hooks, and returns false. */
bool hook_library_explain(enum program_kind kind, const char *name, struct error *error);

#endif
