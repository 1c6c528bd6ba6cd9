#include "sampler/syscalls/call_threads.h"

#include "base/text.h"
#include "sampler/offcpu/offcpu_sampler.h"

enum call_kind {
    KIND_UNKNOWN,
    KIND_OTHER,
    KIND_USES, /* the descriptor in its first argument */
    KIND_COPIES_SECOND_TO_FIRST,
    KIND_COPIES_TO_SECOND, /* from the first, as does the next */
    KIND_COPIES_TO_THIRD,
    KIND_CLOSES_FIRST,
    KIND_CLOSES_SECOND,
    KIND_CLOSES_MANY,
};

/* Two events on one tracepoint are at most that far apart. */
#define SAME_HIT_NS (100 * NS_PER_US)
#define TWICE_TOLD_NS NS_PER_US
#define LONG_CALL_NS (10 * NS_PER_MS) /* another call's stack says nothing about it */

struct call_thread {
    struct thread *thread;
    struct map stacks; /* from a call's number to its latest site */
    uint64_t sampled_ns;
    long sampled_number;
    uint64_t exited_ns;

    /* The call in progress: */
    const char *name; /* NULL for none */
    long number;
    enum call_kind kind;
    uint32_t fd;
    uint32_t source_fd; /* of a copy */
    uint64_t entered_ns;
    uint64_t counted_ns;
};

static bool is_compat(const struct process *process)
{
    return process->space.mappings.count && vec_last(&process->space.mappings).end <= UINT32_MAX;
}

static enum call_kind kind_of(struct call_threads *threads, long number, bool is_compat_call)
{
    if (number < 0 || number >= SYSTEM_CALL_NUMBERS)
        return KIND_OTHER;

    uint8_t *kind = &threads->kinds[is_compat_call][number];

    if (*kind)
        return *kind;

    const char *name = system_call_name(number, is_compat_call);
    enum call_class class = arch_call_class(number, is_compat_call);

    if (text_starts_with(name, "sendfile"))
        return *kind = KIND_COPIES_SECOND_TO_FIRST;
    if (!strcmp(name, "tee"))
        return *kind = KIND_COPIES_TO_SECOND;
    if (!strcmp(name, "splice") || !strcmp(name, "copy_file_range"))
        return *kind = KIND_COPIES_TO_THIRD;
    if (class == CLASS_TRANSFER || class == CLASS_ACCEPT)
        return *kind = KIND_USES;
    if (!strcmp(name, "close"))
        return *kind = KIND_CLOSES_FIRST;
    if (!strcmp(name, "dup2") || !strcmp(name, "dup3"))
        return *kind = KIND_CLOSES_SECOND;
    return *kind = !strcmp(name, "close_range") || text_starts_with(name, "execve")
                       ? KIND_CLOSES_MANY
                       : KIND_OTHER;
}

static uint32_t closed_by(enum call_kind kind, const struct call_event *event)
{
    return kind == KIND_CLOSES_MANY ? CALL_FILES_ALL
                                    : (uint32_t)event->arguments[kind == KIND_CLOSES_SECOND];
}

static struct call_thread *find(const struct call_threads *threads, pid_t tid)
{
    return map_get_pointer(&threads->by_tid, (uint64_t)tid);
}

bool call_threads_has(const struct call_threads *threads, pid_t tid)
{
    return find(threads, tid) != NULL;
}

void call_threads_enter(struct call_threads *threads, const struct call_event *event)
{
    struct call_thread *own = find(threads, event->tid);

    if (!own)
        return;

    bool is_compat_call = is_compat(own->thread->process);
    enum call_kind kind = kind_of(threads, event->number, is_compat_call);

    own->name = system_call_name(event->number, is_compat_call);
    own->number = event->number;
    own->kind = kind;
    own->fd =
        (uint32_t)
            event->arguments[kind == KIND_COPIES_TO_THIRD ? 2 : kind == KIND_COPIES_TO_SECOND];
    own->source_fd = (uint32_t)event->arguments[kind == KIND_COPIES_SECOND_TO_FIRST];
    own->entered_ns = own->counted_ns = event->time_ns;
    if (kind >= KIND_CLOSES_FIRST)
        call_files_close(&threads->files, event->pid, closed_by(kind, event));
}

void call_threads_foresee(struct call_threads *threads, const struct call_event *event)
{
    const struct process *process = target_process(&threads->sampler->target, event->pid);
    enum call_kind kind = kind_of(threads, event->number, process && is_compat(process));

    if (kind >= KIND_CLOSES_FIRST)
        call_files_foresee(&threads->files, event->pid, closed_by(kind, event), event->time_ns);
}

void call_threads_add(struct call_threads *threads, struct thread *thread, bool is_new,
                      uint64_t time_ns)
{
    struct blocked_call call;

    if (find(threads, thread->tid))
        return;

    struct call_thread *own = memory_zeroed(1, sizeof *own);

    own->thread = thread;
    map_put(&threads->by_tid, (uint64_t)thread->tid, (uintptr_t)own);
    if (thread->tid == thread->process->pid)
        call_files_close(&threads->files, thread->tid, CALL_FILES_ALL);
    if (!is_new && procfs_read_call(thread->process->pid, thread->tid, &call) == CALL_BLOCKED &&
        call.number >= 0)
        call_threads_enter(threads,
                           &(struct call_event){.pid = thread->process->pid,
                                                .tid = thread->tid,
                                                .time_ns = time_ns,
                                                .number = call.number,
                                                .arguments = {call.arguments[0], call.arguments[1],
                                                              call.arguments[2]}});
}

void call_threads_set_stack(struct call_threads *threads, const struct call_event *event,
                            const struct sample *stack)
{
    struct call_thread *own = find(threads, event->tid);

    if (!own || event->number < 0 || event->number >= SYSTEM_CALL_NUMBERS)
        return;
    map_put(&own->stacks, (uint64_t)event->number,
            (uintptr_t)wait_sites_add_running(&threads->sites, stack));
    own->sampled_ns = event->time_ns;
    own->sampled_number = event->number;
}

static void deliver(struct call_threads *threads, struct call_thread *own, struct traced_call call,
                    uint64_t time_ns)
{
    struct sampler *sampler = threads->sampler;

    call.thread = own->thread;
    call.name = own->name;
    call.time_ns = time_ns - MIN(own->counted_ns, time_ns);
    call.duration_ns = time_ns - MIN(own->entered_ns, time_ns);
    call.has_own_stack = own->sampled_number == own->number &&
                         own->sampled_ns + SAME_HIT_NS >= own->entered_ns &&
                         own->sampled_ns > own->exited_ns;
    if (!call.has_own_stack &&
        (call.site = offcpu_find_wait(own->thread, own->name, own->entered_ns)))
        call.has_own_stack = true;
    else if (call.has_own_stack || call.duration_ns < LONG_CALL_NS)
        call.site = map_get_pointer(&own->stacks, (uint64_t)own->number);
    if (!call.site)
        call.site = wait_sites_add_unsampled(&threads->sites, WAIT_CPU);
    if (call.is_over && own->kind >= KIND_USES && own->kind < KIND_CLOSES_FIRST &&
        sampler->traces_io) {
        call_files_make_room(&threads->files);
        if (own->kind != KIND_USES)
            call.source =
                call_files_name(&threads->files, own->thread, own->source_fd, own->entered_ns);
        call.descriptor = call_files_name(&threads->files, own->thread, own->fd, own->entered_ns);
        call.preempted_ns = offcpu_preempted_ns(own->thread, own->entered_ns, time_ns);
    }
    own->counted_ns = MAX(own->counted_ns, time_ns);
    sampler->sink.call(sampler->sink.context, &call);
}

/* An exit without an entry is a new thread's, or is told twice, unless a seccomp filter has refused
 * the call, or it is the exec that has switched the events on. */
void call_threads_exit(struct call_threads *threads, const struct call_event *event)
{
    struct call_thread *own = find(threads, event->tid);

    if (own && !own->name && event->number >= 0 &&
        (event->result < 0 ? event->time_ns > own->exited_ns + TWICE_TOLD_NS
                           : event->tid == threads->sampler->launched_pid && !own->exited_ns))
        call_threads_enter(threads,
                           &(struct call_event){.pid = event->pid,
                                                .tid = event->tid,
                                                .time_ns = event->time_ns,
                                                .number = event->number,
                                                .arguments = {INT32_MAX, INT32_MAX, INT32_MAX}});
    if (!own || !own->name)
        return;
    deliver(threads, own, (struct traced_call){.is_over = true, .result = event->result},
            event->time_ns);
    own->name = NULL;
    own->exited_ns = event->time_ns;
}

static struct call_thread *thread_at(const struct call_threads *threads, size_t slot)
{
    return (struct call_thread *)(uintptr_t)threads->by_tid.slots[slot].value;
}

void call_threads_forget_calls(struct call_threads *threads)
{
    for (size_t i = 0; i < threads->by_tid.capacity; i++) {
        struct call_thread *own = thread_at(threads, i);

        if (own && (!own->name || own->counted_ns == own->entered_ns)) {
            own->name = NULL;
            call_files_close(&threads->files, own->thread->process->pid, CALL_FILES_ALL);
        }
    }
}

void call_threads_flush(struct call_threads *threads, uint64_t end_ns)
{
    for (size_t i = 0; i < threads->by_tid.capacity; i++) {
        struct call_thread *own = thread_at(threads, i);

        if (own && own->name && end_ns > own->counted_ns + LONG_CALL_NS)
            deliver(threads, own, (struct traced_call){0}, end_ns);
    }
}

/* A call that never returns isn't counted, but the time that it has waited is. */
void call_threads_remove(struct call_threads *threads, const struct thread *thread,
                         uint64_t time_ns)
{
    struct call_thread *own = find(threads, thread->tid);

    if (!own)
        return;
    if (own->name && own->counted_ns > own->entered_ns && time_ns > own->counted_ns)
        deliver(threads, own, (struct traced_call){0}, time_ns);
    map_remove(&threads->by_tid, (uint64_t)thread->tid);
    map_free(&own->stacks);
    free(own);
}

void call_threads_sweep(struct call_threads *threads)
{
    for (size_t i = 0; i < threads->by_tid.capacity; i++) {
        const struct call_thread *own = thread_at(threads, i);

        for (size_t j = 0; own && j < own->stacks.capacity; j++)
            wait_sites_mark((struct wait_site *)(uintptr_t)own->stacks.slots[j].value);
    }
    wait_sites_sweep(&threads->sites);
}

void call_threads_clear(struct call_threads *threads)
{
    for (size_t i = 0; i < threads->by_tid.capacity; i++) {
        if (thread_at(threads, i))
            map_free(&thread_at(threads, i)->stacks);
        free(thread_at(threads, i));
    }
    map_free(&threads->by_tid);
    wait_sites_free(&threads->sites);
    call_files_free(&threads->files);
}
