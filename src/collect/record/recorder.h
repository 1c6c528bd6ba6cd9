/* Turns stacks, threads and symbols into ticks. Here stacks collapse into a prefix tree. */
#ifndef DPROF_COLLECT_RECORD_RECORDER_H
#define DPROF_COLLECT_RECORD_RECORDER_H

#include "collect/record/call_records.h"
#include "collect/record/jit_names.h"
#include "collect/record/persistent.h"
#include "collect/record/recent_threads.h"
#include "sampler/sampler.h"
#include "store/snapshot/tick_writer.h"
#include "symbols/symbolizer.h"

/* The recorder's state of one of the sampler's threads. Each id holds only during its epoch. */
struct recorded_thread {
    uint64_t catalog_start_ns; /* the start in its key; 0 until it has one */
    uint32_t catalog_id;
    uint32_t catalog_epoch;
    uint32_t sample_stack; /* of its last CPU sample */
    uint32_t sample_epoch;
    bool is_listed; /* in some tick */
};

static inline struct recorded_thread *recorded_thread(const struct thread *thread)
{
    return thread->slots[THREAD_SLOT_SINK];
}

struct sampled_fault {
    uint64_t address;
    uint32_t site; /* in the persistent catalog */
    uint32_t period;
    pid_t pid;
};

typedef VEC(struct sampled_fault) sampled_fault_vec;

struct recorder {
    struct tick_writer ticks;
    struct symbolizer *symbolizer;
    struct jit_names jit_names;
    struct persistent persistent;
    struct recent_threads recent_threads;
    uint64_t start_ns; /* of the recording, on the monotonic clock */
    unsigned timed; /* the resources whose calls the hooks are timing, and syscalls if tracepoints
                       time I/O */

    /* The last stack from its root, since most of the next one will be the same. It ends before
     * any JIT frame, whose address may stand for other code next time. */
    VEC(struct recorded_frame) last_stack;
    bool was_whole;

    /* Of the open tick: */
    struct call_records calls;
    sampled_fault_vec faults;
    int64_t samples;
    int64_t truncated;
};

/* The recorder must stay at its address. */
bool recorder_init(struct recorder *recorder, const char *const *symbol_places, size_t place_count,
                   struct error *error);
void recorder_free(struct recorder *recorder);

/* Adds to a metric that has no thread, stack or object, unless the count is 0. */
void recorder_add_count(struct recorder *recorder, enum metric_id metric, int64_t count);
/* For a level that has none of those either. */
void recorder_set_level(struct recorder *recorder, enum metric_id metric, int64_t value);
/* Adds a cell of 0, which says that the metric is collected even if nothing has happened. */
void recorder_declare(struct recorder *recorder, enum metric_id metric);

/* Ids in the writer's catalog, which hold for its present epoch. */
uint32_t recorder_thread_id(struct recorder *recorder, struct thread *thread);
uint32_t recorder_stack_id(struct recorder *recorder, const struct sample *sample);
/* The stack that extends `parent` by the frame, whose name is then looked up. */
uint32_t recorder_add_frame(struct recorder *recorder, uint32_t parent, struct code_frame frame);

/* The id in the persistent catalog of a thread that hooks report. `sampled` is the sampler's thread
 * with that id, or NULL. The name serves only if the sampler hasn't met the thread. */
uint32_t recorder_persistent_thread(struct recorder *recorder, struct thread *sampled, pid_t pid,
                                    pid_t tid, const char *name);
/* Records the exit of such a thread, which the sampler may never have recorded. */
void recorder_end_persistent_thread(struct recorder *recorder, struct thread *sampled, uint32_t id);
/* The key that the thread has in either catalog. */
struct thread_def recorder_thread_key(struct recorder *recorder, struct thread *thread);
/* For a callback whose context is the recorder. */
void recorder_take_notice(void *context, const char *notice);
/* Adds a notice, and if `key` isn't NULL also keeps it as by recorder_note_missed. */
void recorder_notice(struct recorder *recorder, const char *key, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
/* For a program without hooks. `lacks_hooks` says that the reason is also why the whole recording
 * has none, and `has_notice` that a consumer has given its own notice already. */
void recorder_report_unhooked(struct recorder *recorder, const char *reason, bool lacks_hooks,
                              bool has_notice);
/* Sets a property such as `io_missed`, unless that has a reason already. */
void recorder_note_missed(struct recorder *recorder, const char *key, const char *reason);

/* Waits until the deadline at most. Returns whether every frame so far has been looked up. */
bool recorder_collect_symbols(struct recorder *recorder, uint64_t deadline_ns);
/* Times count from the start of the recording. */
void recorder_close_tick(struct recorder *recorder, uint64_t start_ns, uint64_t end_ns);
/* Must be called before any module is freed. */
void recorder_forget_last_stack(struct recorder *recorder);

#endif
