/* A thread's sums for instrumented functions, with an entry for each call path. They lie in chunks
 * of the pool, which dprof reads each tick, and frees once the thread has begun a new table, has
 * lost its claim, or has ended.
 *
 * Times are in cycles, less the hooks' own cost. An event stores `last` first and `clock` last. So
 * a reader that takes `clock`, the entries, and then the rest of the head, counts no time twice,
 * and finds `clock` changed if it has missed any. */
#ifndef DPROF_ABI_PATH_ENTRY_H
#define DPROF_ABI_PATH_ENTRY_H

#include "abi/pool.h"

struct path_entry {
    pool_u64 count;   /* of the calls that have begun */
    pool_u64 self;    /* signed; up to the thread's last event */
    pool_u64 longest; /* of the calls that have ended since dprof last cleared it */
    pool_u64 start;   /* of the latest call, on the thread's clock */
};

/* It takes the place of entry 0, which stands for no function. */
struct path_head {
    pool_u64 last;  /* the timestamp of the last event */
    pool_u64 clock; /* the thread's, at that event */
    uint32_t top;   /* the entry of the running function */
};

enum {
    PATH_ENTRIES_PER_CHUNK = POOL_CHUNK_BYTES / sizeof(struct path_entry),
    PATH_MAX_ENTRIES = 32768,
    PATH_MAX_DEPTH = 1000,    /* deeper calls all count as those of the function at this depth */
    PATH_FIRST_FUNCTION = 16, /* lower addresses are for the calls by which the hooks calibrate */
};

#endif
