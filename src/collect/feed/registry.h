/* Follows which pools, processes and threads have hooks, and tells the consumers. */
#ifndef DPROF_COLLECT_FEED_REGISTRY_H
#define DPROF_COLLECT_FEED_REGISTRY_H

#include "collect/feed/hook_feed.h"

/* Finds new pools, processes and threads. Returns whether there were any threads. */
bool registry_discover(struct hook_feed *feed);
/* Sets `has_ended` if the thread has. Until the feed is stopped it may leave that for later. */
void registry_check_thread(struct hook_feed *feed, struct feed_thread *thread);
/* Adds the events that the thread has had no room for to the feed's count. */
void registry_count_drops(struct hook_feed *feed, struct feed_thread *thread);
/* For one that has ended and has no more records. It moves the last thread into its place. */
void registry_remove_thread(struct hook_feed *feed, struct feed_thread *thread);
/* Removes the process if it has ended and has no threads, in the same way. */
void registry_check_process(struct hook_feed *feed, struct feed_process *process);
void registry_free(struct hook_feed *feed);

#endif
