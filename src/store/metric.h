/* Everything that a profile can measure. The numbers are part of the snapshot format, and
 * their order means nothing. */
#ifndef DPROF_STORE_METRIC_H
#define DPROF_STORE_METRIC_H

#include <stdbool.h>

#include "base/units.h"
#include "store/collected.h"

enum metric_id {
    METRIC_NONE = 0,
    METRIC_SAMPLES = 1,
    METRIC_LOST = 2,
    METRIC_LOST_TIME = 3,
    METRIC_TRUNCATED = 4,
    METRIC_RATE = 5,
    METRIC_THREADS = 6,
    METRIC_UNCOVERED_THREADS = 7,
    METRIC_MARK = 8,
    METRIC_CPU = 9,
    METRIC_WALL = 10,
    METRIC_WAIT = 11,
    METRIC_ALLOC_BYTES = 12,
    METRIC_ALLOC_COUNT = 13,
    METRIC_ALLOC_SIZE = 14,
    METRIC_GROWTH_BYTES = 15,
    METRIC_LIVE_BYTES = 16,
    METRIC_PEAK_BYTES = 17,
    METRIC_MAPPED_BYTES = 18,
    METRIC_OPEN_FDS = 19,
    METRIC_IO_TIME = 20,
    METRIC_IO_BYTES = 21,
    METRIC_IO_COUNT = 22,
    METRIC_IO_LATENCY = 23,
    METRIC_LOCK_WAIT = 24,
    METRIC_LOCK_BLAME = 25,
    METRIC_LOCK_HOLD = 26,
    METRIC_CALL_COUNT = 27,
    METRIC_CALL_TIME = 28,
    METRIC_SWITCHES = 29,
    METRIC_PAUSED_TIME = 30,
    METRIC_ESTIMATED = 31,
    METRIC_DROPPED = 32,
    METRIC_LIVE_COUNT = 33,
    METRIC_SHORT_LIVED = 34,
    METRIC_MAPPED_COUNT = 35,
    METRIC_UNJOINED_THREADS = 36,
    METRIC_LEFT_BYTES = 37,
    METRIC_LEFT_COUNT = 38,
    METRIC_RSS_ANONYMOUS = 39,
    METRIC_RSS_FILES = 40,
    METRIC_RSS_SHARED = 41,
    METRIC_IO_LATENCY_SUM = 42,
    METRIC_IO_SIZE = 43,
    METRIC_IO_ERRORS = 44,
    METRIC_IO_SLOWEST = 45,
    METRIC_IO_UNATTRIBUTED = 46,
    METRIC_IO_ESTIMATED = 47,
    METRIC_LOCK_ACQUIRED = 48,
    METRIC_LOCK_RELEASED = 49,
    METRIC_LOCK_FAILED = 50,
    METRIC_LOCK_HELD = 51,
    METRIC_LOCK_CONTENDED = 52,
    METRIC_LOCK_WAIT_TIMES = 53,
    METRIC_LOCK_HOLD_TIMES = 54,
    METRIC_LOCK_USER = 55,
    METRIC_LOCK_OWNED = 56,
    METRIC_LOCK_DEADLOCK = 57,
    METRIC_LOCK_IO = 58,
    METRIC_LOCK_ESTIMATED = 59,
    METRIC_HOOKED_TIME = 60,
    METRIC_WEIGHT = 61, /* of folded stacks, whose unit is unknown */
    METRIC_CALL_LONGEST = 62,
    /* Of stacks that were folded away; see function_sums.h. */
    METRIC_FUNCTION_SUM = 63,
    METRIC_FUNCTION_BALANCE = 64,
    METRIC_WAIT_CALLS = 65,
    METRIC_WAIT_BLAME = 66,
    METRIC_WAKER_WAIT = 67,
    METRIC_FUTEX_OWNED = 68,
    METRIC_FUTEX_DEADLOCK = 69,
    METRIC_SYSCALL_TIME = 70,
    METRIC_SYSCALL_COUNT = 71,
    METRIC_SYSCALL_ERRORS = 72,
    METRIC_SYSCALL_LATENCY = 73,
    METRIC_SYSCALL_ESTIMATED = 74,
    METRIC_SYSCALL_LOST = 75,
    METRIC_POLLED = 76,
    METRIC_RSS = 77,
    METRIC_PSS = 78,
    METRIC_PAGE_FAULTS = 79,
    METRIC_RSS_KEPT = 80,
    METRIC_RSS_STACKS = 81,
    METRIC_MEMORY_LIMIT = 82,
    METRIC_MEMORY_CHARGED = 83,
    METRIC_UNREACHABLE_BYTES = 84,
    METRIC_UNREACHABLE_COUNT = 85,
    METRIC_SCANS = 86,
    METRIC_COUNT,
};

/* The kind decides what a cell means and how cells merge; see cells.h. */
enum metric_kind {
    KIND_SUM,
    KIND_DISTRIBUTION,
    KIND_LEVEL,
    KIND_SPAN,
};

struct metric {
    const char *name;
    const char *title; /* set for the metrics that views can show */
    enum unit unit;
    enum metric_kind kind;
    enum metric_id source;     /* if set, the metric is a reading of that one's cells */
    enum metric_id addend;     /* if set, that one's cells count as well */
    enum metric_id marker;     /* of an exact metric: a cell of that one says this was collected */
    enum metric_id sampled_by; /* if set, a cell of that one says that waits give an estimate */
    enum metric_id estimated_by; /* if set, a cell of that one makes this one's rows estimates */
    enum collected collected;    /* what -c must have for it; 0 if it belongs to no resource */
    bool is_always_collected;    /* whatever -c has */
    bool is_of_recording;        /* and not of the target */
    bool is_change;              /* of a balance, so it can be negative */
    bool is_of_exited;           /* what ended processes left; it is dropped along with its time */
    bool has_states;             /* it is split by what threads were doing */
    bool has_lock;               /* its objects are locks, which belong to a process */
    bool has_operation;          /* its objects' addresses are as in io_object.h */
    bool is_balance;             /* its value for a range is the sum of everything up to the end */
    bool is_peak;    /* a balance that is read at the heap's highest point in the range */
    bool is_sampled; /* its values are statistical estimates */
};

const struct metric *metric_get(enum metric_id id);
/* Among the metrics that views can show. Returns METRIC_NONE for any other name. */
enum metric_id metric_find(const char *name);
/* The metric whose cells hold this one's values. */
enum metric_id metric_source(enum metric_id id);
/* Whether cells of `cells` are part of that metric's value. */
bool metric_includes(enum metric_id id, uint32_t cells);
bool metric_is_of(enum metric_id id, enum collected collected);
bool metric_needs_hooks(enum metric_id id);
/* Whether cells from before a range bear on the range. */
bool metric_carries_over(enum metric_id id);

#endif
