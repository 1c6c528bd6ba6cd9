/* Keeps a stream of brief threads from multiplying every stack. Without that, the data grow faster
 * than a reader can fold them, and longer ticks would be no smaller.
 *
 * The allowance is refilled by the tick, so a reader that is behind gets fewer new threads. */
#ifndef DPROF_COLLECT_FEED_THREAD_LIMIT_H
#define DPROF_COLLECT_FEED_THREAD_LIMIT_H

#include "collect/feed/hook_feed.h"

/* Sets a new thread's `site_id`: its own id, or that of "[other]". */
void thread_limit_admit(struct hook_feed *feed, struct feed_thread *thread);
/* Gives the thread sites of its own from now on. */
void thread_limit_exempt(struct hook_feed *feed, struct feed_thread *thread);
/* Refills the allowance, and exempts the threads that have lasted. */
void thread_limit_close_tick(struct hook_feed *feed);

#endif
