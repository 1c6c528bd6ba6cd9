/* Records the memory limit of the target's control group, and any of the target's processes that
 * the kernel kills for lack of memory. A zeroed one is ready. One thread uses it at a time. */
#ifndef DPROF_COLLECT_LIMITS_LIMIT_WATCH_H
#define DPROF_COLLECT_LIMITS_LIMIT_WATCH_H

#include "collect/limits/suspects.h"
#include "collect/record/recorder.h"

enum {
    LIMIT_WATCH_MAX_VICTIMS = 5, /* that get a notice */
};

struct limit_watch {
    uint64_t start_ns; /* 0 until it has started; all times are on the monotonic clock */
    uint64_t last_tick_ns;
    uint64_t next_reading_ns;
    struct members members;
    struct oom_log log;
    struct suspects suspects;
    struct memory_limit recorded;
    pid_t victims[LIMIT_WATCH_MAX_VICTIMS];
    size_t victim_count;
};

/* Kills are seen from here on. Without this call, that is from the end of the first tick. */
void limit_watch_start(struct limit_watch *watch, const struct sampler *sampler);
void limit_watch_close_tick(struct limit_watch *watch, struct sampler *sampler,
                            struct recorder *recorder);
void limit_watch_free(struct limit_watch *watch);

#endif
