#include "sampler/faults/fault_total.h"

#include "procfs/memory/resident.h"

enum {
    COST_FACTOR = 2000,
};

struct listed_process {
    uint64_t serial;
    pid_t pid;
};

/* A child's faults move to its parent's count when it is reaped, so parents are read first. The
 * command stays readable until dprof has ended. */
static uint64_t count_faults(const struct sampler *sampler)
{
    AUTO_FREE VEC(struct listed_process) list = {0};
    struct fault_counts counts;
    uint64_t sum = 0;

    if (sampler->has_command_ended)
        vec_push(&list, (struct listed_process){0, sampler->launched_pid});
    vec_for_each_value (const struct process *, process, &sampler->target.processes)
        vec_push(&list, (struct listed_process){process->serial, process->pid});
    vec_sort(&list, vec_compare_leading_key);
    vec_for_each (const struct listed_process, process, &list)
        if (procfs_read_faults(process->pid, 0, &counts))
            sum += counts.own + counts.reaped;
    return sum;
}

/* Samples stand for faults that were counted earlier, so they can run ahead; the excess is kept for
 * next time. The count falls when a process goes that no other one here has reaped. */
void fault_total_reconcile(struct fault_total *total, struct sampler *sampler, uint64_t end_ns,
                           bool is_final)
{
    if (total->has_reading && !is_final && end_ns < total->next_ns)
        return;

    uint64_t start_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
    uint64_t counted = count_faults(sampler);
    bool can_compare = total->has_reading && counted >= total->counted;
    uint64_t added = can_compare ? counted - total->counted : total->delivered;

    if (added > total->delivered && !sampler->is_muted)
        sampler->sink.fault(sampler->sink.context, NULL, 0, added - total->delivered);
    *total = (struct fault_total){
        .delivered = total->delivered - MIN(added, total->delivered),
        .counted = counted,
        .has_reading = true,
        .next_ns =
            clock_now_ns() +
            MAX(NS_PER_S, (clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns) * COST_FACTOR)};
}

uint64_t fault_total_count_missed(const struct fault_total *total, const struct sampler *sampler)
{
    uint64_t counted = total->has_reading ? count_faults(sampler) : 0;

    return counted - MIN(total->counted + total->delivered, counted);
}

void fault_total_skip(struct fault_total *total)
{
    total->has_reading = false;
}
