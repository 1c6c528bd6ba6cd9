/* A place at which threads wait: a stack, and why they are off a CPU there. */
#ifndef DPROF_SAMPLER_CORE_WAIT_SITE_H
#define DPROF_SAMPLER_CORE_WAIT_SITE_H

#include "sampler/core/sample.h"

enum {
    SAMPLED_WAKERS = 24,
};

enum wait_kind {
    WAIT_UNKNOWN,
    WAIT_CPU,   /* also for any other stack of a thread that wasn't blocked */
    WAIT_SLEEP, /* for work, a timer, a signal, a child or another thread */
    WAIT_DISK,  /* uninterruptibly */
    WAIT_IO,
    WAIT_LOCK,
    WAIT_STOPPED,
};

/* What is waited on, as far as that decides who can end the wait. */
enum wait_medium {
    MEDIUM_OTHER,
    MEDIUM_DEVICE, /* or a timer */
    MEDIUM_FUTEX,
    MEDIUM_DESCRIPTOR, /* one, which the subject names */
    MEDIUM_EVENTS,     /* any of many */
};

/* Where a lock may tell who holds it. */
enum owner_place {
    OWNER_NOWHERE,
    OWNER_IN_WORD,
    OWNER_IN_MUTEX,
    OWNER_IN_RWLOCK, /* or in a mutex, if the wait has a time limit */
};

/* It has no padding, since it is hashed. */
struct wait_cause {
    uint64_t argument; /* the address of a futex in the waiter's process, or a semaphore's id */
    uint64_t address;  /* the same, but one for all processes that share it; 0 past a limit */
    struct code_frame variable; /* of a futex that is a static variable */
    const char *call;           /* a constant: the system call, or NULL */
    pid_t pid;                  /* that has the futex, or 0 if processes share it */
    uint8_t kind;               /* these three hold the enums above */
    uint8_t medium;
    uint8_t owner_place;
    bool is_join; /* the futex is the id of a thread, whose end is waited for */
    uint8_t unused[5];
    bool has_timeout;
    bool is_through_hook; /* a hook called the function that made the system call */
    bool is_compat;
};

struct wait_site {
    struct sample stack; /* without a thread or a weight */
    struct wait_cause cause;
    const char *subject; /* a descriptor's name, a word such as "timer", or "" */

    /* For the sink, which keeps its ids here: */
    uint32_t epoch;
    uint32_t stack_id;
    uint32_t objects[2];

    /* For the off-CPU sampler: */
    bool is_used;
    uint64_t stack_hash;
    struct wait_site *explanation; /* if its kind is unknown: the latest found with its stack */
    uint64_t sampled_argument;     /* and the first argument of its samples' calls */
    bool has_argument;
    bool has_other_arguments;
    uint64_t sample_key; /* of the switch samples that are known to be of this site, or 0 */
    double mean_age_ns;  /* of its waits, when rounds found them */
    uint32_t find_count;
    uint32_t sight_count; /* without a subject: of the subjects that its stack was seen with */
    struct known_waker {
        struct wait_site *site;
        pid_t tid;
        double watched_ns; /* of the waits, lately, while wake-ups could be seen */
        double blamed_ns;  /* the part of that which threads of the target ended */
        double balance_ns; /* by which the blame that samples stand for exceeds the waiting */
    } wakers[2];           /* the latest, of a brief wait and of a long one */

    uint64_t aimed_ns; /* when aim.h last was at one of its waits */

    /* For poll_bias.h: */
    double mean_length_ns; /* by records, lately; or 0 */
    uint64_t polled_count;
    uint64_t outlasting_count; /* of those waits, the ones that the next poll found too */

    /* For sampled_wakers.h: */
    struct sampled_waker {
        struct wait_site *site;
        pid_t tid;
        int16_t length_class;
        uint8_t after;                /* a hash of the waker's last own wait */
        bool has_gaps;                /* not all its wake-ups were sampled */
    } sampled_wakers[SAMPLED_WAKERS]; /* the latest first */
    uint32_t missable_count;          /* of the waits that those may still stand for */
};

/* As when the thread ran again while its stack was copied. */
static inline bool wait_site_lacks_callers(const struct wait_site *site)
{
    return site->stack.frame_count <= 1 && !site->stack.is_whole;
}

#endif
