#include "collect/feed/registry.h"

#include <unistd.h>

#include "base/clock.h"
#include "collect/feed/thread_limit.h"
#include "collect/feed/unhooked.h"
#include "procfs/maps.h"
#include "target/outer_ids.h"

enum {
    MAX_POOLS = 256,
    MAX_GENERATIONS = 64,
};

#define CHECK_INTERVAL_NS (100 * NS_PER_MS)

static void add_pool(struct hook_feed *feed, void *memory, size_t size_bytes,
                     struct received_pool received)
{
    struct feed_pool *pool = memory_zeroed(1, feed->sizes.pool);

    pool_reader_init(&pool->reader, memory, size_bytes);
    pool->received = received;
    account_drop_privileges(&feed->sampler->target.modules.user, received.user);
    vec_push(&feed->pools, pool);
}

static void remove_pool(struct hook_feed *feed, size_t index)
{
    struct feed_pool *pool = feed->pools.items[index];

    pool_reader_free(&pool->reader);
    if (pool->received.memory)
        hook_host_drop(feed->host, &pool->received);
    map_free(&pool->processes);
    free(pool);
    memmove(feed->pools.items + index, feed->pools.items + index + 1,
            (--feed->pools.count - index) * sizeof *feed->pools.items);
}

/* A pool without processes may yet get a forked child, so it stays until its place is needed. */
static void trim_pools(struct hook_feed *feed)
{
    for (size_t i = 1; feed->pools.count > MAX_POOLS && i < feed->pools.count; i++)
        if (!feed->pools.items[i]->processes.count)
            remove_pool(feed, i--);
}

static uint64_t pid_key(const struct feed_process *process)
{
    return (uint64_t)process->has_inner_pid << 32 | process->owner.pid;
}

/* Of two programs with one pid, the older has ended: by exec, or long enough ago for reuse. */
static void settle_pid(struct hook_feed *feed, struct feed_process *process)
{
    struct feed_process *other = map_get_pointer(&feed->processes_by_pid, pid_key(process));

    if (other && other->owner.timestamp > process->owner.timestamp) {
        process->is_replaced = true;
        return;
    }
    if (other)
        other->is_replaced = true;
    map_put(&feed->processes_by_pid, pid_key(process), (uintptr_t)process);
}

static struct feed_process *add_process(struct hook_feed *feed, struct feed_pool *pool,
                                        const struct pool_owner *owner, bool has_true_ids)
{
    struct feed_process *process = memory_zeroed(1, feed->sizes.process);

    *process = (struct feed_process){.pool = pool,
                                     .owner = *owner,
                                     .has_inner_pid = !has_true_ids,
                                     .index = feed->processes.count};
    vec_push(&feed->processes, process);
    map_put(&pool->processes, owner->process, (uintptr_t)process);
    settle_pid(feed, process);
    if (has_true_ids) {
        module_table_note_user(&feed->sampler->target.modules, (pid_t)owner->pid);
        lineage_note_hooked(&feed->sampler->lineage, (pid_t)owner->pid);
    }
    feed->has_hooks = true;
    feed->slot_flags |= owner->flags;
    feed_notify(feed, begin_process, process);
    return process;
}

static void find_pool(void *context, const struct maps_line *line)
{
    *(bool *)context |= strstr(line->path, POOL_NAME) != NULL;
}

/* A process can write any id into the pool, and dprof may have rights that it lacks. */
static bool is_outside_target(const struct hook_feed *feed, pid_t pid)
{
    struct task_status status = {.parent = pid};
    bool has_pool = false;

    for (int i = 0; i < MAX_GENERATIONS && status.parent; i++) {
        if (target_process(&feed->sampler->target, status.parent) ||
            !procfs_read_status(status.parent, &status))
            return false;
    }
    procfs_read_maps(pid, find_pool, &has_pool);
    return pid == getpid() || (!has_pool && procfs_is_alive(pid, pid));
}

/* A thread from another PID namespace that can't be found has ended, and keeps the ids it gave. */
static void add_thread(struct hook_feed *feed, struct feed_pool *pool, struct pool_cursor cursor,
                       struct pool_owner owner)
{
    struct feed_thread *thread = memory_zeroed(1, feed->sizes.thread);
    struct feed_process *process = map_get_pointer(&pool->processes, owner.process);
    struct task_ids ids = {(pid_t)owner.pid, (pid_t)owner.tid};
    bool is_foreign = (owner.flags & SLOT_HAS_FOREIGN_IDS) || pool->received.has_foreign_ids;
    bool has_true_ids =
        !is_foreign || outer_ids_find(&feed->sampler->target, pool->received.pid, &ids);

    has_true_ids = has_true_ids && (process ? is_foreign || !process->has_inner_pid
                                            : !is_outside_target(feed, ids.pid));
    owner.pid = (uint32_t)ids.pid;
    if (!process)
        process = add_process(feed, pool, &owner, has_true_ids);
    process->thread_count++;
    *thread =
        (struct feed_thread){.cursor = cursor,
                             .has_ended = !has_true_ids,
                             .process = process,
                             .id = recorder_persistent_thread(
                                 feed->recorder, target_thread(&feed->sampler->target, ids.tid),
                                 (pid_t)process->owner.pid, ids.tid, owner.name),
                             .tid = ids.tid,
                             .ticket = SHARED_LOAD(cursor.slot->ticket),
                             .index = feed->threads.count};
    thread_limit_admit(feed, thread);
    map_put(&process->threads, thread->ticket, (uintptr_t)thread);
    vec_push(&feed->threads, thread);
}

bool registry_discover(struct hook_feed *feed)
{
    size_t known_count = feed->threads.count;
    struct received_pool received;
    struct pool_cursor cursor;
    struct pool_owner owner;

    if (!feed->pools.count)
        add_pool(feed, feed->host->memory, feed->host->pool_bytes, (struct received_pool){0});
    for (size_t i = 0; i < MAX_POOLS && hook_host_receive(feed->host, &received); i++)
        add_pool(feed, received.memory, received.size_bytes, received);
    vec_for_each_value (struct feed_pool *, pool, &feed->pools) {
        pool_reader_beat(&pool->reader);
        for (uint32_t index = 0; pool_reader_open(&pool->reader, &index, &cursor, &owner);)
            add_thread(feed, pool, cursor, owner);
    }
    trim_pools(feed);
    return feed->threads.count > known_count;
}

/* Under perf events the sampler hears of every exit, and under ptrace it finds out in time. */
void registry_check_thread(struct hook_feed *feed, struct feed_thread *thread)
{
    pid_t pid = (pid_t)thread->process->owner.pid;

    thread->has_ended |=
        thread->process->is_replaced || SHARED_ACQUIRE(thread->cursor.slot->has_ended);
    if (thread->has_ended)
        return;

    const struct thread *sampled = target_thread(&feed->sampler->target, thread->tid);

    if (sampled && sampled->process->pid == pid && !feed->is_stopped) {
        thread->checked_ns = 0;
        return;
    }

    uint64_t now_ns = clock_now_ns();

    if (feed->is_stopped || now_ns >= thread->checked_ns + CHECK_INTERVAL_NS) {
        thread->has_ended = !procfs_is_alive(pid, thread->tid);
        thread->checked_ns = now_ns;
    }
}

static void free_process(struct hook_feed *feed, struct feed_process *process)
{
    struct feed_process *last = feed->processes.items[--feed->processes.count];

    feed_notify(feed, free_process, process);
    feed->processes.items[last->index = process->index] = last;
    map_remove(&process->pool->processes, process->owner.process);
    if (map_get_pointer(&feed->processes_by_pid, pid_key(process)) == process)
        map_remove(&feed->processes_by_pid, pid_key(process));
    process_code_free(&process->code);
    map_free(&process->threads);
    free(process);
}

/* The first thread stays as a zombie for as long as any other runs. A second look finds one that
 * has meanwhile been started, or has taken the first one's id by exec. */
static bool has_threads(pid_t pid)
{
    for (int look = 0; look < 2; look++) {
        AUTO_FREE pid_vec tids = {0};

        procfs_list_threads(pid, &tids);
        for (size_t i = 0; i < tids.count; i++)
            if (procfs_is_alive(pid, tids.items[i]))
                return true;
        if (tids.count <= 1)
            break;
    }
    return false;
}

void registry_check_process(struct hook_feed *feed, struct feed_process *process)
{
    pid_t pid = process->has_inner_pid ? 0 : (pid_t)process->owner.pid;

    if (process->thread_count || (!process->is_replaced && pid && has_threads(pid)))
        return;
    unhooked_settle_exec(feed, process, true);
    feed_notify(feed, end_process, process);
    free_process(feed, process);
}

static void free_thread(struct hook_feed *feed, struct feed_thread *thread)
{
    struct feed_thread *last = feed->threads.items[--feed->threads.count];

    feed_notify(feed, free_thread, thread);
    feed->threads.items[last->index = thread->index] = last;
    thread->process->thread_count--;
    map_remove(&thread->process->threads, thread->ticket);
    vec_free(&thread->stack.frames);
    free(thread);
}

/* A thread outlives its program's exec. One in "[other]" usually has no row of its own. */
static void record_exit(struct hook_feed *feed, const struct feed_thread *thread)
{
    const struct feed_process *process = thread->process;

    if ((thread->site_id == thread->id || feed->lists_all_threads) &&
        !(process->is_replaced && procfs_is_alive((pid_t)process->owner.pid, thread->tid)))
        recorder_end_persistent_thread(
            feed->recorder, target_thread(&feed->sampler->target, thread->tid), thread->id);
}

void registry_count_drops(struct hook_feed *feed, struct feed_thread *thread)
{
    feed->dropped += feed_take_growth(&thread->dropped, SHARED_LOAD(thread->cursor.slot->dropped));
}

void registry_remove_thread(struct hook_feed *feed, struct feed_thread *thread)
{
    struct feed_process *process = thread->process;

    registry_count_drops(feed, thread);
    feed_notify(feed, end_thread, thread);
    record_exit(feed, thread);
    pool_cursor_close(&thread->cursor);
    free_thread(feed, thread);
    registry_check_process(feed, process);
}

void registry_free(struct hook_feed *feed)
{
    while (feed->threads.count)
        free_thread(feed, vec_last(&feed->threads));
    while (feed->processes.count)
        free_process(feed, vec_last(&feed->processes));
    while (feed->pools.count)
        remove_pool(feed, feed->pools.count - 1);
    vec_free(&feed->threads);
    vec_free(&feed->processes);
    vec_free(&feed->pools);
    map_free(&feed->processes_by_pid);
}
