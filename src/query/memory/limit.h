/* The memory limit of the target's control group, and how soon growth would reach it. */
#ifndef DPROF_QUERY_MEMORY_LIMIT_H
#define DPROF_QUERY_MEMORY_LIMIT_H

#include "query/query.h"

struct limit_state {
    int64_t bytes; /* 0 if there is none */
    int64_t charged_bytes;
    int64_t left_ns; /* 0 unless the group grows steadily */
};

/* As it was just before that time. */
struct limit_state limit_measure(const struct profile *profile, uint64_t time_ns);
/* "40 s", "25 min", "3 h": no finer than such a forecast can be. */
struct label limit_format_left(struct limit_state limit);
/* For the header: a kill for lack of memory, or a limit that is near. */
char *limit_describe_alert(const struct profile *profile, struct time_range range);

#endif
