/* Turns the addresses that hooks report into stacks of the lasting catalog. */
#ifndef DPROF_COLLECT_FEED_HOOK_STACKS_H
#define DPROF_COLLECT_FEED_HOOK_STACKS_H

#include "collect/recorder.h"
#include "store/pool_reader.h"

struct hooked_module {
    uint64_t start;
    uint64_t end;
    uint64_t bias;
    struct module *module; /* NULL if its file wasn't found */
    uint32_t id;           /* in the catalog */
};

/* A process's code. Zeroed, it has none. */
struct hooked_code {
    VEC(struct hooked_module) modules;
    struct map frames; /* from an address to its id in the catalog */
};

struct hooked_frame {
    uint64_t address;
    uint32_t stack; /* up to and with this frame */
};

/* A thread's latest stack. Zeroed, it is empty. */
struct hooked_stack {
    VEC(struct hooked_frame) frames; /* the outermost first */
    size_t resolved_count;           /* those that have their `stack` */
    bool is_whole;
};

void hooked_code_free(struct hooked_code *code);
void hooked_code_add_module(struct hooked_code *code, struct recorder *recorder,
                            struct module_table *table, pid_t pid, pid_t tid,
                            const struct pool_record *record);
/* The frame of an address, or 0 if it is in no module. */
uint32_t hooked_code_frame(struct hooked_code *code, struct recorder *recorder, uint64_t address);
/* Keeps its modules from being swept. */
void hooked_code_touch(const struct hooked_code *code);
void hooked_code_copy_ids(struct hooked_code *code, struct catalog_copy *copy);

void hooked_stack_update(struct hooked_stack *stack, const struct pool_record *record);
/* This waits for the event that has the stack, since another thread may tell of a module first. */
uint32_t hooked_stack_resolve(struct hooked_stack *stack, struct hooked_code *code,
                              struct recorder *recorder);

#endif
