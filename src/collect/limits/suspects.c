#include "collect/limits/suspects.h"

#include <signal.h>
#include <sys/wait.h>

#include "base/os/io.h"
#include "procfs/limits/pidfd.h"

enum fate {
    FATE_OTHER, /* it lives, or ended in another way */
    FATE_UNKNOWN,
    FATE_SIGKILL,
};

static enum fate fate_of_status(int status)
{
    return WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL ? FATE_SIGKILL : FATE_OTHER;
}

/* A large process takes seconds to end, but shows at once that it is killed. A launched command
 * stays a zombie until the recording is over. */
static enum fate read_fate(const struct member *member)
{
    struct task_stat stat;
    int status;

    if (procfs_read_process_stat(member->pid, &stat) &&
        stat.start_boot_ns <= member->known_boot_ns) {
        if (stat.is_exiting)
            return fate_of_status(stat.exit_status);
        return stat.is_killed ? FATE_UNKNOWN : FATE_OTHER;
    }
    return procfs_read_exit_status(member->pidfd, &status) ? fate_of_status(status) : FATE_UNKNOWN;
}

static const struct memory_group *counting_group(const struct member *member)
{
    return member->group && member->group->kills_fd >= 0 ? member->group : NULL;
}

/* The OOM killer picks the largest process, and there is no room for a larger one than this. */
static bool is_dominant(const struct members *members, const struct member *member)
{
    uint64_t limit_bytes = member->group ? member->group->limit.limit_bytes : 0;

    return member->resident_bytes > (limit_bytes ? limit_bytes : members->machine_bytes) / 2;
}

/* The machine's counter rises for any process anywhere, so there SIGKILL alone isn't enough. */
static bool is_suspect(const struct members *members, const struct member *member)
{
    if (is_dominant(members, member))
        return read_fate(member) != FATE_OTHER;
    return counting_group(member) && read_fate(member) == FATE_SIGKILL;
}

/* A deleted group has taken its counters along, and leaves only its last reading. */
static bool has_reached_limit(const struct memory_group *group)
{
    uint64_t hits;

    if (!group || !group->limit.limit_bytes)
        return false;
    if (cgroup_read_limit_hits(&group->folder, group->limit, &hits))
        return hits > group->limit_hits;
    return group->limit.charged_bytes > group->limit.limit_bytes / 2;
}

/* Takes the largest suspect for each kill that the group, or with NULL the machine, has counted. */
static void blame(struct members *members, const struct memory_group *group, uint64_t count,
                  oom_kill_vec *kills)
{
    for (; count; count--) {
        struct member *largest = NULL;

        vec_for_each (struct member, member, &members->list)
            if (!member->is_reported && counting_group(member) == group &&
                (!largest || member->resident_bytes > largest->resident_bytes) &&
                is_suspect(members, member))
                largest = member;
        if (!largest)
            return;
        largest->is_reported = true;
        vec_push(kills, (struct oom_kill){.pid = largest->pid});
        if (has_reached_limit(largest->group))
            vec_last(kills).cause = OOM_GROUP;
    }
}

static void check_group(struct members *members, struct memory_group *group, oom_kill_vec *kills)
{
    uint64_t before = group->kills;

    if (!cgroup_reread_kills(group->kills_fd, &group->kills))
        io_close(&group->kills_fd);
    else if (group->kills > before)
        blame(members, group, group->kills - before, kills);
}

static void check_machine(struct suspects *suspects, struct members *members, oom_kill_vec *kills)
{
    struct suspects before = *suspects;

    suspects->has_machine_kills = cgroup_read_all_kills(&suspects->machine_kills);
    if (before.has_machine_kills && suspects->machine_kills > before.machine_kills)
        blame(members, NULL, suspects->machine_kills - before.machine_kills, kills);
}

void suspects_find(struct suspects *suspects, struct members *members, oom_kill_vec *kills)
{
    for (size_t i = 0; i < MEMBERS_MAX_GROUPS; i++)
        if (members->groups[i].member_count && members->groups[i].kills_fd >= 0)
            check_group(members, &members->groups[i], kills);
    for (size_t i = 0; members->ended_count && i < members->list.count; i++) {
        const struct member *member = &members->list.items[i];

        if (member->has_ended && !counting_group(member) && is_dominant(members, member))
            check_machine(suspects, members, kills);
    }
}

void suspects_follow_machine(struct suspects *suspects, struct members *members,
                             oom_kill_vec *kills)
{
    vec_for_each (const struct member, member, &members->list) {
        if (is_dominant(members, member)) {
            check_machine(suspects, members, kills);
            return;
        }
    }
    suspects->has_machine_kills = false;
}
