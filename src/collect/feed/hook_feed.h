/* Reads the hooks' pools in the order of time, and turns their records into cells. It runs on the
 * collector's thread. */
#ifndef DPROF_COLLECT_FEED_HOOK_FEED_H
#define DPROF_COLLECT_FEED_HOOK_FEED_H

#include "collect/recorder.h"
#include "inject/hook_host.h"

/* The first three must outlive the feed, and the host stay open. */
struct hook_feed_config {
    struct hook_host *host;
    struct recorder *recorder;
    struct sampler *sampler;
    pid_t only_pid; /* the process with whose end the recording ends, or 0 */
    uint64_t tick_start_ns;
    bool is_late; /* the processes didn't start with the hooks awake */
};

struct hook_feed *hook_feed_create(const struct hook_feed_config *config);
void hook_feed_destroy(struct hook_feed *feed);

/* For a process that has just got the hooks, and may stay idle. */
void hook_feed_count_attached(struct hook_feed *feed, bool sees_heap);
bool hook_feed_has_hooks(const struct hook_feed *feed);
/* Works for a few milliseconds at most. Returns when it wants to be called again. */
uint64_t hook_feed_drain(struct hook_feed *feed);
/* Adds the open tick's cells. Times count from the start of the recording. */
void hook_feed_close_tick(struct hook_feed *feed, uint64_t start_ns, uint64_t end_ns);
/* Stops every process's hooks, waits for the calls in flight, and reads all that is left. */
void hook_feed_stop(struct hook_feed *feed);
/* Both are for after the tick in which it stopped. The second ends every holding. */
void hook_feed_empty_pools(struct hook_feed *feed);
void hook_feed_forget(struct hook_feed *feed, uint64_t tick_start_ns, uint64_t now_ns);
/* Must come before modules are swept. */
void hook_feed_touch_modules(const struct hook_feed *feed);

#endif
