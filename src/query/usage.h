/* What each thread did with its time in a range, whatever the metric and the filters. */
#ifndef DPROF_QUERY_USAGE_H
#define DPROF_QUERY_USAGE_H

#include "query/call_tree.h"
#include "query/range_sums.h"
#include "store/thread_state.h"

struct thread_usage {
    int64_t states_ns[STATE_COUNT];
    int64_t user_ns; /* these two are the time running, as far as its mode is known */
    int64_t system_ns;
    int64_t switches;

    uint32_t pid;
    uint32_t tid; /* 0 for threads that are summed together */
    /* As the range ends: */
    enum thread_state state; /* STATE_UNKNOWN if waits weren't sampled */
    const char *subject;     /* what it waits on, or "" */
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

/* A zeroed structure is ready. The tree and the sums must be up to date. */
void usage_measure(struct usage *usage, const struct profile *profile, const struct call_tree *tree,
                   const struct range_sums *sums);
void usage_free(struct usage *usage);

/* For a series of CPU time or of waiting that the last measurement knew. */
enum thread_state usage_state_of(const struct usage *usage, const struct catalog *catalog,
                                 const struct call_tree *tree, uint32_t series);
void usage_add(struct thread_usage *sum, const struct thread_usage *thread);
/* How much of the range the thread lived in. */
uint64_t usage_life_ns(const struct thread_def *thread, struct time_range range);
int64_t usage_total_ns(const struct thread_usage *thread);

#endif
