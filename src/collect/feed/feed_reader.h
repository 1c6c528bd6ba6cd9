/* Reads the hooks' pools in the order of time, and turns their records into cells. It runs on the
 * collector's thread. */
#ifndef DPROF_COLLECT_FEED_FEED_READER_H
#define DPROF_COLLECT_FEED_FEED_READER_H

#include "collect/record/recorder.h"
#include "inject/hook_host.h"

/* The first three must outlive the feed, and the host stay open. */
struct feed_config {
    struct hook_host *host;
    struct recorder *recorder;
    struct sampler *sampler;
    pid_t only_pid; /* the process with whose end the recording ends, or 0 */
    uint64_t tick_start_ns;
    bool is_late; /* the processes didn't start with the hooks awake */
};

struct hook_feed *feed_reader_create(const struct feed_config *config);
void feed_reader_destroy(struct hook_feed *feed);

/* For a process that has just got the hooks, and may stay idle. */
void feed_reader_count_attached(struct hook_feed *feed, bool sees_heap);
bool feed_reader_has_hooks(const struct hook_feed *feed);
/* Works for a few milliseconds at most. Returns when it wants to be called again. */
uint64_t feed_reader_drain(struct hook_feed *feed);
/* Adds the open tick's cells. Times count from the start of the recording. */
void feed_reader_close_tick(struct hook_feed *feed, uint64_t start_ns, uint64_t end_ns);
/* Stops every process's hooks, waits for the calls in flight, and reads all that is left. */
void feed_reader_stop(struct hook_feed *feed);
/* Both are for after the tick in which it stopped. The second ends every allocation. */
void feed_reader_empty_pools(struct hook_feed *feed);
void feed_reader_forget(struct hook_feed *feed, uint64_t tick_start_ns, uint64_t now_ns);
/* Must come before modules are swept. */
void feed_reader_touch_modules(const struct hook_feed *feed);

#endif
