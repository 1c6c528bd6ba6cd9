#include "target/outer_ids.h"

#include "procfs/system.h"

enum {
    NEW_IDS = 32,
};

static bool is_same(struct task_ids left, struct task_ids right)
{
    return left.pid == right.pid && left.tid == right.tid;
}

static bool is_in_target(const struct target *target, const struct task_status *status)
{
    struct task_status parent;

    return target_process(target, status->pid) || target_process(target, status->parent) ||
           (procfs_read_status(status->parent, &parent) && target_process(target, parent.parent));
}

bool outer_ids_find(struct target *target, pid_t likely_pid, struct task_ids *ids)
{
    struct task_status status;
    const struct thread *found = NULL;

    for (pid_t last = procfs_last_id(), tid = last; tid > MAX(last - NEW_IDS, 0); tid--) {
        if (!target_thread(target, tid) && procfs_read_status(tid, &status) &&
            is_same(status.inner_ids, *ids) && is_in_target(target, &status)) {
            *ids = (struct task_ids){status.pid, tid};
            return true;
        }
    }
    vec_for_each_value (struct thread *, thread, &target->threads) {
        if (!thread->inner_ids.tid && procfs_read_status(thread->tid, &status))
            thread->inner_ids = status.inner_ids;
        if (is_same(thread->inner_ids, *ids) &&
            (!found || thread->process->pid == likely_pid ||
             (found->process->pid != likely_pid && thread->start_ns > found->start_ns)))
            found = thread;
    }
    if (found)
        *ids = (struct task_ids){found->process->pid, found->tid};
    return found != NULL;
}
