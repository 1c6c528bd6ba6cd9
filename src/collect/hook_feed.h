/* Reads the hooks' pools in the order of time, and turns their records into cells. It runs on the
 * collector's thread. */
#ifndef DPROF_COLLECT_HOOK_FEED_H
#define DPROF_COLLECT_HOOK_FEED_H

#include "collect/recorder.h"
#include "sampler/hook_host.h"

/* All three must outlive the feed. */
struct hook_feed *hook_feed_create(struct hook_host *host, struct recorder *recorder,
                                   struct sampler *sampler);
void hook_feed_destroy(struct hook_feed *feed);

/* Works for a few milliseconds at most. Returns when it wants to be called again. */
uint64_t hook_feed_drain(struct hook_feed *feed);
/* Adds the open tick's cells. Times count from the start of the recording. */
void hook_feed_close_tick(struct hook_feed *feed, uint64_t start_ns, uint64_t end_ns);
/* Stops every process's hooks, waits for the calls in flight, and reads all that is left. */
void hook_feed_stop(struct hook_feed *feed);
/* Must come before modules are swept. */
void hook_feed_touch_modules(const struct hook_feed *feed);

#endif
