#include "store/metric.h"

#include <string.h>

#define OF_RECORDING .is_of_recording = true
#define OF_HEAP                                                                                    \
    .collected = COLLECTED_HEAP, .marker = METRIC_ALLOC_COUNT, .estimated_by = METRIC_ESTIMATED
#define OF_HOOKS .collected = COLLECTED_HEAP, .marker = METRIC_OPEN_FDS
#define OF_IO                                                                                      \
    .collected = COLLECTED_IO, .marker = METRIC_IO_COUNT, .estimated_by = METRIC_IO_ESTIMATED,     \
    .has_operation = true
#define OF_LOCKS .collected = COLLECTED_LOCKS, .marker = METRIC_LOCK_WAIT, .has_lock = true
#define OF_HOLDS OF_LOCKS, .estimated_by = METRIC_LOCK_ESTIMATED
#define OF_CALLS .collected = COLLECTED_CALLS, .marker = METRIC_CALL_COUNT
#define OF_SYSCALLS                                                                                \
    .collected = COLLECTED_SYSCALLS, .marker = METRIC_SYSCALL_COUNT,                               \
    .estimated_by = METRIC_SYSCALL_ESTIMATED

static const struct metric metrics[METRIC_COUNT] = {
    [METRIC_NONE] = {.name = "none"},
    [METRIC_SAMPLES] = {.name = "samples", OF_RECORDING},
    [METRIC_LOST] = {.name = "lost", OF_RECORDING},
    [METRIC_LOST_TIME] = {.name = "lost-time", .unit = UNIT_NS, OF_RECORDING},
    [METRIC_TRUNCATED] = {.name = "truncated", OF_RECORDING},
    [METRIC_RATE] = {.name = "rate", .kind = KIND_LEVEL, OF_RECORDING},
    [METRIC_THREADS] = {.name = "threads", .kind = KIND_LEVEL, OF_RECORDING},
    [METRIC_UNCOVERED_THREADS] = {.name = "uncovered-threads", .kind = KIND_LEVEL, OF_RECORDING},
    [METRIC_FUNCTION_SUM] = {.name = "function-sum"},
    [METRIC_FUNCTION_BALANCE] = {.name = "function-balance", .is_balance = true},
    [METRIC_MARK] = {.name = "mark", .kind = KIND_SPAN, OF_RECORDING},
    [METRIC_CPU] = {"cpu", "CPU time", UNIT_NS, .is_sampled = true, .collected = COLLECTED_CPU},
    [METRIC_WALL] = {"wall", "Wall time", UNIT_NS, .source = METRIC_WAIT, .addend = METRIC_CPU,
                     .is_sampled = true, .collected = COLLECTED_WALL, .has_states = true},
    [METRIC_WAIT] = {.name = "wait", .unit = UNIT_NS},
    [METRIC_WAIT_CALLS] = {.name = "wait-calls"},
    [METRIC_POLLED] = {.name = "polled", OF_RECORDING},
    [METRIC_WAIT_BLAME] = {"wait-blame", "Wait blame", UNIT_NS, .is_sampled = true,
                           .collected = COLLECTED_WALL},
    [METRIC_WAKER_WAIT] = {.name = "waker-wait", .unit = UNIT_NS},
    [METRIC_FUTEX_OWNED] = {.name = "futex-owned", .kind = KIND_SPAN},
    [METRIC_FUTEX_DEADLOCK] = {.name = "futex-deadlock", .kind = KIND_SPAN},
    [METRIC_ALLOC_BYTES] = {"alloc-bytes", "Allocated", UNIT_BYTES, OF_HEAP},
    [METRIC_ALLOC_COUNT] = {"alloc-count", "Allocations", UNIT_COUNT, OF_HEAP},
    [METRIC_ALLOC_SIZE] = {"alloc-size", .unit = UNIT_BYTES, .kind = KIND_DISTRIBUTION, OF_HEAP},
    [METRIC_GROWTH_BYTES] = {"growth-bytes", "Heap growth", UNIT_BYTES, OF_HEAP, .is_change = true},
    [METRIC_LIVE_BYTES] = {"live-bytes", "Live heap", UNIT_BYTES, .source = METRIC_GROWTH_BYTES,
                           OF_HEAP, .is_balance = true},
    [METRIC_PEAK_BYTES] = {"peak-bytes", "Peak heap", UNIT_BYTES, .source = METRIC_GROWTH_BYTES,
                           OF_HEAP, .is_balance = true, .is_peak = true},
    [METRIC_MAPPED_BYTES] = {"mapped-bytes", "Mapped", UNIT_BYTES, OF_HOOKS, .is_balance = true},
    [METRIC_OPEN_FDS] = {"open-fds", "Open descriptors", UNIT_COUNT, OF_HOOKS, .is_balance = true},
    [METRIC_IO_TIME] = {"io-time", "I/O time", .unit = UNIT_NS, OF_IO,
                        .sampled_by = METRIC_WAIT_CALLS},
    [METRIC_IO_BYTES] = {"io-bytes", "I/O volume", .unit = UNIT_BYTES, OF_IO},
    [METRIC_IO_COUNT] = {"io-count", "I/O calls", .unit = UNIT_COUNT, OF_IO},
    [METRIC_IO_LATENCY] = {"io-latency", .unit = UNIT_NS, .kind = KIND_DISTRIBUTION, OF_IO},
    [METRIC_LOCK_WAIT] = {"lock-wait", "Lock wait", .unit = UNIT_NS, OF_LOCKS,
                          .sampled_by = METRIC_WAIT_CALLS},
    [METRIC_LOCK_BLAME] = {"lock-blame", "Lock blame", .unit = UNIT_NS, OF_HOLDS,
                           .sampled_by = METRIC_WAIT_BLAME},
    [METRIC_LOCK_HOLD] = {"lock-hold", "Lock hold", .unit = UNIT_NS, OF_HOLDS},
    [METRIC_CALL_COUNT] = {"call-count", "Calls", .unit = UNIT_COUNT, OF_CALLS},
    [METRIC_CALL_TIME] = {"call-time", "Call time", .unit = UNIT_NS, OF_CALLS},
    [METRIC_CALL_LONGEST] = {"call-longest", .unit = UNIT_NS, .kind = KIND_DISTRIBUTION, OF_CALLS},
    [METRIC_SYSCALL_TIME] = {"syscall-time", "Syscall time", UNIT_NS, OF_SYSCALLS,
                             .sampled_by = METRIC_WAIT_CALLS},
    [METRIC_SYSCALL_COUNT] = {"syscall-count", "System calls", UNIT_COUNT, OF_SYSCALLS},
    [METRIC_SYSCALL_ERRORS] = {.name = "syscall-errors", OF_SYSCALLS},
    [METRIC_SYSCALL_LATENCY] = {"syscall-latency", .unit = UNIT_NS, .kind = KIND_DISTRIBUTION,
                                OF_SYSCALLS},
    [METRIC_SYSCALL_ESTIMATED] = {.name = "syscall-estimated", OF_RECORDING},
    [METRIC_SYSCALL_LOST] = {.name = "syscall-lost", OF_RECORDING},
    [METRIC_WEIGHT] = {"weight", "Weight", UNIT_COUNT, .is_sampled = true},
    [METRIC_SWITCHES] = {.name = "switches"},
    [METRIC_PAUSED_TIME] = {.name = "paused-time", .unit = UNIT_NS, OF_RECORDING},
    [METRIC_HOOKED_TIME] = {.name = "hooked-time", .unit = UNIT_NS},
    [METRIC_ESTIMATED] = {.name = "estimated", .is_balance = true, OF_RECORDING},
    [METRIC_DROPPED] = {.name = "dropped", .is_balance = true, OF_RECORDING},
    [METRIC_LIVE_COUNT] = {"live-count", "Live blocks", UNIT_COUNT, OF_HEAP, .is_balance = true},
    [METRIC_SHORT_LIVED] = {"short-lived", "Short-lived blocks", UNIT_COUNT, OF_HEAP},
    [METRIC_MAPPED_COUNT] = {.name = "mapped-count", OF_HOOKS, .is_balance = true},
    [METRIC_UNJOINED_THREADS] = {.name = "unjoined-threads", OF_HOOKS, .is_balance = true},
    [METRIC_LEFT_BYTES] = {"left-bytes", .unit = UNIT_BYTES, OF_HEAP, .is_balance = true,
                           .is_of_exited = true},
    [METRIC_LEFT_COUNT] = {"left-count", OF_HEAP, .is_balance = true, .is_of_exited = true},
    [METRIC_RSS_ANONYMOUS] = {.name = "rss-anonymous", .unit = UNIT_BYTES, .kind = KIND_LEVEL},
    [METRIC_RSS_FILES] = {.name = "rss-files", .unit = UNIT_BYTES, .kind = KIND_LEVEL},
    [METRIC_RSS_SHARED] = {.name = "rss-shared", .unit = UNIT_BYTES, .kind = KIND_LEVEL},
    [METRIC_RSS] = {"rss", "RSS", UNIT_BYTES, .is_always_collected = true, .is_balance = true},
    [METRIC_PSS] = {"pss", "PSS", UNIT_BYTES, .is_always_collected = true, .is_balance = true},
    [METRIC_PAGE_FAULTS] = {"page-faults", "Page faults", UNIT_COUNT, .is_always_collected = true,
                            .is_sampled = true},
    [METRIC_RSS_KEPT] = {.name = "rss-kept", .unit = UNIT_BYTES, .kind = KIND_LEVEL},
    [METRIC_RSS_STACKS] = {.name = "rss-stacks", .unit = UNIT_BYTES, .kind = KIND_LEVEL},
    [METRIC_MEMORY_LIMIT] = {.name = "memory-limit", .unit = UNIT_BYTES, .kind = KIND_LEVEL},
    [METRIC_MEMORY_CHARGED] = {.name = "memory-charged", .unit = UNIT_BYTES, .kind = KIND_LEVEL},
    [METRIC_UNREACHABLE_BYTES] = {"unreachable-bytes", "Unreachable", UNIT_BYTES,
                                  .collected = COLLECTED_HEAP, .marker = METRIC_SCANS,
                                  .estimated_by = METRIC_ESTIMATED, .is_balance = true},
    [METRIC_UNREACHABLE_COUNT] = {.name = "unreachable-count", .is_balance = true},
    [METRIC_SCANS] = {.name = "scans", .is_balance = true},
    [METRIC_IO_LATENCY_SUM] = {.name = "io-latency-sum", .unit = UNIT_NS, OF_IO},
    [METRIC_IO_SIZE] = {.name = "io-size", .unit = UNIT_BYTES, .kind = KIND_DISTRIBUTION, OF_IO},
    [METRIC_IO_ERRORS] = {.name = "io-errors", OF_IO},
    [METRIC_IO_SLOWEST] = {.name = "io-slowest", .unit = UNIT_NS, .kind = KIND_DISTRIBUTION, OF_IO},
    [METRIC_IO_UNATTRIBUTED] = {.name = "io-unattributed", .unit = UNIT_BYTES, OF_IO},
    [METRIC_IO_ESTIMATED] = {.name = "io-estimated", OF_IO},
    [METRIC_LOCK_ACQUIRED] = {.name = "lock-acquired", OF_LOCKS},
    [METRIC_LOCK_RELEASED] = {.name = "lock-released", OF_LOCKS},
    [METRIC_LOCK_FAILED] = {.name = "lock-failed", OF_LOCKS},
    [METRIC_LOCK_HELD] = {.name = "lock-held", .unit = UNIT_NS, OF_LOCKS},
    [METRIC_LOCK_CONTENDED] = {.name = "lock-contended", OF_LOCKS},
    [METRIC_LOCK_WAIT_TIMES] = {"lock-wait-times", .unit = UNIT_NS, .kind = KIND_DISTRIBUTION,
                                OF_LOCKS},
    [METRIC_LOCK_HOLD_TIMES] = {"lock-hold-times", .unit = UNIT_NS, .kind = KIND_DISTRIBUTION,
                                OF_LOCKS},
    [METRIC_LOCK_USER] = {.name = "lock-user", OF_LOCKS},
    [METRIC_LOCK_OWNED] = {.name = "lock-owned", .kind = KIND_SPAN, OF_LOCKS},
    [METRIC_LOCK_DEADLOCK] = {.name = "lock-deadlock", .kind = KIND_SPAN, OF_LOCKS},
    [METRIC_LOCK_IO] = {"lock-io", .unit = UNIT_NS, OF_LOCKS, .has_operation = true},
    [METRIC_LOCK_ESTIMATED] = {.name = "lock-estimated", OF_LOCKS},
};

const struct metric *metric_get(enum metric_id id)
{
    return &metrics[id < METRIC_COUNT ? id : METRIC_NONE];
}

enum metric_id metric_find(const char *name)
{
    for (enum metric_id id = 0; id < METRIC_COUNT; id++)
        if (metrics[id].title && !strcmp(metrics[id].name, name))
            return id;
    return METRIC_NONE;
}

enum metric_id metric_source(enum metric_id id)
{
    return metric_get(id)->source ? metric_get(id)->source : id;
}

bool metric_includes(enum metric_id id, uint32_t cells)
{
    return cells && (cells == metric_source(id) || cells == metric_get(id)->addend);
}

bool metric_is_of(enum metric_id id, enum collected collected)
{
    return metric_get(id)->collected == collected;
}

bool metric_needs_hooks(enum metric_id id)
{
    return metric_get(id)->collected & COLLECTED_BY_HOOKS;
}

bool metric_carries_over(enum metric_id id)
{
    return metric_get(id)->is_balance || metric_get(id)->kind == KIND_LEVEL ||
           metric_get(id)->is_change;
}
