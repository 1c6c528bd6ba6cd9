/* Writes a queue of ticks to a snapshot, on a thread of its own: a slow disk or link then holds up
 * neither the collector nor the screen. */
#ifndef DPROF_CLI_LIVE_FILE_SINK_H
#define DPROF_CLI_LIVE_FILE_SINK_H

#include <stdatomic.h>

#include "cli/files/output_file.h"
#include "store/snapshot/tick_queue.h"

struct file_sink {
    struct output_file file; /* opened by the user of the sink */
    struct tick_queue queue;
    int done_fd; /* readable once the queue is closed and written, or writing has failed */
    _Atomic uint64_t written_bytes;
    atomic_bool has_failed; /* `error` is set before this; later ticks are dropped */
    struct error error;
    bool has_lost_reader; /* the failure is only that a pipe was closed */

    pthread_t thread;
    bool has_thread;
};

bool file_sink_start(struct file_sink *sink, struct error *error);
/* Waits for the thread, so the queue must have been closed. */
void file_sink_stop(struct file_sink *sink);

#endif
