/* Reads the hooks' pools in the order of time, and hands each record to the consumers of its
 * type. It runs on the collector's thread. */
#ifndef DPROF_COLLECT_FEED_FEED_READER_H
#define DPROF_COLLECT_FEED_FEED_READER_H

#include "collect/feed/consumer.h"
#include "collect/record/recorder.h"
#include "inject/hook_host.h"

/* The first four must outlive the feed, and the host stay open. */
struct feed_config {
    struct hook_host *host;
    struct recorder *recorder;
    struct sampler *sampler;
    const struct consumer_ops *const *consumers; /* up to a NULL */
    pid_t only_pid; /* the process with whose end the recording ends, or 0 */
    uint64_t tick_start_ns;
    bool is_late; /* the processes didn't start with the hooks awake */
};

struct feed_reader *feed_reader_create(const struct feed_config *config);
void feed_reader_destroy(struct feed_reader *reader);

/* For a process that has just got the hooks, and may stay idle. It has those SLOT_ flags. */
void feed_reader_count_attached(struct feed_reader *reader, uint32_t slot_flags);
bool feed_reader_has_hooks(const struct feed_reader *reader);
/* Works for a few milliseconds at most. Returns when it wants to be called again. */
uint64_t feed_reader_drain(struct feed_reader *reader);
/* Adds the open tick's cells. Times count from the start of the recording. */
void feed_reader_close_tick(struct feed_reader *reader, uint64_t end_ns);
/* Stops every process's hooks, waits for the calls in flight, and reads all that is left. */
void feed_reader_stop(struct feed_reader *reader);
/* Both are for after the tick in which it stopped. The second ends every balance. */
void feed_reader_empty_pools(struct feed_reader *reader);
void feed_reader_forget(struct feed_reader *reader, uint64_t tick_start_ns, uint64_t now_ns);
/* Passes each id of the persistent catalog that the feed or a consumer holds to persistent_keep. */
void feed_reader_keep_ids(struct feed_reader *reader, struct catalog_copy *copy);
const struct hook_feed *feed_reader_feed(const struct feed_reader *reader);
/* Must come before modules are swept. */
void feed_reader_touch_modules(const struct feed_reader *reader);

#endif
