#include "collect/orphans.h"

#include "base/clock.h"
#include "target/process_time.h"

enum {
    MAX_NAMED = 3,
};

#define BUSY_NS (20 * NS_PER_MS) /* of CPU time, within the next */
#define IDLE_PATIENCE_NS NS_PER_S
#define BUSY_PATIENCE_NS (10 * NS_PER_S)

static uint64_t sum_cpu_ns(const struct target *target)
{
    uint64_t sum_ns = 0;
    uint64_t total_ns;
    struct task_stat stat;

    for (size_t i = 0; i < target->processes.count; i++)
        if (process_time_read(target->processes.items[i], &stat, &total_ns))
            sum_ns += total_ns;
    return sum_ns;
}

/* Such as "nginx (71), nginx (72), nginx (73) and 2 more". NULL if there are none. */
static char *list_names(const struct target *target)
{
    char *list = NULL;
    size_t count = 0;
    struct task_stat stat;

    for (size_t i = 0; i < target->processes.count; i++) {
        pid_t pid = target->processes.items[i]->pid;

        if (!procfs_read_stat(pid, pid, &stat) || (stat.is_exiting && target_thread(target, pid)) ||
            count++ >= MAX_NAMED)
            continue;

        char *longer =
            memory_format("%s%s%s (%d)", list ? list : "", list ? ", " : "", stat.name, pid);

        free(list);
        list = longer;
    }
    if (count <= MAX_NAMED)
        return list;

    char *longer = memory_format("%s and %zu more", list, count - MAX_NAMED);

    free(list);
    return longer;
}

static void tell(const struct target *target, struct recorder *recorder, const char *start,
                 const char *end)
{
    AUTO_FREE char *names = list_names(target);

    if (names)
        recorder_notice(recorder, NULL, "%s%s%s", start, names, end);
}

/* Those that end within a tick, like the rest of a pipeline, need no mention. */
bool orphans_watch(struct orphans *orphans, const struct target *target, struct recorder *recorder)
{
    uint64_t now_ns = clock_now_ns();

    if (!orphans->since_ns) {
        orphans->since_ns = now_ns;
    } else if (!orphans->has_told) {
        tell(target, recorder, "the command has ended; following what it started: ", "");
        orphans->has_told = true;
    }
    if (now_ns > orphans->since_ns + BUSY_PATIENCE_NS)
        return false;

    uint64_t cpu_ns = sum_cpu_ns(target);

    if (!orphans->busy_ns || cpu_ns < orphans->cpu_ns || cpu_ns > orphans->cpu_ns + BUSY_NS) {
        orphans->busy_ns = now_ns;
        orphans->cpu_ns = cpu_ns;
    }
    return now_ns < orphans->busy_ns + IDLE_PATIENCE_NS;
}

void orphans_report(const struct target *target, struct recorder *recorder, bool has_given_up)
{
    tell(target, recorder, "left running, and not recorded from here on: ",
         has_given_up ? "; give -d to follow them for longer" : "");
}
