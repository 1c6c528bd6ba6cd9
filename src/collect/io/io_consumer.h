/* Turns the records of I/O calls, requests, descriptors and forks into cells. */
#ifndef DPROF_COLLECT_IO_IO_CONSUMER_H
#define DPROF_COLLECT_IO_IO_CONSUMER_H

#include "collect/feed/hook_feed.h"
#include "collect/io/recent_calls.h"

extern const struct consumer_ops io_consumer;

/* Keeps the thread's latest calls from now on, for another consumer. They last as long as the
 * thread. Returns NULL if the feed has no I/O consumer. */
const struct recent_calls *io_keep_recent_calls(const struct hook_feed *feed,
                                                const struct feed_thread *thread);

#endif
