#include "collect/limits/members.h"

#include "base/os/io.h"
#include "procfs/limits/pidfd.h"

enum {
    MAX_PIDFDS = 16,
    OTHERS_PER_READING = 2,
};

static void set_group(struct member *member, struct memory_group *group)
{
    struct memory_group *old = member->group;

    member->group = group;
    if (group)
        group->member_count++;
    if (!old || --old->member_count)
        return;
    free(old->name.path);
    free(old->folder.path);
    io_close(&old->kills_fd);
    *old = (struct memory_group){0};
}

static void release(struct members *members, struct member *member)
{
    set_group(member, NULL);
    members->pidfd_count -= member->pidfd >= 0;
    io_close(&member->pidfd);
}

void members_free(struct members *members)
{
    vec_for_each (struct member, member, &members->list)
        release(members, member);
    vec_free(&members->list);
    map_free(&members->places);
    *members = (struct members){0};
}

struct member *members_find(const struct members *members, pid_t pid)
{
    uint64_t place = map_get(&members->places, (uint64_t)pid);

    return place ? &members->list.items[place - 1] : NULL;
}

static void add(struct members *members, const struct process *process)
{
    const struct member *parent = members_find(members, process->parent);
    struct member member = {
        .pid = process->pid, .known_boot_ns = process->known_boot_ns, .pidfd = -1};

    if (!parent && members->list.count)
        parent = &members->list.items[0];
    set_group(&member, parent ? parent->group : NULL);
    if (members->keeps_evidence && members->pidfd_count < MAX_PIDFDS)
        member.pidfd = procfs_open_pidfd(member.pid);
    members->pidfd_count += member.pidfd >= 0;
    vec_push(&members->list, member);
    map_put(&members->places, (uint64_t)member.pid, members->list.count);
}

void members_update(struct members *members, const struct target *target)
{
    if (members->change_count == target->change_count)
        return;
    members->change_count = target->change_count;
    vec_for_each (struct member, member, &members->list) {
        const struct process *process = target_process(target, member->pid);

        member->has_ended = !process || process->known_boot_ns != member->known_boot_ns;
        members->ended_count += member->has_ended;
    }
    vec_for_each_value (const struct process *, process, &target->processes) {
        const struct member *member = members_find(members, process->pid);

        if (!member || member->has_ended)
            add(members, process);
    }
}

/* If a pid has been reused, its newer member comes later, and so puts its place back. */
void members_drop_ended(struct members *members)
{
    size_t kept = 0;

    if (!members->ended_count)
        return;
    vec_for_each (struct member, member, &members->list) {
        if (member->has_ended) {
            map_remove(&members->places, (uint64_t)member->pid);
            release(members, member);
        } else {
            members->list.items[kept++] = *member;
            map_put(&members->places, (uint64_t)member->pid, kept);
        }
    }
    members->list.count = kept;
    members->ended_count = 0;
}

/* NULL if there are too many. */
static struct memory_group *find_group(struct members *members, struct cgroup_name name)
{
    struct memory_group *spare = NULL;

    for (size_t i = 0; i < MEMBERS_MAX_GROUPS; i++) {
        struct memory_group *group = &members->groups[i];

        if (!group->member_count)
            spare = group;
        else if (group->name.is_v1 == name.is_v1 && !strcmp(group->name.path, name.path))
            return group;
    }
    if (spare)
        *spare = (struct memory_group){.name = {memory_copy_text(name.path), name.is_v1},
                                       .folder = cgroup_find_folder(name),
                                       .kills_fd = -1};
    return spare;
}

/* Version 1 shows an exiting process in the root group, so that is checked after the name. */
static void read_member(struct members *members, struct member *member)
{
    struct cgroup_name name = cgroup_read_name(member->pid);
    bool has_moved =
        name.path && (!member->group || strcmp(member->group->name.path, name.path) != 0);
    struct task_stat stat;

    if ((has_moved || members->keeps_evidence) &&
        procfs_read_stat(member->pid, member->pid, &stat)) {
        if (stat.resident_bytes)
            member->resident_bytes = stat.resident_bytes;
        if (has_moved && !(stat.is_exiting && name.is_v1))
            set_group(member, find_group(members, name));
    }
    free(name.path);
}

static void read_group(const struct members *members, struct memory_group *group)
{
    if (!cgroup_read_limit(&group->folder, members->machine_bytes, &group->limit) ||
        !members->keeps_evidence)
        return;
    if (group->limit.limit_bytes)
        cgroup_read_limit_hits(&group->folder, group->limit, &group->limit_hits);
    if (group->kills_fd >= 0)
        return;
    group->kills_fd = cgroup_open_kills(&group->folder);
    if (!cgroup_reread_kills(group->kills_fd, &group->kills))
        io_close(&group->kills_fd);
}

void members_read(struct members *members)
{
    size_t count = members->list.count;

    if (!count)
        return;
    read_member(members, &members->list.items[0]);
    for (size_t i = 0; i < MIN(count - 1, OTHERS_PER_READING); i++) {
        members->turn = 1 + members->turn % (count - 1);
        read_member(members, &members->list.items[members->turn]);
    }
    for (size_t i = 0; i < MEMBERS_MAX_GROUPS; i++)
        if (members->groups[i].folder.path)
            read_group(members, &members->groups[i]);
}
