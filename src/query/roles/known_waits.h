/* The table of known waits: functions whose names tell what a thread that sleeps in them wants. */
#ifndef DPROF_QUERY_ROLES_KNOWN_WAITS_H
#define DPROF_QUERY_ROLES_KNOWN_WAITS_H

#include "query/tree/call_tree.h"

enum wait_purpose {
    PURPOSE_UNKNOWN,
    PURPOSE_WORK,   /* the thread is idle */
    PURPOSE_EITHER, /* the function serves for locks as well as for work */
    PURPOSE_LOCK,
};

struct wait_meaning {
    enum wait_purpose purpose;
    const char *lock_kind; /* "mutex", "rwlock" and so on, or NULL */
    bool is_by_site;       /* the lock has no one futex, since each waiter sleeps on its own */
    bool is_parking;       /* it takes a lock to wait for work */
    bool is_own_site;      /* the program has such a function */
    bool is_channel;       /* it waits on a queue that one thread at a time may read */
    uint32_t site;         /* the node of the first caller that belongs to the program */
};

/* What is known of each function. A zeroed one is ready, and lasts for one generation of a tree. */
struct known_waits {
    byte_vec entries;
};

struct wait_meaning known_waits_read(struct known_waits *known, const struct call_tree *tree,
                                     uint32_t leaf, bool is_futex);

#endif
