/* The processes and threads that have hooks: the state that the files of the hook feed share. */
#ifndef DPROF_COLLECT_HOOKED_H
#define DPROF_COLLECT_HOOKED_H

#include "collect/heap_estimate.h"
#include "collect/holdings.h"
#include "collect/hook_feed.h"
#include "collect/hook_stacks.h"
#include "collect/resident.h"

struct hooked_pool {
    struct pool_reader reader;
    struct received_pool received; /* without memory, for dprof's own */
    struct map processes;          /* by their numbers */
    uint32_t slotless_events;      /* as last read, like the next */
    uint32_t slotless_releases;
};

/* One program in one process: an exec starts another. */
struct hooked_process {
    struct hooked_pool *pool;
    struct pool_owner owner; /* as its first thread gave it, with dprof's pid */
    size_t index;
    size_t thread_count;
    bool has_inner_pid; /* it had ended, in another PID namespace, before it was found */
    bool is_replaced;
    uint64_t doubted_stamp; /* releases were lost up to then */
    struct hooked_code code;
    struct holdings holdings;
};

struct hooked_thread {
    struct pool_cursor cursor;
    struct pool_record record; /* the next to apply, if `has_record` */
    bool has_record;
    bool has_ended;
    struct hooked_process *process;
    struct hooked_stack stack;
    uint32_t site; /* of that stack, or 0 if it has changed */
    uint32_t id;   /* in the lasting catalog */
    pid_t tid;
    size_t index;
    uint64_t checked_ns; /* when it was last known to live */
    struct heap_estimate estimate;

    /* The slot's counters, as last read: */
    uint64_t skipped_count;
    uint64_t skipped_bytes;
    uint32_t dropped;
    uint32_t dropped_releases;
};

struct hook_feed {
    struct hook_host *host;
    struct recorder *recorder;
    struct sampler *sampler;
    VEC(struct hooked_pool *) pools;
    VEC(struct hooked_process *) processes;
    VEC(struct hooked_thread *) threads;
    VEC(struct hooked_thread *) queue; /* a heap, by the stamp of each one's record */
    struct map processes_by_pid;
    struct hook_ledger ledger;
    struct resident resident;
    uint64_t short_life; /* in stamps */
    uint64_t next_trim_ns;
    bool has_hooks;
    bool sees_heap;
    bool is_stopped;

    /* Of the open tick: */
    int64_t estimated;
    int64_t dropped;
};

/* hooked_roster.c: finds new pools, processes and threads. Returns whether there were any. */
bool hooked_discover(struct hook_feed *feed);
/* Sets `has_ended` if the thread has. Without `is_thorough` it may leave that for later. */
void hooked_check_thread(struct hook_feed *feed, struct hooked_thread *thread, bool is_thorough);
/* For one that has ended and has no more records. It moves the last thread into its place. */
void hooked_remove_thread(struct hook_feed *feed, struct hooked_thread *thread);
/* Removes the process if it has ended and has no threads, in the same way. */
void hooked_check_process(struct hook_feed *feed, struct hooked_process *process);
void hooked_free_all(struct hook_feed *feed);

/* hooked_events.c: applies the thread's record. */
void hooked_apply(struct hook_feed *feed, struct hooked_thread *thread);
/* Takes note of releases that were lost, before any more records are applied. */
void hooked_check_losses(struct hook_feed *feed, uint64_t stamp);
/* Accounts for the allocations that have no record. */
void hooked_settle(struct hook_feed *feed, struct hooked_thread *thread);
/* Gives notice of a heap that can't be seen. */
void hooked_report_unseen(struct hook_feed *feed, const char *reason);

#endif
