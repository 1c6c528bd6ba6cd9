/* Turns the addresses that hooks report into stacks of the persistent catalog. */
#ifndef DPROF_COLLECT_FEED_STACKS_H
#define DPROF_COLLECT_FEED_STACKS_H

#include "collect/record/recorder.h"
#include "store/pool_reader.h"

struct loaded_module {
    uint64_t start;
    uint64_t end;
    uint64_t bias;
    struct module *module; /* NULL if its file wasn't found */
    uint32_t id;           /* in the catalog */
};

/* A process's code. Zeroed, it has none. */
struct process_code {
    VEC(struct loaded_module) modules;
    struct map frames; /* from an address to its id in the catalog */
};

struct stack_entry {
    uint64_t address;
    uint32_t stack; /* up to and with this frame */
};

/* A thread's latest stack. Zeroed, it is empty. */
struct thread_stack {
    VEC(struct stack_entry) frames; /* the outermost first */
    size_t resolved_count;          /* those that have their `stack` */
    bool is_whole;
};

void process_code_free(struct process_code *code);
void process_code_add_module(struct process_code *code, struct recorder *recorder,
                             struct module_table *table, pid_t pid, pid_t tid,
                             const struct pool_record *record);
/* The frame of an address, or 0 if it is in no module. */
uint32_t process_code_frame(struct process_code *code, struct recorder *recorder, uint64_t address);
/* Keeps its modules from being swept. */
void process_code_touch(const struct process_code *code);
void process_code_copy_ids(struct process_code *code, struct catalog_copy *copy);

void thread_stack_update(struct thread_stack *stack, const struct pool_record *record);
/* This waits for the event that has the stack, since another thread may tell of a module first. */
uint32_t thread_stack_resolve(struct thread_stack *stack, struct process_code *code,
                              struct recorder *recorder);

#endif
