#include "collect/heap/resident.h"

enum {
    PROCESSES_PER_TICK = 8,
};

/* A first thread that has exited shows no memory, though the others still have it. */
static bool read_process(const struct target *target, const struct process *process,
                         struct task_status *status)
{
    if (procfs_read_status(process->pid, status) && status->anonymous_bytes)
        return true;
    for (size_t i = 0; i < target->threads.count; i++)
        if (target->threads.items[i]->process == process)
            return procfs_read_status(target->threads.items[i]->tid, status);
    return false;
}

void resident_record(struct resident *resident, const struct target *target,
                     struct tick_writer *ticks)
{
    static const enum metric_id metrics[] = {METRIC_RSS_ANONYMOUS, METRIC_RSS_FILES,
                                             METRIC_RSS_SHARED};
    uint64_t sums[ARRAY_COUNT(metrics)] = {0};
    struct task_status status;

    if (resident->ticks_to_skip) {
        resident->ticks_to_skip--;
        return;
    }
    resident->ticks_to_skip = target->processes.count / PROCESSES_PER_TICK;
    for (size_t i = 0; i < target->processes.count; i++) {
        if (read_process(target, target->processes.items[i], &status)) {
            sums[0] += status.anonymous_bytes;
            sums[1] += status.file_bytes;
            sums[2] += status.shared_bytes;
        }
    }
    for (size_t i = 0; sums[0] && i < ARRAY_COUNT(metrics); i++)
        tick_writer_set_level(ticks, (struct series_def){.metric = metrics[i]}, (int64_t)sums[i]);
}
