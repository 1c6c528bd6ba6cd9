#include "sampler/backend/autoreap.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>

#include "base/clock.h"

#define BRIEF_NS (100 * NS_PER_MS)
#define CHECK_INTERVAL_NS (50 * NS_PER_MS)

/* Reaping adds the child's page faults to the parent's count before it frees the child's id. */
static void check_parent(struct process *parent, const struct thread *child)
{
    struct reaping *reaping = &parent->reaping;
    bool is_gone = kill(child->process->pid, 0) != 0 && errno == ESRCH;
    struct task_stat stat;

    if (!procfs_read_process_stat(parent->pid, &stat) || stat.is_exiting)
        return;
    if (stat.reaped_faults != reaping->faults)
        *reaping = (struct reaping){.faults = stat.reaped_faults, .changed_ns = clock_now_ns()};
    else if (is_gone && child->start_ns > reaping->changed_ns)
        reaping->autoreaps = true;
}

void autoreap_note_end(struct target *target, const struct thread *thread)
{
    struct process *parent = target_process(target, thread->process->parent);

    if (!parent || thread->process->thread_count > 1)
        return;

    uint64_t now_ns = clock_now_ns();
    bool is_brief = now_ns < thread->start_ns + BRIEF_NS;
    const struct thread *named = target_thread(target, parent->pid);

    if (!is_brief || now_ns >= parent->reaping.next_check_ns) {
        check_parent(parent, thread);
        parent->reaping.next_check_ns = now_ns + CHECK_INTERVAL_NS;
    }
    if (is_brief && parent->reaping.autoreaps && named && !target->autoreaping_parent[0])
        snprintf(target->autoreaping_parent, sizeof target->autoreaping_parent, "%s (%d)",
                 named->name, parent->pid);
}
