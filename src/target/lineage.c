#include "target/lineage.h"

#include <sys/personality.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/error.h"
#include "procfs/files.h"
#include "procfs/system.h"

enum {
    MAX_NAMED = 3,
    MAX_LAYOUTS = 16384,
    MAX_ANCESTORS = 256,
};

/* It covers a fork or an exec that is under way, and the hooks' report of that. */
#define TIMEOUT_NS (200 * NS_PER_MS)
#define QUERY_PERSONALITY 0xffffffff

static bool contains(const pid_vec *ids, pid_t id)
{
    for (size_t i = 0; i < ids->count; i++)
        if (ids->items[i] == id)
            return true;
    return false;
}

void lineage_start(struct lineage *lineage, pid_t command)
{
    struct task_stat stat;
    long randomizes = 0;

    if (!procfs_read_stat(command, command, &stat))
        return;
    lineage->start_boot_ns = stat.start_boot_ns;
    lineage->own_layout = stat.layout;
    procfs_read_setting("kernel/randomize_va_space", &randomizes);
    lineage->has_random_layouts =
        randomizes && !(personality(QUERY_PERSONALITY) & ADDR_NO_RANDOMIZE);
    vec_push(&lineage->ancestors, 1);
    for (pid_t pid = getpid(); pid > 1 && lineage->ancestors.count < MAX_ANCESTORS;
         pid = procfs_read_stat(pid, pid, &stat) ? stat.parent : 0)
        vec_push(&lineage->ancestors, pid);
}

static void join_strings(byte_vec *joined, char *const *strings)
{
    for (; *strings; strings++)
        vec_append(joined, *strings, strlen(*strings) + 1);
}

void lineage_note_launch(struct lineage *lineage, pid_t command, char *const *arguments,
                         char *const *environment)
{
    struct task_stat stat;

    if (!lineage->ancestors.count)
        return;
    if (procfs_read_stat(command, command, &stat))
        lineage_note(lineage, &stat);
    lineage->launch_boot_ns = clock_read_ns(CLOCK_BOOTTIME);
    join_strings(&lineage->arguments, arguments);
    join_strings(&lineage->environment, environment);
}

void lineage_free(struct lineage *lineage)
{
    vec_free(&lineage->arguments);
    vec_free(&lineage->environment);
    vec_free(&lineage->ancestors);
    vec_free(&lineage->hooked);
    vec_free(&lineage->orphans);
    vec_free(&lineage->named);
    map_free(&lineage->layouts);
}

/* Live processes are noted again when they are next polled. */
void lineage_note(struct lineage *lineage, const struct task_stat *stat)
{
    if (!lineage->has_random_layouts || !stat->layout || stat->layout == lineage->own_layout)
        return;
    if (lineage->layouts.count >= MAX_LAYOUTS)
        map_free(&lineage->layouts);
    map_put(&lineage->layouts, stat->layout, true);
}

void lineage_note_hooked(struct lineage *lineage, pid_t pid)
{
    if (lineage->ancestors.count)
        vec_push(&lineage->hooked, pid);
}

void lineage_note_unknown(struct lineage *lineage, pid_t pid, pid_t parent)
{
    if ((contains(&lineage->ancestors, parent) || contains(&lineage->orphans, parent)) &&
        !contains(&lineage->orphans, pid))
        vec_push(&lineage->orphans, pid);
}

static bool read_if_new(const struct lineage *lineage, pid_t pid, struct task_stat *stat)
{
    return !target_process(lineage->target, pid) && procfs_read_stat(pid, pid, stat) &&
           !stat->is_exiting && stat->start_boot_ns >= lineage->start_boot_ns;
}

static bool has_strings(pid_t pid, const char *name, const void *wanted, size_t size_bytes)
{
    AUTO_FREE byte_vec strings = {0};

    procfs_read_file(PROCFS_PATH("%d/%s", pid, name), &strings);

    return !size_bytes ||
           (strings.count && memmem(strings.items, strings.count, wanted, size_bytes));
}

/* A child that its present parent has started shares that one's session, or has a terminal of its
 * own. A service has another control group. */
static bool looks_adopted(pid_t pid, const struct task_stat *stat)
{
    struct task_stat parent;

    return (stat->parent == 1 ||
            (!stat->has_terminal && procfs_read_stat(stat->parent, stat->parent, &parent) &&
             parent.session != stat->session)) &&
           procfs_shares_control_group(pid, getpid());
}

/* It stands in for the layout of a command that was gone before that could be read. */
static bool is_copy_of_command(const struct lineage *lineage, pid_t pid,
                               const struct task_stat *stat)
{
    return !lineage->layouts.count && stat->start_boot_ns < lineage->launch_boot_ns + TIMEOUT_NS &&
           stat->layout != lineage->own_layout && looks_adopted(pid, stat) &&
           has_strings(pid, "cmdline", lineage->arguments.items, lineage->arguments.count) &&
           has_strings(pid, "environ", lineage->environment.items, lineage->environment.count);
}

/* A program that is still being loaded has the hooks in its environment alone. */
static bool is_descendant(const struct lineage *lineage, pid_t pid, const struct task_stat *stat)
{
    const char *setting = lineage->hook_setting;

    return target_process(lineage->target, stat->parent) ||
           map_get(&lineage->layouts, stat->layout) ||
           (setting && has_strings(pid, "environ", setting, strlen(setting) + 1)) ||
           is_copy_of_command(lineage, pid, stat);
}

static void report_doubt(struct lineage *lineage, pid_t pid, const struct task_stat *stat)
{
    struct error notice;

    if ((lineage->hook_setting && !lineage->lacks_hooks) || pid == lineage->tracer_pid ||
        lineage->named.count >= MAX_NAMED || contains(&lineage->named, pid) ||
        !contains(&lineage->ancestors, stat->parent) || !looks_adopted(pid, stat))
        return;
    vec_push(&lineage->named, pid);
    error_format(&notice,
                 "%s (%d) is not recorded: with ptrace and no hooks in it, dprof can't tell "
                 "whether the command started it; if so, profile it with -p %d",
                 stat->name, pid, pid);
    lineage->notice(lineage->context, notice.message);
}

/* Returns whether it is still open. */
static bool review_orphan(struct lineage *lineage, pid_t pid)
{
    struct task_stat stat;

    if (!read_if_new(lineage, pid, &stat))
        return false;
    if (is_descendant(lineage, pid, &stat)) {
        target_find_threads(lineage->target, pid);
        return false;
    }
    if (clock_read_ns(CLOCK_BOOTTIME) < stat.start_boot_ns + TIMEOUT_NS)
        return true;
    report_doubt(lineage, pid, &stat);
    return false;
}

bool lineage_review(struct lineage *lineage)
{
    struct task_stat stat;
    size_t open_count = 0;

    while (lineage->hooked.count) {
        pid_t pid = lineage->hooked.items[--lineage->hooked.count];

        if (read_if_new(lineage, pid, &stat))
            target_find_threads(lineage->target, pid);
    }
    for (size_t i = 0; i < lineage->orphans.count; i++)
        if (review_orphan(lineage, lineage->orphans.items[i]))
            lineage->orphans.items[open_count++] = lineage->orphans.items[i];
    lineage->orphans.count = open_count;
    return open_count > 0;
}
