/* Asynchronous I/O, from submission to completion. */
#ifndef DPROF_COLLECT_IO_ASYNC_IO_H
#define DPROF_COLLECT_IO_ASYNC_IO_H

#include "collect/io/io_calls.h"

struct completion {
    uint64_t timestamp;
    int64_t result;
    unsigned flags; /* as in a HOOK_COMPLETE */
};

/* Applies the thread's HOOK_SUBMIT. */
void async_io_submit(struct io_calls *io, struct feed_thread *thread);
/* Sets the request's object from its descriptor. */
void async_io_name_request(struct io_calls *io, struct feed_process *process,
                           struct request *request);
void async_io_complete(struct io_calls *io, struct feed_process *process, uint64_t key,
                       struct completion done);

#endif
