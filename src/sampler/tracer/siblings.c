#include "sampler/tracer/siblings.h"

#include <unistd.h>

#include "base/clock.h"
#include "sampler/tracer/stray_signals.h"
#include "sampler/tracer/timeout.h"

enum {
    MAX_KEPT_FD = 1024,
};

#define FRESH_NS (20 * NS_PER_MS)
#define WAKING_NS (200 * NS_PER_US) /* of CPU time, from a signal to its stop */
#define KEPT_NS (10 * NS_PER_S)

struct sibling {
    pid_t tid;
    int time_fd; /* or 0 */
    struct run_time time;
    uint64_t looked_ns;
    bool has_children;
    bool is_examined; /* in its present wait */
    /* For a wait whose timeout would start again: */
    uint64_t began_ns; /* otherwise 0 */
    uint64_t sleeps;   /* as in struct task_status */
};

static struct sibling *find(const struct siblings *siblings, pid_t tid)
{
    return map_get_pointer(&siblings->by_tid, (uint64_t)tid);
}

static struct sibling *add(struct siblings *siblings, pid_t tid)
{
    struct sibling *sibling = memory_zeroed(1, sizeof *sibling);

    sibling->tid = tid;
    vec_push(&siblings->list, sibling);
    map_put(&siblings->by_tid, (uint64_t)tid, (uintptr_t)sibling);
    return sibling;
}

static void close_time_file(struct sibling *sibling)
{
    if (sibling->time_fd)
        close(sibling->time_fd);
    sibling->time_fd = 0;
}

/* A file that is kept open is much quicker to read. Finishing a call takes descriptors too. */
static struct run_time read_time(pid_t pid, struct sibling *sibling)
{
    struct run_time time = {0};

    if (procfs_reread_run_time(sibling->time_fd, &time))
        return time;
    close_time_file(sibling);

    int fd = procfs_open_task_file(pid, sibling->tid, TASK_RUN_TIME);

    sibling->time_fd = MAX(fd, 0);
    procfs_reread_run_time(sibling->time_fd, &time);
    if (fd > MIN(MAX_KEPT_FD, getdtablesize() / 2))
        close_time_file(sibling);
    return time;
}

static void prune(struct siblings *siblings, uint64_t now_ns)
{
    for (size_t i = siblings->list.count; i--;) {
        struct sibling *sibling = siblings->list.items[i];

        if (now_ns < sibling->looked_ns + KEPT_NS)
            continue;
        map_remove(&siblings->by_tid, (uint64_t)sibling->tid);
        siblings->list.items[i] = siblings->list.items[--siblings->list.count];
        close_time_file(sibling);
        free(sibling);
    }
    siblings->next_pruning_ns = now_ns + KEPT_NS;
}

static void examine(const struct siblings *siblings, pid_t pid, struct sibling *sibling)
{
    struct blocked_call call;
    struct task_status status;

    sibling->is_examined = procfs_read_call(pid, sibling->tid, &call) == CALL_BLOCKED;
    if (!sibling->is_examined)
        return;

    struct system_call decoded =
        system_call_decode(pid, sibling->tid, &call, system_call_seems_narrow(&call));

    if (timeout_find(&decoded).kind != TIMEOUT_KNOWN || !procfs_read_status(sibling->tid, &status))
        return;

    uint64_t began_ns = wait_start_find(siblings->wait_starts, pid, sibling->tid);

    sibling->began_ns = began_ns ? began_ns : clock_now_ns();
    sibling->sleeps = status.sleeps;
}

/* Whether it may be on its way from an examined wait to a stop, or there already. */
static bool is_leaving_wait(pid_t pid, const struct sibling *sibling, const struct run_time *time)
{
    struct task_stat stat;

    return sibling->began_ns && time->run_ns < sibling->time.run_ns + WAKING_NS &&
           procfs_read_stat(pid, sibling->tid, &stat) && stat.state != 'S';
}

/* A wait that has begun since a fresh look needs no examining yet. */
static void look_at(const struct siblings *siblings, pid_t pid, struct sibling *sibling,
                    uint64_t now_ns)
{
    struct run_time time = read_time(pid, sibling);
    bool has_run =
        !time.turns || time.turns != sibling->time.turns || time.run_ns != sibling->time.run_ns;
    bool is_fresh = now_ns < sibling->looked_ns + FRESH_NS;

    if (has_run && is_leaving_wait(pid, sibling, &time))
        return;
    if (has_run)
        *sibling = (struct sibling){
            .tid = sibling->tid, .time_fd = sibling->time_fd, .time = time, .has_children = true};
    if (sibling->has_children)
        sibling->has_children = procfs_has_children(pid, sibling->tid);
    if (!sibling->is_examined && !(has_run && is_fresh && time.turns))
        examine(siblings, pid, sibling);
    sibling->looked_ns = now_ns;
}

void siblings_look(struct siblings *siblings, pid_t pid, const pid_vec *tids)
{
    uint64_t now_ns = clock_now_ns();

    if (now_ns > siblings->next_pruning_ns)
        prune(siblings, now_ns);
    for (size_t i = 0; i < tids->count; i++) {
        struct sibling *sibling = find(siblings, tids->items[i]);

        if (tids->items[i] != pid)
            look_at(siblings, pid, sibling ? sibling : add(siblings, tids->items[i]), now_ns);
    }
}

bool siblings_have_busy_parent(const struct siblings *siblings, pid_t pid, const pid_vec *tids)
{
    for (size_t i = 0; i < tids->count; i++) {
        pid_t tid = tids->items[i];

        if (tid != pid && find(siblings, tid)->has_children &&
            stray_signals_come_from_children(tid) && !stray_signals_are_harmless(pid, tid))
            return true;
    }
    return false;
}

/* The stop counts as a sleep too. */
uint64_t siblings_wait_start(const struct siblings *siblings, pid_t tid)
{
    const struct sibling *sibling = find(siblings, tid);
    struct task_status status;

    return sibling && sibling->began_ns && procfs_read_status(tid, &status) &&
                   status.sleeps == sibling->sleeps + 1
               ? sibling->began_ns
               : clock_now_ns();
}
