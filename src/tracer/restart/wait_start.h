/* When a blocked thread began to wait. No stop is needed to find that. */
#ifndef DPROF_TRACER_RESTART_WAIT_START_H
#define DPROF_TRACER_RESTART_WAIT_START_H

#include "procfs/task.h"
#include "tracer/restart/sched_clock.h"

enum {
    WAIT_START_POLLS = 256,
};

/* The latest polls of threads, and the waits that the tracer has restarted. A zeroed one is empty.
 */
struct wait_starts {
    struct wait_poll {
        pid_t tid;
        struct run_time time;
        uint64_t polled_ns;
        uint64_t start_ns; /* 0 if unknown */
    } polls[WAIT_START_POLLS];
    struct restarted_wait {
        pid_t tid;
        uint64_t voluntary_switches; /* once the thread has blocked in it */
        uint64_t start_ns;
        uint64_t length_ns;
    } restarts[WAIT_START_POLLS];
    struct sched_clock_watch clocks[WAIT_START_POLLS];
};

/* Returns a time on the monotonic clock, or 0 if none is close enough for that timeout. Calling
 * this every few milliseconds finds the start of an old wait if the kernel's clock can be trusted,
 * and otherwise that of the next wait. */
uint64_t wait_start_find(struct wait_starts *starts, pid_t pid, pid_t tid, uint64_t length_ns);
/* Whether a thread that isn't blocked may still be in the wait that was last looked for. A stop
 * would turn its timeout into an interruption, which looks like that of a new wait. */
bool wait_start_may_be_ending(const struct wait_starts *starts, pid_t tid, struct run_time time);
/* For a stopped thread that will next block in a wait with that timeout. */
void wait_start_note_restart(struct wait_starts *starts, pid_t tid, uint64_t start_ns,
                             uint64_t length_ns);

#endif
