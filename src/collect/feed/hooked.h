/* The processes and threads that have hooks: the state that the files of the hook feed share. */
#ifndef DPROF_COLLECT_FEED_HOOKED_H
#define DPROF_COLLECT_FEED_HOOKED_H

#include "abi/program_kind.h"
#include "collect/calls/hooked_paths.h"
#include "collect/feed/hook_feed.h"
#include "collect/feed/hook_stacks.h"
#include "collect/feed/unchecked.h"
#include "collect/heap/heap_estimate.h"
#include "collect/heap/holding_check.h"
#include "collect/heap/holdings.h"
#include "collect/heap/resident.h"
#include "collect/io/descriptor_table.h"
#include "collect/io/io_ledger.h"
#include "collect/io/kernel_io.h"
#include "collect/io/recent_calls.h"
#include "collect/io/requests.h"
#include "collect/locks/hooked_lock.h"
#include "sampler/perf/uring_trace.h"
#include "target/listeners.h"

struct hooked_pool {
    struct pool_reader reader;
    struct received_pool received; /* without memory, for dprof's own */
    struct map processes;          /* by their numbers */
    uint32_t slotless_events;      /* as last read, like the next two */
    uint32_t slotless_releases;
    uint64_t own_read_bytes;
    size_t path_chunk_count;
};

/* An exec that has been announced, and neither failed nor led to a process with hooks. */
struct hooked_exec {
    enum program_kind kind; /* PROGRAM_MISSING for none */
    char name[HOOK_MAX_NAME_BYTES + 1];
    unsigned tick_count;
};

/* One program in one process: an exec starts another. */
struct hooked_process {
    struct hooked_pool *pool;
    struct pool_owner owner; /* as its first thread gave it, with dprof's pid */
    size_t index;
    size_t thread_count;
    bool has_inner_pid; /* it had ended in another PID namespace, or gave a stranger's pid */
    bool is_replaced;
    struct hooked_exec exec;
    uint64_t doubted_timestamp; /* releases were lost up to then */
    struct hooked_code code;
    struct holdings holdings;
    struct descriptor_table descriptors;
    struct hooked_locks locks;
    struct requests requests;
    enum rings_answer rings;
    /* For finding rings that no hook has seen: */
    bool has_ring;
    uint64_t tick_count;
    uint64_t searched_tick;
    struct map threads; /* by their tickets */
};

/* The descriptors that a child is about to inherit. */
struct hooked_fork {
    uint64_t serial;
    const struct hooked_pool *pool;
    struct descriptor_table descriptors;
};

struct hooked_thread {
    struct pool_cursor cursor;
    struct pool_record record; /* the next to apply, if `has_record` */
    bool has_record;
    bool has_ended;
    struct hooked_process *process;
    struct hooked_stack stack;
    uint32_t site;    /* of that stack, or 0 if it has changed */
    uint32_t id;      /* in the lasting catalog */
    uint32_t site_id; /* the thread that its sites have: that one, or "[other]" */
    pid_t tid;
    size_t index;
    uint64_t met_ns;     /* if it is in "[other]" */
    uint64_t checked_ns; /* when it was last known to live */
    struct heap_estimate estimate;
    uint32_t ticket;
    u32_vec lent_sites; /* by lender */
    bool uses_locks;
    struct recent_calls recent_calls; /* if it does */
    struct hooked_wait wait;
    struct hooked_hold hold;
    struct hooked_paths paths;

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

struct hooked_rings {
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
    pid_t only_pid; /* as in struct hook_feed_config, like the next */
    bool is_late;
    VEC(struct hooked_pool *) pools;
    VEC(struct hooked_process *) processes;
    VEC(struct hooked_thread *) threads;
    VEC(struct hooked_thread *) queue; /* a heap, by the timestamp of each one's record */
    struct map processes_by_pid;
    struct hook_ledger ledger;
    struct io_ledger io;
    struct resident resident;
    struct kernel_io kernel_io;
    struct hooked_rings rings;
    struct unchecked unchecked;
    struct holding_check check;
    struct listeners listeners;
    VEC(struct hooked_fork) forks;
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
    int64_t borrowed;
    bool has_estimated_holds;
};

static inline bool hooked_wants(const struct hook_feed *feed, uint64_t flag)
{
    return feed->host->setting.flags & flag;
}

/* A length that is too great to be true comes out as one that is harmless. */
static inline uint64_t hooked_to_ns(const struct hook_feed *feed, uint64_t cycles)
{
    return (uint64_t)((double)(int64_t)(cycles & (UINT64_MAX >> 12)) * feed->ns_per_cycle + 0.5);
}

/* hooked_roster.c: finds new pools, processes and threads. Returns whether there were any. */
bool hooked_discover(struct hook_feed *feed);
/* Sets `has_ended` if the thread has. Without `is_thorough` it may leave that for later. */
void hooked_check_thread(struct hook_feed *feed, struct hooked_thread *thread, bool is_thorough);
/* For one that has ended and has no more records. It moves the last thread into its place. */
void hooked_remove_thread(struct hook_feed *feed, struct hooked_thread *thread);
/* Removes the process if it has ended and has no threads, in the same way. */
void hooked_check_process(struct hook_feed *feed, struct hooked_process *process);
void hooked_free_all(struct hook_feed *feed);

/* hooked_crowd.c: sets a new thread's `site_id`. */
void hooked_admit(struct hook_feed *feed, struct hooked_thread *thread);
/* Gives it sites of its own from now on. */
void hooked_single_out(struct hook_feed *feed, struct hooked_thread *thread);
/* Does that for those that have lasted, once a tick. */
void hooked_thin_crowd(struct hook_feed *feed);

/* hooked_events.c: applies the thread's record. */
void hooked_apply(struct hook_feed *feed, struct hooked_thread *thread);
/* Once an exec has had time, lets go of the old program. Without `is_final`, it counts a tick. */
void hooked_settle_exec(struct hook_feed *feed, struct hooked_process *process, bool is_final);
/* Takes note of releases that were lost, before any more records are applied. */
void hooked_check_losses(struct hook_feed *feed, uint64_t timestamp);
/* Accounts for the allocations that have no record. */
void hooked_settle(struct hook_feed *feed, struct hooked_thread *thread);
/* Gives notice of a heap that can't be seen. */
void hooked_report_unseen(struct hook_feed *feed, const char *reason);
/* Gives notice of what the process's hooks miss, and keeps that in a property. */
void hooked_report_gap(struct hook_feed *feed, const struct hooked_process *process,
                       const char *key, const char *what);

/* The site of the thread's latest stack, and that of a stack which is only a marker. */
uint32_t hooked_site_of(struct hook_feed *feed, struct hooked_thread *thread);
uint32_t hooked_marker_site(struct hook_feed *feed, const struct hooked_thread *thread,
                            const char *marker);

/* hooked_io.c: the object for a descriptor as it was then; `operation` is as in store/io_object.h.
 */
uint32_t hooked_io_object(struct hook_feed *feed, struct hooked_process *process, int fd,
                          unsigned operation, uint64_t timestamp);
/* The site of the thread's record, which may have borrowed its stack. */
uint32_t hooked_io_site(struct hook_feed *feed, struct hooked_thread *thread);
void hooked_io_add(struct hook_feed *feed, struct io_call call);
/* Both apply the thread's record. */
void hooked_apply_io(struct hook_feed *feed, struct hooked_thread *thread);
void hooked_apply_fork(struct hook_feed *feed, struct hooked_thread *thread);
void hooked_close_io_tick(struct hook_feed *feed);

/* hooked_requests.c: the first applies the thread's record. */
void hooked_submit(struct hook_feed *feed, struct hooked_thread *thread);
void hooked_name_request(struct hook_feed *feed, struct hooked_process *process,
                         struct request *request);
void hooked_complete(struct hook_feed *feed, struct hooked_process *process, uint64_t key,
                     struct completion done);

/* hooked_rings.c: the first applies the thread's record, and the second counts a tick. */
void hooked_answer_rings(struct hook_feed *feed, struct hooked_thread *thread);
void hooked_search_rings(struct hook_feed *feed, struct hooked_process *process);
/* Reads what the tracepoints have said, and applies that up to a timestamp. */
void hooked_read_rings(struct hook_feed *feed);
void hooked_apply_rings(struct hook_feed *feed, uint64_t last_timestamp);
void hooked_copy_ring_ids(struct hooked_rings *rings, struct catalog_copy *copy);
void hooked_free_rings(struct hooked_rings *rings);

/* hooked_locks.c: the first three apply the thread's record. */
void hooked_begin_lock(struct hook_feed *feed, struct hooked_thread *thread);
void hooked_use_lock(struct hook_feed *feed, struct hooked_thread *thread);
void hooked_end_lock(struct hook_feed *feed, struct hooked_thread *thread);
struct hooked_lock *hooked_find_lock(const struct hooked_process *process, uint32_t serial);
struct lock_entry hooked_read_lock(const struct hooked_lock *lock);
/* NULL if it has none, or that isn't known. */
const struct hooked_thread *hooked_owner_of(const struct hook_feed *feed,
                                            const struct hooked_process *process,
                                            const struct hooked_lock *lock,
                                            const struct lock_entry *entry);
/* Adds the tick's counts and owners. */
void hooked_poll_locks(struct hook_feed *feed, struct hooked_process *process, uint64_t end_ns);
/* For a process that has ended: adds the last counts, and frees the entries' chunks. */
void hooked_end_all_locks(struct hook_feed *feed, struct hooked_process *process);
void hooked_copy_lock_ids(struct hooked_locks *locks, struct catalog_copy *copy);
void hooked_free_locks(struct hooked_locks *locks);

/* hooked_waits.c: the first two apply the thread's record. */
void hooked_begin_wait(struct hook_feed *feed, struct hooked_thread *thread);
void hooked_end_hold(struct hook_feed *feed, struct hooked_thread *thread);
/* Both do nothing if the thread has none. */
void hooked_end_wait(struct hook_feed *feed, struct hooked_thread *thread, uint64_t timestamp);
void hooked_settle_hold(struct hook_feed *feed, struct hooked_thread *thread, bool has_stack);
/* Adds a wait that goes on to the tick, and any deadlock that it is part of. */
void hooked_settle_wait(struct hook_feed *feed, struct hooked_thread *thread, uint64_t end_ns);
void hooked_settle_blame(struct hook_feed *feed, struct hooked_lock *lock, bool is_final);
/* For a state that has lasted from that timestamp to the end of the tick. */
void hooked_add_span(struct hook_feed *feed, enum metric_id metric, uint32_t site,
                     uint64_t start_timestamp, uint64_t end_ns);

#endif
