/* A hook feed on a pool that the test fills in, and the profile that comes of it. A cycle is a
 * nanosecond of the monotonic clock, which stands still while a rig exists. */
#ifndef DPROF_TESTS_FEED_RIG_H
#define DPROF_TESTS_FEED_RIG_H

#include "abi/hook_record.h"
#include "collect/feed/feed_reader.h"
#include "store/snapshot/tick_reader.h"

enum {
    RIG_PID =
        5000000, /* above the kernel's limit, so that no real task has this id or a later one */
    RIG_MAX_THREADS = 4096,
    RIG_CODE = 0x1000, /* the first address of each process's one module */
};

/* The hooks' side of a thread. */
struct rig_thread {
    struct feed_rig *rig;
    struct pool_slot *slot;
    struct pool_chunk *chunk;
    pid_t tid;
};

struct feed_rig {
    struct hook_host host;
    struct pool pool;
    struct sampler sampler;
    struct recorder recorder;
    struct feed_reader *feed;
    struct profile profile;
    struct tick_reader reader;
    struct rig_thread threads[RIG_MAX_THREADS];
    uint32_t thread_count;
    uint64_t origin_ns; /* a second before the time at which the clock starts */
    uint64_t tick_count;
};

/* Chooses cells. A member that is 0 or NULL matches any. */
struct rig_filter {
    const struct rig_thread *thread;
    uint64_t address;   /* of the innermost frame */
    const char *marker; /* that the innermost frame is */
    const char *object; /* its name */
};

/* `consumers` is as in struct feed_config. */
struct feed_rig *rig_create(const struct consumer_ops *const *consumers);
void rig_destroy(struct feed_rig *rig);

/* The timestamp of that many milliseconds after the origin. Any below 1,000 is in the past. */
uint64_t rig_at(const struct feed_rig *rig, uint64_t time_ms);
void rig_advance_clock(uint64_t time_ns);
/* Starts a thread of the program with that number. A new number with an old pid is an exec. */
struct rig_thread *rig_start(struct feed_rig *rig, uint32_t program, pid_t pid, pid_t tid);
/* Both end the thread. After the second only the sampler knows, as after SIGKILL. */
void rig_exit(struct rig_thread *thread);
void rig_kill(struct rig_thread *thread);
/* A zeroed chunk, by its index. */
uint32_t rig_take_chunk(struct feed_rig *rig);

/* Returns where the record is in the pool. */
struct hook_record *rig_put_with(struct rig_thread *thread, struct hook_record record,
                                 const void *payload, size_t payload_bytes);
#define rig_put(thread, ...) rig_put_with(thread, (struct hook_record){__VA_ARGS__}, NULL, 0)
/* Gives the thread a stack of one frame. */
void rig_put_stack(struct rig_thread *thread, uint64_t address);

/* Applies every record up to the present. */
void rig_drain(struct feed_rig *rig);
/* Does that and closes a tick. Each tick starts an epoch, and renews the persistent catalog. */
void rig_tick(struct feed_rig *rig);
/* The sum of the chosen cells of all ticks. */
int64_t rig_sum_of(const struct feed_rig *rig, enum metric_id metric, struct rig_filter filter);
#define rig_sum(rig, metric, ...) rig_sum_of(rig, metric, (struct rig_filter){__VA_ARGS__})
bool rig_has_notice(const struct feed_rig *rig, const char *part);

#endif
