/* The processes and threads that have hooks: the state that the files of the hook feed share. */
#ifndef DPROF_COLLECT_FEED_HOOK_FEED_H
#define DPROF_COLLECT_FEED_HOOK_FEED_H

#include "collect/calls/calls_consumer.h"
#include "collect/feed/feed_reader.h"
#include "collect/feed/stacks.h"
#include "collect/feed/unhooked.h"
#include "collect/heap/allocation_check.h"
#include "collect/heap/heap_estimate.h"
#include "collect/heap/live_allocations.h"
#include "collect/heap/resident.h"
#include "collect/io/descriptor_table.h"
#include "collect/io/io_totals.h"
#include "collect/io/kernel_io.h"
#include "collect/io/recent_calls.h"
#include "collect/io/requests.h"
#include "collect/locks/locks.h"
#include "preflight/program_kind.h"
#include "procfs/listeners.h"
#include "sampler/uring/uring_trace.h"

struct feed_pool {
    struct pool_reader reader;
    struct received_pool received; /* without memory, for dprof's own */
    struct map processes;          /* by their numbers */
    uint32_t slotless_events;      /* as last read, like the next two */
    uint32_t slotless_releases;
    uint64_t own_read_bytes;
    size_t path_chunk_count;
};

/* An exec that has been announced, and neither failed nor led to a process with hooks. */
struct feed_exec {
    enum program_kind kind; /* PROGRAM_MISSING for none */
    char name[HOOK_MAX_NAME_BYTES + 1];
    unsigned tick_count;
};

/* One program in one process: an exec starts another. */
struct feed_process {
    struct feed_pool *pool;
    struct pool_owner owner; /* as its first thread gave it, with dprof's pid */
    size_t index;
    size_t thread_count;
    bool has_inner_pid; /* it had ended in another PID namespace, or gave a stranger's pid */
    bool is_replaced;
    struct feed_exec exec;
    uint64_t lost_timestamp; /* releases were lost up to then */
    struct process_code code;
    struct live_allocations live;
    struct descriptor_table descriptors;
    struct process_locks locks;
    struct requests requests;
    enum rings_answer rings;
    /* For finding rings that no hook has seen: */
    bool has_ring;
    uint64_t tick_count;
    uint64_t searched_tick;
    struct map threads; /* by their tickets */
};

/* The descriptors that a child is about to inherit. */
struct pending_fork {
    uint64_t serial;
    const struct feed_pool *pool;
    struct descriptor_table descriptors;
};

struct feed_thread {
    struct pool_cursor cursor;
    struct pool_record record; /* the next to apply, if `has_record` */
    bool has_record;
    bool has_ended;
    struct feed_process *process;
    struct thread_stack stack;
    uint32_t site;    /* of that stack, or 0 if it has changed */
    uint32_t id;      /* in the persistent catalog */
    uint32_t site_id; /* the thread that its sites have: that one, or "[other]" */
    pid_t tid;
    size_t index;
    uint64_t met_ns;     /* if it is in "[other]" */
    uint64_t checked_ns; /* when it was last known to live */
    struct heap_estimate estimate;
    uint32_t ticket;
    u32_vec cached_sites; /* by cache index */
    bool uses_locks;
    struct recent_calls recent_calls; /* if it does */
    struct lock_wait wait;
    struct lock_hold hold;
    struct call_paths paths;

    /* The slot's counters, as last read: */
    uint64_t skipped_count;
    uint64_t skipped_bytes;
    uint32_t dropped;
    uint32_t dropped_releases;
};

struct traced_step {
    struct uring_event event;
    uint32_t site;      /* if it has a stack */
    uint64_t timestamp; /* from the first reading that it is there at */
};

/* One moment, by the tracepoints' clock and by the hooks'. */
struct moment {
    uint64_t ns;
    uint64_t timestamp;
};

struct uring_events {
    struct uring_trace *trace; /* NULL until a process uses io_uring */
    VEC(struct traced_step) steps;
    size_t next;         /* the first that is still to be applied */
    size_t sorted_count; /* those that were there at the last reading */
    struct moment read;  /* of that */
    struct map sites;    /* by tid, that of the thread's latest stack */
    struct map stacked;  /* by tid, a request whose stack has come before it */
};

struct completion {
    uint64_t timestamp;
    int64_t result;
    unsigned flags; /* as in a HOOK_COMPLETE */
};

struct hook_feed {
    struct hook_host *host;
    struct recorder *recorder;
    struct sampler *sampler;
    pid_t only_pid; /* as in struct feed_config, like the next */
    bool is_late;
    VEC(struct feed_pool *) pools;
    VEC(struct feed_process *) processes;
    VEC(struct feed_thread *) threads;
    VEC(struct feed_thread *) queue; /* a heap, by the timestamp of each one's record */
    struct map processes_by_pid;
    struct totals totals;
    struct io_totals io;
    struct resident resident;
    struct kernel_io kernel_io;
    struct uring_events rings;
    struct unhooked unhooked;
    struct allocation_check check;
    struct listeners listeners;
    VEC(struct pending_fork) forks;
    uint64_t lock_count;
    uint32_t admitted_count; /* of threads with sites of their own, lately */
    double ns_per_cycle;
    uint64_t reached_timestamp; /* up to which records have been applied */
    bool is_caught_up;          /* that was the present, at the last round */
    uint64_t tick_start_ns;
    uint64_t short_life; /* in cycles */
    uint64_t next_trim_ns;
    bool has_hooks;
    bool has_new_process; /* whose I/O so far is not to count */
    bool sees_heap;
    bool sees_calls;
    bool is_stopped;
    bool had_estimated_holds; /* in the last tick; the hooks then need a quick heartbeat */

    /* Of the open tick: */
    int64_t estimated;
    int64_t dropped;
    int64_t reused_stacks;
    bool has_estimated_holds;
};

static inline bool feed_wants(const struct hook_feed *feed, uint64_t flag)
{
    return feed->host->setting.flags & flag;
}

/* A length that is too great to be true comes out as one that is harmless. */
static inline uint64_t feed_to_ns(const struct hook_feed *feed, uint64_t cycles)
{
    return (uint64_t)((double)(int64_t)(cycles & (UINT64_MAX >> 12)) * feed->ns_per_cycle + 0.5);
}

/* hooked_roster.c: finds new pools, processes and threads. Returns whether there were any. */
bool registry_discover(struct hook_feed *feed);
/* Sets `has_ended` if the thread has. Without `is_thorough` it may leave that for later. */
void registry_check_thread(struct hook_feed *feed, struct feed_thread *thread, bool is_thorough);
/* For one that has ended and has no more records. It moves the last thread into its place. */
void registry_remove_thread(struct hook_feed *feed, struct feed_thread *thread);
/* Removes the process if it has ended and has no threads, in the same way. */
void registry_check_process(struct hook_feed *feed, struct feed_process *process);
void registry_free(struct hook_feed *feed);

/* hooked_crowd.c: sets a new thread's `site_id`. */
void thread_limit_admit(struct hook_feed *feed, struct feed_thread *thread);
/* Gives it sites of its own from now on. */
void thread_limit_exempt(struct hook_feed *feed, struct feed_thread *thread);
/* Does that for those that have lasted, once a tick. */
void thread_limit_close_tick(struct hook_feed *feed);

/* hooked_events.c: applies the thread's record. */
void feed_apply(struct hook_feed *feed, struct feed_thread *thread);
/* Once an exec has had time, lets go of the old program. Without `is_final`, it counts a tick. */
void feed_settle_exec(struct hook_feed *feed, struct feed_process *process, bool is_final);
/* Takes note of releases that were lost, before any more records are applied. */
void feed_check_losses(struct hook_feed *feed, uint64_t timestamp);
/* Accounts for the allocations that have no record. */
void feed_settle(struct hook_feed *feed, struct feed_thread *thread);
/* Gives notice of a heap that can't be seen. */
void feed_report_unhooked(struct hook_feed *feed, const char *reason);
/* Gives notice of what the process's hooks miss, and keeps that in a property. */
void feed_report_gap(struct hook_feed *feed, const struct feed_process *process, const char *key,
                     const char *what);

/* The site of the thread's latest stack, and that of a stack which is only a marker. */
uint32_t feed_site(struct hook_feed *feed, struct feed_thread *thread);
uint32_t feed_marker_site(struct hook_feed *feed, const struct feed_thread *thread,
                          const char *marker);

/* hooked_io.c: the object for a descriptor as it was then; `operation` is as in store/io_object.h.
 */
uint32_t io_object(struct hook_feed *feed, struct feed_process *process, int fd, unsigned operation,
                   uint64_t timestamp);
/* The site of the thread's record, which may have borrowed its stack. */
uint32_t io_site(struct hook_feed *feed, struct feed_thread *thread);
void io_add(struct hook_feed *feed, struct io_call call);
/* Both apply the thread's record. */
void io_apply_call(struct hook_feed *feed, struct feed_thread *thread);
void io_apply_fork(struct hook_feed *feed, struct feed_thread *thread);
void io_close_tick(struct hook_feed *feed);

/* hooked_requests.c: the first applies the thread's record. */
void async_io_submit(struct hook_feed *feed, struct feed_thread *thread);
void async_io_name_request(struct hook_feed *feed, struct feed_process *process,
                           struct request *request);
void async_io_complete(struct hook_feed *feed, struct feed_process *process, uint64_t key,
                       struct completion done);

/* hooked_rings.c: the first applies the thread's record, and the second counts a tick. */
void uring_events_answer(struct hook_feed *feed, struct feed_thread *thread);
void uring_events_search(struct hook_feed *feed, struct feed_process *process);
/* Reads what the tracepoints have said, and applies that up to a timestamp. */
void uring_events_read(struct hook_feed *feed);
void uring_events_apply(struct hook_feed *feed, uint64_t last_timestamp);
void uring_events_copy_ids(struct uring_events *rings, struct catalog_copy *copy);
void uring_events_free(struct uring_events *rings);

/* hooked_locks.c: the first three apply the thread's record. */
void locks_begin(struct hook_feed *feed, struct feed_thread *thread);
void locks_use(struct hook_feed *feed, struct feed_thread *thread);
void locks_end(struct hook_feed *feed, struct feed_thread *thread);
struct lock *locks_find(const struct feed_process *process, uint32_t serial);
struct lock_entry locks_read(const struct lock *lock);
/* NULL if it has none, or that isn't known. */
const struct feed_thread *locks_owner_of(const struct hook_feed *feed,
                                         const struct feed_process *process,
                                         const struct lock *lock, const struct lock_entry *entry);
/* Adds the tick's counts and owners. */
void locks_poll(struct hook_feed *feed, struct feed_process *process, uint64_t end_ns);
/* For a process that has ended: adds the last counts, and frees the entries' chunks. */
void locks_end_all(struct hook_feed *feed, struct feed_process *process);
void locks_copy_ids(struct process_locks *locks, struct catalog_copy *copy);
void locks_free(struct process_locks *locks);

/* hooked_waits.c: the first two apply the thread's record. */
void lock_blame_begin_wait(struct hook_feed *feed, struct feed_thread *thread);
void lock_blame_end_hold(struct hook_feed *feed, struct feed_thread *thread);
/* Both do nothing if the thread has none. */
void lock_blame_end_wait(struct hook_feed *feed, struct feed_thread *thread, uint64_t timestamp);
void lock_blame_settle_hold(struct hook_feed *feed, struct feed_thread *thread, bool has_stack);
/* Adds a wait that goes on to the tick, and any deadlock that it is part of. */
void lock_blame_settle_wait(struct hook_feed *feed, struct feed_thread *thread, uint64_t end_ns);
void lock_blame_settle(struct hook_feed *feed, struct lock *lock, bool is_final);
/* For a state that has lasted from that timestamp to the end of the tick. */
void locks_add_span(struct hook_feed *feed, enum metric_id metric, uint32_t site,
                    uint64_t start_timestamp, uint64_t end_ns);

#endif
