#include "collect/limits/limit_watch.h"

#include <unistd.h>

#include "base/units.h"

/* A tick comes a little early or late, so this makes it every tenth. */
#define READING_INTERVAL_NS (950 * NS_PER_MS)

enum {
    /* The kernel charges in batches of this size, so a smaller change says nothing. */
    CHARGE_STEP_BYTES = 256 * 1024,
};

void limit_watch_start(struct limit_watch *watch, const struct sampler *sampler)
{
    watch->start_ns = watch->last_tick_ns = clock_now_ns();
    oom_log_open(&watch->log);
    watch->members.keeps_evidence = !watch->log.is_open;
    watch->members.machine_bytes =
        (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
    members_update(&watch->members, &sampler->target);
    members_read(&watch->members);
}

void limit_watch_free(struct limit_watch *watch)
{
    oom_log_close(&watch->log);
    members_free(&watch->members);
}

/* NULL if it isn't the target's. A brief process can come and go within a tick. */
static const char *name_victim(const struct limit_watch *watch, const struct target *target,
                               const struct recorder *recorder, pid_t pid)
{
    const struct thread *thread = target_thread(target, pid);
    const struct recent_thread *ended = recent_threads_find(&recorder->recent_threads, pid, pid);

    if (thread)
        return thread->name;
    if (members_find(&watch->members, pid))
        return ended ? ended->name : "a process";
    /* Otherwise a stranger has had time to get its id. */
    return ended && recorder->start_ns + ended->end_ns + NS_PER_S >= watch->last_tick_ns
               ? ended->name
               : NULL;
}

static char *describe_cause(const struct limit_watch *watch, struct oom_kill kill)
{
    const struct member *member = members_find(&watch->members, kill.pid);

    if (kill.cause != OOM_GROUP)
        return memory_copy_text(kill.cause == OOM_MACHINE ? " on the machine" : "");
    if (!kill.limit_bytes && member && member->group)
        kill.limit_bytes = member->group->limit.limit_bytes;
    return memory_format(", at its control group's limit%s%s", kill.limit_bytes ? " of " : "",
                         kill.limit_bytes ? units_format(UNIT_BYTES, (int64_t)kill.limit_bytes).text
                                          : "");
}

/* The log names a victim twice if its whole group is killed with it. */
static void report(struct limit_watch *watch, const struct target *target,
                   struct recorder *recorder, struct oom_kill kill)
{
    const char *name = name_victim(watch, target, recorder, kill.pid);

    if (!name || watch->victim_count == LIMIT_WATCH_MAX_VICTIMS)
        return;
    for (size_t i = 0; i < watch->victim_count; i++)
        if (watch->victims[i] == kill.pid)
            return;
    watch->victims[watch->victim_count++] = kill.pid;

    AUTO_FREE char *cause = describe_cause(watch, kill);

    recorder_notice(recorder, "oom_killed", "%s (%d) was %skilled for lack of memory%s", name,
                    kill.pid, watch->log.is_open ? "" : "probably ", cause);
}

/* A limit that no longer applies becomes 0. */
static void record_levels(struct limit_watch *watch, struct recorder *recorder)
{
    struct memory_limit least = {0};

    for (size_t i = 0; i < MEMBERS_MAX_GROUPS; i++)
        if (memory_limit_room(watch->members.groups[i].limit) < memory_limit_room(least))
            least = watch->members.groups[i].limit;
    if (least.limit_bytes == watch->recorded.limit_bytes &&
        llabs((int64_t)(least.charged_bytes - watch->recorded.charged_bytes)) <= CHARGE_STEP_BYTES)
        return;
    watch->recorded = least;
    recorder_set_level(recorder, METRIC_MEMORY_LIMIT, (int64_t)least.limit_bytes);
    recorder_set_level(recorder, METRIC_MEMORY_CHARGED, (int64_t)least.charged_bytes);
}

/* Readings come sooner at first, when a launcher such as cgexec moves into its group. */
static void read_limits(struct limit_watch *watch, uint64_t now_ns, oom_kill_vec *kills)
{
    members_read(&watch->members);
    if (!watch->log.is_open)
        suspects_follow_machine(&watch->suspects, &watch->members, kills);
    watch->next_reading_ns = now_ns + MIN((now_ns - watch->start_ns) / 2, READING_INTERVAL_NS);
}

static void report_all(struct limit_watch *watch, const struct target *target,
                       struct recorder *recorder, oom_kill_vec *kills)
{
    vec_for_each_value (struct oom_kill, kill, kills)
        report(watch, target, recorder, kill);
    kills->count = 0;
}

/* Once the target has ended, the levels stay as they last were. */
void limit_watch_close_tick(struct limit_watch *watch, struct sampler *sampler,
                            struct recorder *recorder)
{
    AUTO_FREE oom_kill_vec kills = {0};
    uint64_t now_ns;

    if (!watch->start_ns)
        limit_watch_start(watch, sampler);
    now_ns = clock_now_ns();
    members_update(&watch->members, &sampler->target);
    for (struct oom_kill kill; oom_log_next(&watch->log, &kill);)
        vec_push(&kills, kill);
    if (!watch->log.is_open)
        suspects_find(&watch->suspects, &watch->members, &kills);
    report_all(watch, &sampler->target, recorder, &kills);
    if (!watch->next_reading_ns && !sampler->target.processes.count) /* it had no whole tick */
        record_levels(watch, recorder);
    members_drop_ended(&watch->members);
    if (now_ns >= watch->next_reading_ns && watch->members.list.count) {
        read_limits(watch, now_ns, &kills);
        report_all(watch, &sampler->target, recorder, &kills);
        record_levels(watch, recorder);
    }
    watch->last_tick_ns = now_ns;
}
