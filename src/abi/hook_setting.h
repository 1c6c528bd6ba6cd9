/* How a program gets the hooks: two variables in its environment. dprof sets them for the command,
 * and the hooks for each program that it runs. They are added at the end, and the loader takes the
 * last of two with one name, so the user's own stay as they are. Nothing here allocates, so it is
 * safe after vfork. */
#ifndef DPROF_ABI_HOOK_SETTING_H
#define DPROF_ABI_HOOK_SETTING_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "abi/resources.h"

#define HOOK_LIBRARY "libdprof-hooks.so"
#define HOOK_COMPAT_LIBRARY "libdprof-hooks32.so"
#define HOOK_VARIABLE "DPROF_HOOKS"
#define HOOK_NO_SETTING HOOK_VARIABLE "=" /* for hooks that are to sleep */
#define HOOK_PRELOAD_VARIABLE "LD_PRELOAD"

enum {
    HOOK_SETTING_BYTES = 160, /* as a variable, with its name */
};

/* A setting's flags are these, and the bits of enum collected for the resources to record. */
enum {
    HOOK_IS_EXACT = 1 << 16,
    HOOK_USES_COUNTER = 1 << 17,  /* as in timestamp_read */
    HOOK_TRACES_RINGS = 1 << 18,  /* dprof may be able to trace io_uring */
    HOOK_STAYS = 1 << 19,         /* when they sleep, the hooks still go on to new programs */
    HOOK_WAITS_AT_EXIT = 1 << 20, /* for a scan of the heap */
};

struct hook_setting {
    uint64_t version; /* of the pool */
    uint64_t flags;
    uint64_t cycles_per_us;
    uint64_t pid; /* dprof's, and its descriptor for the pool */
    uint64_t fd;
    uint64_t socket; /* names where a process that can't open that sends a pool of its own */
    uint64_t token;  /* a secret that comes with such a pool */
};

/* The message that carries the descriptor of a pool, or of a library that is about to be loaded. */
struct hook_greeting {
    uint64_t token;
    uint64_t pid; /* as the sender knows it; 0 with a library */
};

struct sockaddr_un;

/* Both deal with the whole variable, name and all. */
void hook_setting_format(const struct hook_setting *setting, char text[HOOK_SETTING_BYTES]);
bool hook_setting_parse(const char *text, struct hook_setting *setting);
/* Returns the length of the address. */
unsigned hook_setting_address(const struct hook_setting *setting, struct sockaddr_un *address);
/* Writes a number without a terminator, and returns its end. */
char *hook_setting_put_number(char *text, uint64_t number, unsigned base);
/* Reads one, and moves the text past it. strtol would need the glibc that it was built with. */
uint64_t hook_setting_take_number(const char **text, unsigned base);

/* The entry for a variable, name and all, or NULL. `environment` may be NULL. */
const char *hook_environment_find(char *const *environment, const char *name);

bool hook_environment_is_variable(const char *entry, const char *name);
/* Whether the entry preloads either library. */
bool hook_environment_names_library(const char *entry);
/* Copies a list of preloads, less the libraries. It writes no terminator, and returns the end. The
 * two may be the same. */
char *hook_environment_copy_preloads(char *text, const char *list);

struct hook_environment {
    char *const *original;
    const char *library; /* to preload, or NULL for none */
    const char *setting; /* to go with it; it yields to one that another dprof has set */
};

/* Returns how much room a changed copy takes, or 0 if the original will do. */
size_t hook_environment_measure(const struct hook_environment *environment);
/* The copy points into the room, which is aligned for pointers, and to the original's entries. */
char *const *hook_environment_build(const struct hook_environment *environment, void *room);

#endif
