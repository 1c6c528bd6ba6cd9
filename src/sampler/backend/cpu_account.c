#include "sampler/backend/cpu_account.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>

#include "base/clock.h"

#define BRIEF_NS (100 * NS_PER_MS)
#define CHECK_INTERVAL_NS (50 * NS_PER_MS)

/* Reaping adds the child's page faults to the parent's count before it frees the child's id. */
static void check_parent(struct process *parent, const struct thread *child)
{
    struct process_account *account = process_account(parent);
    bool is_gone = kill(child->process->pid, 0) != 0 && errno == ESRCH;
    struct task_stat stat;

    if (!procfs_read_process_stat(parent->pid, &stat) || stat.is_exiting)
        return;
    if (stat.reaped_faults != account->reaped_faults) {
        account->reaped_faults = stat.reaped_faults;
        account->reaped_ns = clock_now_ns();
        account->autoreaps = false;
    } else if (is_gone && child->start_ns > account->reaped_ns) {
        account->autoreaps = true;
    }
}

void cpu_account_note_end(struct sampler *sampler, const struct thread *thread)
{
    const struct target *target = &sampler->target;
    struct process *parent = target_process(target, thread->process->parent);

    if (!parent || thread->process->thread_count > 1)
        return;

    uint64_t now_ns = clock_now_ns();
    bool is_brief = now_ns < thread->start_ns + BRIEF_NS;
    const struct thread *named = target_thread(target, parent->pid);

    if (!is_brief || now_ns >= process_account(parent)->next_check_ns) {
        check_parent(parent, thread);
        process_account(parent)->next_check_ns = now_ns + CHECK_INTERVAL_NS;
    }
    if (is_brief && process_account(parent)->autoreaps && named && !sampler->autoreaping_parent[0])
        snprintf(sampler->autoreaping_parent, sizeof sampler->autoreaping_parent, "%s (%d)",
                 named->name, parent->pid);
}

void cpu_account_free(const struct thread *thread)
{
    held_samples_free(&thread_account(thread)->held);
    held_samples_free(&thread_account(thread)->returns);
}

size_t cpu_account_count_uncovered(const struct target *target)
{
    size_t count = 0;

    for (size_t i = 0; i < target->threads.count; i++)
        count += thread_account(target->threads.items[i])->is_uncovered;
    return count;
}
