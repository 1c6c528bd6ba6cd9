/* Keeps a background job to a share of one core. It earns that share as time passes, up to a limit,
 * and pays with the time that it takes. */
#ifndef DPROF_COLLECT_RESIDENT_CREDIT_H
#define DPROF_COLLECT_RESIDENT_CREDIT_H

#include <sys/param.h>

#include "base/clock.h"

struct credit_terms {
    uint64_t divisor; /* it earns the time that passes, divided by this */
    uint64_t most_ns; /* that it can save up, and that it starts with */
    uint64_t turn_ns; /* the longest that it may work at a time */
};

/* A zeroed one is full. */
struct credit {
    uint64_t debt_ns;
    uint64_t turn_start_ns;
    uint64_t turn_cpu_ns;
};

/* Starts a turn, and returns its deadline, which has passed already if there is no credit. */
static inline uint64_t credit_begin(struct credit *credit, struct credit_terms terms)
{
    uint64_t now_ns = clock_now_ns();

    credit->debt_ns -= MIN((now_ns - credit->turn_start_ns) / terms.divisor, credit->debt_ns);
    credit->turn_start_ns = now_ns;
    credit->turn_cpu_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
    return now_ns + MIN(terms.most_ns - MIN(credit->debt_ns, terms.most_ns), terms.turn_ns);
}

static inline void credit_end(struct credit *credit)
{
    credit->debt_ns += clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - credit->turn_cpu_ns;
}

#endif
