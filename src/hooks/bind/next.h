/* Finds the definitions that the hooks stand in front of. Unlike dlsym, it takes no lock, allocates
 * nothing and leaves dlerror alone, so it works at any moment of a program's life. */
#ifndef DPROF_HOOKS_BIND_NEXT_H
#define DPROF_HOOKS_BIND_NEXT_H

#include <link.h>

#include "abi/pool.h"

#define NEXT_LIBC_SYMBOL "gnu_get_libc_version"
#define NEXT_LOADER_SYMBOL "_rtld_global"

#define HOOK __attribute__((visibility("default")))
/* Exports a hook as one version of a function alone. hooks.map must list the version. */
#define HOOK_VERSION(hook, versioned_name) __asm__(".symver " #hook ", " versioned_name ", remove")

/* Defines a hook that runs `action` after the real function, if that has succeeded with 0. */
#define HOOK_ON_SUCCESS(name, parameters, arguments, action)                                       \
    HOOK int name parameters                                                                       \
    {                                                                                              \
        int result = NEXT(name) arguments;                                                         \
                                                                                                   \
        if (result == 0)                                                                           \
            (action);                                                                              \
        return result;                                                                             \
    }

/* Has the unwinder call a function as an exception or a cancellation leaves the enclosing one. An
 * ordinary clean-up would need libgcc. */
#define HOOK_ON_UNWIND(personality) __asm__ volatile(".cfi_personality 0x1b, " #personality)

struct definition {
    void *address; /* NULL if there is none */
    size_t size_bytes;
    const struct link_map *module;
};

/* Returns whether the library is preloaded. If it was loaded later, it acts from then on as if it
 * stood right after the program. */
bool next_start(void);
/* The first in the order of loading, after this library or before it. */
struct definition next_find(const char *name);
struct definition next_find_earlier(const char *name);
/* The first after this library, among modules that are never unloaded. */
struct definition next_find_persistent(const char *name);
struct definition next_find_in(const struct link_map *module, const char *name);
/* The version that old programs are linked to. */
struct definition next_find_old(const char *name);
const struct link_map *next_own_module(void);
const struct link_map *next_first_module(void);
/* Withdraws the hooks that have no next definition, so that libraries which are loaded later bind
 * as they would without them. `found` gets each name's definition, unless it is NULL. */
void next_find_or_withdraw(const char *const *names, size_t count, struct definition *found);

/* The next definition of a function that libc has. */
#define NEXT(name) NEXT_BY(next_find, name)
#define NEXT_OLD(name) NEXT_BY(next_find_old, name)
#define NEXT_BY(find, name)                                                                        \
    __extension__({                                                                                \
        static void *next_;                                                                        \
                                                                                                   \
        if (__builtin_expect(!SHARED_LOAD(next_), 0))                                              \
            SHARED_STORE(next_, find(#name).address);                                              \
        (__typeof__(name) *)SHARED_LOAD(next_);                                                    \
    })

#endif
