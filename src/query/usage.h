/* What each thread did with its time in a range, whatever the metric and the filters. */
#ifndef DPROF_QUERY_USAGE_H
#define DPROF_QUERY_USAGE_H

#include "query/range_sums.h"
#include "query/roles/series_roles.h"

struct thread_usage {
    int64_t states_ns[STATE_COUNT];
    int64_t user_ns; /* these two are the time running, as far as its mode is known */
    int64_t system_ns;
    int64_t idle_ns;   /* the part of its sleep that is known to be a wait for work */
    int64_t blamed_ns; /* that others waited for its locks */
    int64_t switches;

    uint32_t pid;
    uint32_t tid; /* 0 for threads that are summed together */
    /* As the range ends: */
    enum thread_state state; /* STATE_UNKNOWN if waits weren't sampled */
    const char *subject;     /* what it waits on, or "" */
    const char *site;        /* the function of the program in which it does, or "" */
    bool has_exited;
    uint32_t biased_priority;

    uint32_t idle_states; /* a bit for each state in which it only waited for work */
};

struct usage {
    VEC(struct thread_usage) threads; /* by the thread's id */
    byte_vec kinds;                   /* by series */
    /* What the last measurement was of: */
    uint32_t generation;
    uint32_t symbol_serial;
    uint64_t tick_count;
    struct time_range covered;
};

/* A zeroed structure is ready. The tree, the roles and the sums must be up to date. */
void usage_measure(struct usage *usage, const struct profile *profile, const struct call_tree *tree,
                   const struct series_roles *roles, const struct range_sums *sums);
void usage_free(struct usage *usage);

void usage_add(struct thread_usage *sum, const struct thread_usage *thread);
int64_t usage_total_ns(const struct thread_usage *thread);

#endif
