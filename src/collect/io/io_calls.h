/* Gives each I/O call its site and the object for its descriptor, and adds it to the totals. */
#ifndef DPROF_COLLECT_IO_IO_CALLS_H
#define DPROF_COLLECT_IO_IO_CALLS_H

#include "collect/feed/hook_feed.h"
#include "collect/io/descriptor_table.h"
#include "collect/io/io_totals.h"
#include "collect/io/kernel_io.h"
#include "collect/io/recent_calls.h"
#include "collect/io/requests.h"

struct io_calls {
    struct consumer base;
    struct io_totals totals;
    struct kernel_io kernel_io;
    int64_t reused_stacks; /* in the open tick */
};

struct io_process {
    struct descriptor_table descriptors;
    struct requests requests;
    enum rings_answer rings;
    /* For finding rings that no hook has seen: */
    bool has_ring;
    uint64_t tick_count;
    uint64_t searched_tick;
};

struct io_thread {
    u32_vec cached_sites; /* by the index in the thread's stack cache */
    bool keeps_recent_calls;
    struct recent_calls recent_calls;
};

/* The object for a descriptor as it was then; `operation` is as in store/io_object.h. */
uint32_t io_calls_object(struct io_calls *io, struct feed_process *process, int fd,
                         unsigned operation, uint64_t timestamp);
/* The site of the thread's record, whose stack may be one from the stack cache. */
uint32_t io_calls_site(struct io_calls *io, struct feed_thread *thread);
void io_calls_add(struct io_calls *io, struct io_call call);
/* Applies the thread's HOOK_IO. */
void io_calls_apply(struct io_calls *io, struct feed_thread *thread);

#endif
