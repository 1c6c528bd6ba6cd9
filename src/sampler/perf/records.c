#include "sampler/perf/records.h"

#include <sys/sysmacros.h>

#include "arch/sampled_registers.h"
#include "base/clock.h"
#include "procfs/remote_memory.h"
#include "sampler/core/stack_walk.h"
#include "sampler/offcpu/offcpu_sampler.h"
#include "sampler/perf/kernel_time.h"
#include "sampler/perf/thread.h"

#define TOUCH_INTERVAL_NS (20 * NS_PER_MS)

/* The layouts that PERF_SAMPLE_FIELDS gives; see perf_event_open(2). */
struct sample_record {
    struct perf_event_header header;
    uint32_t pid, tid;
    uint64_t time_ns;
    uint64_t id;     /* of the event that dprof opened */
    uint64_t own_id; /* another one, for an inherited copy */
    uint64_t period_ns;
    uint64_t kernel_count;
    uint64_t words[]; /* the kernel's frames, then the user's registers and stack */
};

struct mmap_record {
    struct perf_event_header header;
    uint32_t pid, tid;
    uint64_t start, size_bytes, file_offset;
    uint32_t major, minor;
    uint64_t inode, inode_generation;
    uint32_t protection, flags;
    char path[];
};

struct comm_record {
    struct perf_event_header header;
    uint32_t pid, tid;
    char name[];
};

struct task_record {
    struct perf_event_header header;
    uint32_t pid, parent_pid, tid, parent_tid;
};

struct lost_record {
    struct perf_event_header header;
    uint64_t id, count;
};

struct throttle_record {
    struct perf_event_header header;
    uint64_t time_ns, id;
};

/* Every record but a sample ends with this. */
struct record_trailer {
    uint32_t pid, tid;
    uint64_t time_ns;
    uint64_t id, own_id;
};

/* A thread is unknown only if its start was among lost records, or came from an uncovered one. */
static struct thread *thread_of(struct perf_records *records, uint32_t pid, uint32_t tid)
{
    struct target *target = &records->sampler->target;
    struct thread *thread = target_find_thread(target, (pid_t)pid, (pid_t)tid);

    if (thread)
        return thread;
    records->needs_resync = true;
    return target_add_thread(target, (pid_t)pid, (pid_t)tid, records->time_ns);
}

static size_t add_kernel_frames(struct perf_records *records, const struct sample_record *record)
{
    size_t count = 0;

    for (size_t i = 0;
         records->kernel && i < record->kernel_count && count < PERF_MAX_KERNEL_FRAMES; i++) {
        if (record->words[i] < (uint64_t)PERF_CONTEXT_MAX) {
            uint64_t address = record->words[i] - (count > 0);

            records->sampler->frames[count++] =
                (struct code_frame){records->kernel, address - records->kernel->kernel_text};
        }
    }
    return count;
}

/* The kernel's copy ends at the requested size, or at the first page that the thread has never
 * touched. Reading such pages once from outside makes them present for later samples. */
static void improve_copies(struct perf_records *records, struct thread *thread,
                           struct stack_copy stack, uint64_t requested_bytes,
                           uint64_t missed_address)
{
    uint64_t distance = missed_address - stack.address;

    if (!missed_address || distance > INT32_MAX)
        return;
    if (distance + sizeof missed_address > records->events->stack_bytes)
        records->needs_longer_stacks = true;
    if (stack.size_bytes && stack.size_bytes < requested_bytes && distance < PERF_MAX_STACK_BYTES &&
        records->time_ns >= perf_thread(thread)->touched_ns + TOUCH_INTERVAL_NS) {
        perf_thread(thread)->touched_ns = records->time_ns;
        remote_memory_read(thread->tid, stack.address, records->spare,
                           distance + sizeof missed_address);
    }
}

/* `words` starts at the registers' ABI. Without one, the thread was past having a user side. */
static struct unwind_result add_user_frames(struct perf_records *records, struct thread *thread,
                                            const uint64_t *words, size_t skipped)
{
    if (words[0] == PERF_SAMPLE_REGS_ABI_NONE)
        return (struct unwind_result){0};

    struct perf_user_state user = perf_ring_decode_user(words);
    struct unwind_result result =
        sampler_unwind(records->sampler, thread, &user.registers, user.stack, skipped);

    if (!result.is_whole)
        improve_copies(records, thread, user.stack, user.requested_bytes, result.missed_address);
    return result;
}

static bool is_in_kernel(const struct sample_record *record)
{
    return (record->header.misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_KERNEL;
}

/* The frames are valid until the next call. */
static struct sample unwind_sample(struct perf_records *records, struct thread *thread,
                                   const struct sample_record *record)
{
    bool is_kernel = is_in_kernel(record);
    size_t kernel_count = is_kernel ? add_kernel_frames(records, record) : 0;
    struct unwind_result user =
        add_user_frames(records, thread, record->words + record->kernel_count, kernel_count);
    struct sample sample = {
        .thread = thread,
        .frames = records->sampler->frames,
        .frame_count = kernel_count + user.count,
        /* During exec and exit there is no user stack to be found. */
        .is_whole = user.is_whole || (is_kernel && !user.count),
    };

    if (is_kernel ? !kernel_count : !user.count)
        sample.leaf_marker = is_kernel ? MARKER_KERNEL : MARKER_UNKNOWN;
    return sample;
}

static void handle_burst_sample(struct perf_records *records, const struct sample_record *record)
{
    struct thread *thread = target_thread(&records->sampler->target, (pid_t)record->tid);

    if (thread && perf_bursts_want(records->bursts, thread, record->id))
        perf_bursts_hold(records->bursts, unwind_sample(records, thread, record), records->cpu,
                         records->time_ns);
}

static void handle_sample(struct perf_records *records, const struct sample_record *record)
{
    struct sampler *sampler = records->sampler;
    struct event_origin *origin = perf_periods_find(&records->events->periods, record->id);

    if (!origin) {
        handle_burst_sample(records, record);
        return;
    }
    /* The kernel gives -1 for a thread that is nearly gone. The accounting will find its time. */
    if ((pid_t)record->tid <= 0 || (pid_t)record->pid <= 0)
        return;

    uint64_t weight_ns =
        record->own_id == record->id
            ? perf_periods_weigh(&records->events->periods, origin, records->time_ns)
            : record->period_ns;
    struct thread *thread = thread_of(records, record->pid, record->tid);

    records->accounting->explained_ns += weight_ns;
    if (origin->set < perf_thread(thread)->event_set)
        return;
    perf_thread(thread)->event_set = origin->set;
    thread_account(thread)->is_uncovered = false;
    perf_thread(thread)->recorded_ns += weight_ns;
    thread->active_ns = records->time_ns;
    perf_bursts_note_sample(thread, records->cpu);

    struct sample sample = unwind_sample(records, thread, record);

    sample.weight_ns = weight_ns;

    bool follows_wait =
        offcpu_note_timed_sample(sampler->offcpu, &sample, records->time_ns, records->cpu);

    thread_account(thread)->run_ns += sample.weight_ns;
    records->accounting->explained_ns += sample.weight_ns - weight_ns;
    backend_add_sample(sampler, &sample);
    if (!records->events->sees_kernel && sample.frame_count) {
        struct perf_user_state user = perf_ring_decode_user(record->words + record->kernel_count);

        perf_kernel_time_note_sample(sampler, &sample, &user.registers, records->time_ns,
                                     follows_wait);
    }
    if (!is_in_kernel(record) && !sample.frame_count)
        target_reload_maps(&sampler->target, thread, false);
}

static void handle_mmap(struct perf_records *records, const struct mmap_record *record)
{
    struct maps_line line = {.start = record->start,
                             .end = record->start + record->size_bytes,
                             .file_offset = record->file_offset,
                             .device = makedev(record->major, record->minor),
                             .inode = record->inode,
                             .is_executable = true,
                             .path = record->path,
                             .mapped_ns = records->time_ns};

    target_map(&records->sampler->target, thread_of(records, record->pid, record->tid)->process,
               &line);
}

/* Whichever thread calls exec takes the process's id, and is the only one left. */
static void handle_comm(struct perf_records *records, const struct comm_record *record)
{
    struct target *target = &records->sampler->target;
    struct thread *thread = thread_of(records, record->pid, record->tid);
    struct process *process = thread->process;

    target_name_thread(target, thread, record->name);
    if (!(record->header.misc & PERF_RECORD_MISC_COMM_EXEC))
        return;
    if (records->sampler->on_rename)
        records->sampler->on_rename(records->sampler->rename_context, thread, true);
    address_space_clear(&process->space);
    for (size_t i = target->threads.count; process->thread_count > 1 && i--;) {
        struct thread *other = target->threads.items[i];

        if (other->process == process && other != thread) {
            thread_account(thread)->run_ns = thread_account(other)->run_ns;
            thread_account(thread)->system_ns = thread_account(other)->system_ns;
            target_remove_thread(target, other);
        }
    }
}

static void handle_fork(struct perf_records *records, const struct task_record *record)
{
    struct target *target = &records->sampler->target;
    struct thread *thread =
        target_add_thread(target, (pid_t)record->pid, (pid_t)record->tid, records->time_ns);
    struct thread *parent = target_thread(target, (pid_t)record->parent_tid);

    thread_account(thread)->is_uncovered = false;
    if (parent) {
        perf_events_open_dummy(records->events, parent);
        perf_bursts_note_start(records->bursts, records->events, parent, thread, records->time_ns);
    }
    if (parent && !thread->name[0])
        target_name_thread(target, thread, parent->name);
    if (parent && parent->process != thread->process) {
        thread->process->parent = parent->process->pid;
        address_space_copy(&thread->process->space, &parent->process->space);
        module_table_inherit(&target->modules, thread->process->pid, &thread->process->space);
    }
    records->needs_resync |= !parent;
    offcpu_note_start(records->sampler->offcpu, thread, records->time_ns);
    vec_for_each_value (struct perf_source *, source, &records->sources)
        source->ops->thread_started(source, parent, thread, records->time_ns);
}

/* The kernel also reports an exit when it takes the events off a process that gains privileges. */
static void handle_exit(struct perf_records *records, const struct task_record *record)
{
    struct sampler *sampler = records->sampler;
    struct thread *thread = target_thread(&sampler->target, (pid_t)record->tid);
    struct task_stat stat;

    if (!thread)
        return;
    if (thread->process->thread_count == 1 &&
        target_check_thread(&sampler->target, thread, &stat) && !stat.is_exiting) {
        thread_account(thread)->is_uncovered = true;
        vec_for_each_value (struct perf_source *, source, &records->sources)
            source->ops->thread_gone(source, thread, false);
        sampler_notice(sampler,
                       "%s is not sampled: the kernel removes perf events from a program that "
                       "gains privileges",
                       stat.name);
        return;
    }
    sampler->end_ns = thread->end_ns = records->time_ns;
    perf_kernel_time_flush(sampler, thread);
    perf_accounting_note_exit(records->accounting, thread, records->time_ns);
    perf_bursts_note_end(records->bursts, thread, records->time_ns);
    target_remove_thread(&sampler->target, thread);
}

static void report_lost(struct perf_records *records, uint64_t count)
{
    uint64_t time_ns = count * perf_events_period_ns(records->events);

    if (!count)
        return;
    records->reported_lost += count;
    records->accounting->explained_ns += time_ns;
    records->accounting->has_lost_samples = records->needs_resync = true;
    backend_add_lost(records->sampler, count, time_ns);
}

static void handle_lost(struct perf_records *records, const struct lost_record *record)
{
    uint64_t early = MIN(records->early_lost, record->count);

    records->early_lost -= early;
    report_lost(records, record->count - early);
}

/* A ring tells of its losses only when something is next written to it, which may be never. */
void perf_records_flush_lost(struct perf_records *records)
{
    uint64_t lost = records->events->counts_lost ? perf_events_read(&records->events->fds).lost : 0;

    if (lost > records->reported_lost) {
        records->early_lost += lost - records->reported_lost;
        report_lost(records, lost - records->reported_lost);
    }
}

static void handle_throttle(struct perf_records *records, const struct throttle_record *record)
{
    records->was_throttled |= perf_periods_find(&records->events->periods, record->id) != NULL;
}

static void handle_record(void *context, const void *record, uint64_t time_ns, int cpu)
{
    struct perf_records *records = context;

    records->time_ns = time_ns;
    records->cpu = cpu;
    switch (((const struct perf_event_header *)record)->type) {
    case PERF_RECORD_SAMPLE:
        handle_sample(records, record);
        break;
    case PERF_RECORD_MMAP2:
        handle_mmap(records, record);
        break;
    case PERF_RECORD_COMM:
        handle_comm(records, record);
        break;
    case PERF_RECORD_FORK:
        handle_fork(records, record);
        break;
    case PERF_RECORD_EXIT:
        handle_exit(records, record);
        break;
    case PERF_RECORD_LOST:
        handle_lost(records, record);
        break;
    case PERF_RECORD_THROTTLE:
        handle_throttle(records, record);
        break;
    default:
        break;
    }
}

void perf_records_drain_sources(struct perf_records *records, uint64_t until_ns)
{
    vec_for_each_value (struct perf_source *, source, &records->sources)
        for (size_t i = 0; i < PERF_SOURCE_STREAMS; i++)
            vec_for_each (struct perf_ring, ring, &source->streams[i].rings)
                perf_merge_add(&records->merge, ring, &source->streams[i].reader);
    perf_merge_run(&records->merge, until_ns);
}

bool perf_records_drain(struct perf_records *records, uint64_t until_ns)
{
    struct perf_reader reader = {.handle = handle_record,
                                 .context = records,
                                 .time_from_end = sizeof(struct record_trailer) -
                                                  offsetof(struct record_trailer, time_ns),
                                 .largest_bytes = perf_events_sample_bytes(records->events)};
    bool was_full = false;

    vec_for_each (struct perf_ring, ring, &records->events->rings)
        was_full |= perf_merge_add(&records->merge, ring, &reader);
    perf_records_drain_sources(records, until_ns);
    return was_full;
}
