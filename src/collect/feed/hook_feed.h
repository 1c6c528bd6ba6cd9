/* What the feed shares with its consumers: the pools, processes and threads that have hooks, how
 * far their records have been read, and the totals of the open tick. */
#ifndef DPROF_COLLECT_FEED_HOOK_FEED_H
#define DPROF_COLLECT_FEED_HOOK_FEED_H

#include "collect/feed/consumer.h"
#include "collect/feed/stacks.h"
#include "collect/feed/totals.h"
#include "inject/hook_host.h"
#include "preflight/program_kind.h"

struct feed_pool {
    struct pool_reader reader;
    struct received_pool received; /* without memory, for dprof's own */
    struct map processes;          /* by their numbers */
    uint32_t slotless_events;      /* as last read */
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
    /* It had ended in another PID namespace, or its pid is outside the target. */
    bool has_inner_pid;
    bool is_replaced;
    struct feed_exec exec;
    struct process_code code;
    struct map threads; /* by their tickets */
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
    uint32_t ticket;
    uint32_t dropped; /* the slot's counter, as last read */
    size_t index;
    uint64_t met_ns;     /* if it is in "[other]" */
    uint64_t checked_ns; /* when it was last known to live */
};

struct hook_feed {
    struct hook_host *host;
    struct recorder *recorder;
    struct persistent *persistent; /* the recorder's */
    struct sampler *sampler;
    pid_t only_pid; /* as in struct feed_config, like the next */
    bool is_late;
    double ns_per_cycle;
    VEC(struct consumer *) consumers;

    /* The registry: */
    struct consumer_sizes sizes; /* of a pool, process and thread, with the consumers' states */
    VEC(struct feed_pool *) pools;
    VEC(struct feed_process *) processes;
    VEC(struct feed_thread *) threads;
    struct map processes_by_pid;
    uint32_t admitted_count; /* of threads with sites of their own, lately */
    bool lists_all_threads;  /* a consumer gives even those in "[other]" cells of their own */
    bool has_hooks;          /* some process has, or has had */
    uint32_t slot_flags;     /* the union of those processes' SLOT_ flags */

    uint64_t horizon;    /* the timestamp up to which every record is committed, in this round */
    uint64_t horizon_ns; /* the same on the monotonic clock */
    uint64_t reached_timestamp; /* up to which records have been applied */
    bool is_caught_up;          /* that was the horizon, at the last round */
    bool is_stopped;

    /* Of the open tick: */
    uint64_t tick_start_ns;
    uint64_t tick_end_ns; /* while it closes */
    struct totals totals;
    int64_t dropped;
};

/* Calls one function of struct consumer_ops for each consumer that has it. */
#define feed_notify(feed, function, ...)                                                           \
    for (size_t turn_ = 0; turn_ < (feed)->consumers.count; turn_++)                               \
        if ((feed)->consumers.items[turn_]->ops->function)                                         \
    (feed)->consumers.items[turn_]->ops->function((feed)->consumers.items[turn_], ##__VA_ARGS__)

static inline bool feed_wants(const struct hook_feed *feed, uint64_t flag)
{
    return feed->host->setting.flags & flag;
}

static inline uint64_t feed_to_cycles(const struct hook_feed *feed, uint64_t time_us)
{
    return feed->host->setting.cycles_per_us * time_us;
}

/* A length that is too great to be true comes out as one that is harmless. */
static inline uint64_t feed_to_ns(const struct hook_feed *feed, uint64_t cycles)
{
    return (uint64_t)((double)(int64_t)(cycles & (UINT64_MAX >> 12)) * feed->ns_per_cycle + 0.5);
}

/* How much a counter in a pool has grown since `*known`, which it then updates. */
static inline uint32_t feed_take_growth(uint32_t *known, uint32_t value)
{
    uint32_t growth = value - *known;

    *known = value;
    return growth;
}

/* The site of the thread's latest stack. */
static inline uint32_t feed_site(struct hook_feed *feed, struct feed_thread *thread)
{
    if (!thread->site)
        thread->site = persistent_site(
            feed->persistent, thread->site_id,
            thread_stack_resolve(&thread->stack, &thread->process->code, feed->recorder));
    return thread->site;
}

/* The site of a stack that is only a marker. */
uint32_t feed_marker_site(struct hook_feed *feed, const struct feed_thread *thread,
                          const char *marker);
/* The stack that extends `parent` by the address in the thread's record. It is 0 if that address is
 * in no module. */
uint32_t feed_extend_stack(struct hook_feed *feed, struct feed_thread *thread, uint32_t parent);

#endif
