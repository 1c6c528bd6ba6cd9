/* Every module that the targets have mapped. Those with a file are shared between processes. A
 * zeroed table is empty. */
#ifndef DPROF_TARGET_MODULES_TABLE_H
#define DPROF_TARGET_MODULES_TABLE_H

#include "procfs/maps.h"
#include "procfs/root.h"
#include "procfs/task.h"
#include "symbols/address_space.h"

struct module_table {
    VEC(struct module *) modules;
    struct map current;     /* from the hash of a file's identity to its newest module */
    process_root_vec roots; /* what the modules' `root_fd` refer to */
    struct account user;    /* with no more rights than any process that has been seen */
    void (*before_opening)(void *context); /* may be NULL */
    void *opening_context;
};

struct module *module_table_get(struct module_table *table, pid_t pid,
                                const struct maps_line *line);

/* Whether a path from /proc/PID/maps is that of dprof's own library. */
bool module_table_names_hooks(const char *path);

/* Gives a new process its own modules for the anonymous code that it has inherited. */
void module_table_inherit(struct module_table *table, pid_t pid, struct address_space *space);

/* Takes the thread's user into account. Returns false if the thread is gone. */
bool module_table_note_user(struct module_table *table, pid_t tid);

/* Opens the mapping's module through a thread that has it mapped, if need be, and resolves the
 * mapping. On failure the mapping is resolved all the same, to a module that is unreadable. */
bool module_table_resolve(struct module_table *table, pid_t tid, struct mapping *mapping,
                          struct error *error);

/* The module for a file that is open already, under that path. Takes the descriptor. */
struct module *module_table_adopt(struct module_table *table, pid_t tid, const char *path, int fd);

/* Counts one more idle sweep for each module, and frees those with too many. */
void module_table_sweep(struct module_table *table);
void module_table_free(struct module_table *table);

#endif
