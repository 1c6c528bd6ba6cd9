/* How the life of the library, and of its threads, reaches each resource of resources.h. */
#ifndef DPROF_HOOKS_CORE_RESOURCE_H
#define DPROF_HOOKS_CORE_RESOURCE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "abi/resources.h"

struct thread;

/* Any member may be NULL. Only `stop` can count on no other thread being in a hook. */
struct resource {
    void (*load)(void); /* once, as the library starts */
    void (*bind)(void); /* once, before calls are first redirected: see redirect_bind */
    bool (*keeps_address)(uintptr_t function); /* whether pointers to it aren't redirected */
    /* In an attached library: before calls are led to the hooks, and after they are led back. */
    void (*redirect)(bool is_on);

    /* In this order at each waking. Recording starts before the last. */
    bool (*map)(void);            /* its tables, unless it has them; false if memory is short */
    uint32_t (*slot_flags)(void); /* SLOT_ flags for the process's threads */
    void (*announce)(bool is_new_program);

    void (*sleep)(void); /* first, whenever the hooks fall asleep or stop */
    /* Forgets what refers to the last pool: as the hooks fall asleep, and as they wake again. */
    void (*reset)(void);
    void (*stop)(void); /* for good: all the hooks' memory is about to be unmapped */

    /* The calling thread is about to lose its struct thread, and must keep no pointer into that. */
    void (*leave_thread)(void);
    /* It gets one, which is zeroed unless `is_reused`. Only a process's first few are early. */
    void (*start_thread)(struct thread *thread, bool is_reused, bool is_early);
    void (*reset_thread)(struct thread *thread); /* for each, before `reset` */

    /* Neither is called for a fork in a signal handler that has interrupted a hook. */
    void (*before_fork)(void);
    void (*start_child)(void);
};

#define RESOURCE_DECLARATION(name, ...) extern const struct resource name##_resource;

EACH_HOOKED_RESOURCE(RESOURCE_DECLARATION)
/* It ends with NULL. */
extern const struct resource *const resources[] __attribute__((visibility("hidden")));

#define RESOURCES_CALL(member, ...)                                                                \
    for (size_t i_ = 0; resources[i_]; i_++)                                                       \
    resources[i_]->member ? resources[i_]->member(__VA_ARGS__) : (void)0

#endif
