/* What dprof knows of a thread's table of call paths. Zeroed, the thread has none. */
#ifndef DPROF_COLLECT_CALLS_CALLS_CONSUMER_H
#define DPROF_COLLECT_CALLS_CALLS_CONSUMER_H

#include "store/catalog_copy.h"

struct hook_feed;
struct feed_thread;

struct known_path {
    uint32_t parent;
    uint32_t depth;
    uint32_t stack;
    uint32_t site; /* 0 if it isn't to be shown */
    /* As far as they have been added to ticks: */
    uint64_t count;
    int64_t self;
};

struct known_call {
    uint32_t site;
    uint64_t start_timestamp;
};

struct call_paths {
    u32_vec chunks;
    VEC(struct known_path) paths;
    /* As of the last reading. The open calls outlast the table of a thread that is idle. */
    uint64_t clock;
    uint32_t top;
    VEC(struct known_call) open_calls; /* the innermost first */
    uint64_t charged_timestamp;        /* up to which the innermost has got its time */
    uint64_t restate_timestamp;        /* when their lengths are next written */
    bool has_news;                     /* paths that the last reading didn't cover */
};

/* Applies the thread's record. */
void call_paths_apply(struct hook_feed *feed, struct feed_thread *thread);
/* Adds the tick's counts and times, with those of the calls that are still open. */
void call_paths_poll(struct hook_feed *feed, struct feed_thread *thread);
/* Reads the table a last time, and frees its chunks. The thread no longer writes to it. */
void call_paths_end_table(struct hook_feed *feed, struct feed_thread *thread);
void call_paths_copy_ids(struct call_paths *paths, struct catalog_copy *copy);
void call_paths_free(struct call_paths *paths);

#endif
