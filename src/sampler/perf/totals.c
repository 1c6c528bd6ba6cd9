#include "sampler/perf/totals.h"

#include "base/clock.h"
#include "sampler/backend/cpu_account.h"
#include "target/process_time.h"

enum {
    COST_FACTOR = 300,
};

struct ranked_process {
    uint64_t order;
    struct process *process;
};

static bool update(const struct target *target, struct process *process)
{
    struct task_stat stat;

    if (!process_time_read(process, &stat, &process_account(process)->total_ns))
        return false;
    process->parent = stat.parent;
    process_account(process)->is_counted_by_parent = target_process(target, stat.parent) != NULL;
    return true;
}

/* A child that is reaped meanwhile is missed if its parent is read first, and otherwise it is
 * counted twice. */
static uint64_t sum_ns(const struct target *target, bool has_parents_first)
{
    VEC(struct ranked_process) ranked = {0};
    uint64_t total_ns = 0;

    for (size_t i = 0; i < target->processes.count; i++) {
        struct process *process = target->processes.items[i];

        vec_push(&ranked, (struct ranked_process){
                              has_parents_first ? process->serial : ~process->serial, process});
    }
    vec_sort(&ranked, vec_compare_leading_key);
    for (size_t i = 0; i < ranked.count; i++)
        if (update(target, ranked.items[i].process))
            total_ns += process_account(ranked.items[i].process)->total_ns;
    vec_free(&ranked);
    return total_ns;
}

void perf_totals_start(struct process_totals *totals, struct target *target)
{
    *totals = (struct process_totals){.base_ns = process_time_of_zombies(target)};
    totals->base_ns += sum_ns(target, false);
}

/* A child whose parent is in the target turns up in that one's total, and needs no reading. */
void perf_totals_note_end(struct process_totals *totals, const struct target *target,
                          struct process *process)
{
    const struct process *parent = target_process(target, process->parent);

    if (parent) {
        totals->departed_ns +=
            process_account(parent)->autoreaps ? process_account(process)->total_ns : 0;
        return;
    }
    update(target, process);
    if (!process_account(process)->is_counted_by_parent)
        totals->departed_ns += process_account(process)->total_ns;
}

uint64_t perf_totals_read(struct process_totals *totals, struct target *target)
{
    uint64_t cpu_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
    uint64_t total_ns = sum_ns(target, true) + totals->departed_ns;

    totals->next_ns =
        clock_now_ns() + (clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns) * COST_FACTOR;
    return total_ns - MIN(totals->base_ns, total_ns);
}
