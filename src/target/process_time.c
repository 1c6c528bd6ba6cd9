#include "target/process_time.h"

#include "base/clock.h"

/* The clock is exact, where the stat line rounds down twice. */
static uint64_t total_of(pid_t pid, const struct task_stat *stat)
{
    clockid_t clock;
    uint64_t own_ns = clock_getcpuclockid(pid, &clock) == 0 ? clock_read_ns(clock) : 0;

    return MAX(own_ns, stat->user_ns + stat->system_ns) + stat->children_ns;
}

bool process_time_read(const struct process *process, struct task_stat *stat, uint64_t *total_ns)
{
    if (!procfs_read_process_stat(process->pid, stat) ||
        stat->start_boot_ns > process->known_boot_ns)
        return false;
    *total_ns = total_of(process->pid, stat);
    return true;
}

uint64_t process_time_of_zombies(const struct target *target)
{
    AUTO_FREE pid_vec children = {0};
    struct task_stat stat;
    uint64_t total_ns = 0;

    vec_for_each_value (const struct thread *, thread, &target->threads) {
        procfs_list_children(thread->process->pid, thread->tid, &children);
        for (size_t j = 0; j < children.count; j++)
            if (!target_process(target, children.items[j]) &&
                procfs_read_process_stat(children.items[j], &stat) && stat.is_exiting)
                total_ns += total_of(children.items[j], &stat);
    }
    return total_ns;
}
