/* What a resource implements to get the hooks' records, on the collector's thread. Consumers must
 * not depend on the order in which they are called.
 *
 * A consumer has private state for the feed, and for each pool, process and thread. The feed
 * allocates all of that, zeroed. */
#ifndef DPROF_COLLECT_FEED_CONSUMER_H
#define DPROF_COLLECT_FEED_CONSUMER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct catalog_copy;
struct consumer;
struct feed_pool;
struct feed_process;
struct feed_thread;
struct hook_feed;

#define RECORD_BIT(type) (UINT64_C(1) << (type))

struct consumer_sizes {
    size_t pool;
    size_t process;
    size_t thread;
};

/* Any function but `apply` may be NULL. */
struct consumer_ops {
    uint64_t record_types; /* a RECORD_BIT for each type that it gets */
    size_t size_bytes;     /* of its state for the feed, which starts with a struct consumer */
    struct consumer_sizes state_bytes;

    void (*open)(struct consumer *self);
    void (*close)(struct consumer *self);
    /* Comes before each pass over the pools' records. */
    void (*begin_round)(struct consumer *self);
    /* Applies the thread's record. Records come in the order of their timestamps. */
    void (*apply)(struct consumer *self, struct feed_thread *thread);
    /* While `has_events` is set: applies events from outside the pools, up to the timestamp. */
    void (*apply_events)(struct consumer *self, uint64_t timestamp);
    /* Adds the tick's cells to the feed's totals. */
    void (*close_tick)(struct consumer *self);
    /* Passes each id of the persistent catalog that it holds to persistent_keep. */
    void (*keep_ids)(struct consumer *self, struct catalog_copy *copy);
    /* Comes before the first round after an attach, and just before the hooks are stopped. */
    void (*switch_hooks)(struct consumer *self, bool is_on);
    /* Ends every balance, since the hooks have been off and may have missed releases. */
    void (*forget)(struct consumer *self);
    /* For a program without hooks. Returns whether it has given a notice of that. */
    bool (*report_unhooked)(struct consumer *self, const char *reason);

    void (*begin_process)(struct consumer *self, struct feed_process *process);
    /* The process has become a program without hooks. */
    void (*end_program)(struct consumer *self, struct feed_process *process);
    /* Each `end_` is for an exit or an exec, after the last record. Each `free_` follows that, or
     * comes alone when the feed is destroyed. */
    void (*end_process)(struct consumer *self, struct feed_process *process);
    void (*free_process)(struct consumer *self, struct feed_process *process);
    void (*end_thread)(struct consumer *self, struct feed_thread *thread);
    void (*free_thread)(struct consumer *self, struct feed_thread *thread);
    /* The thread has left the row "[other]": sites that are kept for it move to its own id. */
    void (*move_sites)(struct consumer *self, struct feed_thread *thread);
    /* The thread is idle, and the feed has taken back its chunk. */
    void (*reclaim)(struct consumer *self, struct feed_thread *thread);
};

struct consumer {
    const struct consumer_ops *ops;
    struct hook_feed *feed;
    struct consumer_sizes offsets; /* of its states, which follow the feed's own structures */
    /* The consumer sets these: */
    bool has_events;
    bool is_busy; /* it wants short intervals between rounds */
};

static inline void *consumer_pool(const struct consumer *self, const struct feed_pool *pool)
{
    return (char *)pool + self->offsets.pool;
}

static inline void *consumer_process(const struct consumer *self,
                                     const struct feed_process *process)
{
    return (char *)process + self->offsets.process;
}

static inline void *consumer_thread(const struct consumer *self, const struct feed_thread *thread)
{
    return (char *)thread + self->offsets.thread;
}

#endif
