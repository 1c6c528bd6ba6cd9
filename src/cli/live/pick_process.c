#include "cli/live/pick_process.h"

#include <pwd.h>
#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/map.h"
#include "base/string_pool.h"
#include "procfs/program.h"
#include "procfs/task.h"
#include "tui/picker.h"

struct lister {
    struct signals signals;
    struct string_pool texts;
    struct map users;   /* from a uid to its name */
    struct map used_ns; /* from a pid to its CPU time, plus one, at the last listing */
    uint64_t listed_boot_ns;
};

static const char *keep(struct lister *lister, const char *text)
{
    return string_pool_text(&lister->texts, string_pool_intern(&lister->texts, text));
}

static const char *user_name(struct lister *lister, uid_t uid)
{
    if (!map_get(&lister->users, uid)) {
        const struct passwd *user = getpwuid(uid);
        char number[16];

        snprintf(number, sizeof number, "%u", uid);
        map_put(&lister->users, uid, (uintptr_t)keep(lister, user ? user->pw_name : number));
    }
    return map_get_pointer(&lister->users, uid);
}

/* A process that is seen for the first time goes by its whole life. */
static int64_t rate_of(const struct lister *lister, pid_t pid, const struct task_stat *stat,
                       uint64_t now_boot_ns)
{
    uint64_t used_ns = stat->user_ns + stat->system_ns;
    uint64_t before = map_get(&lister->used_ns, (uint64_t)pid);
    bool is_known = before && before - 1 <= used_ns;
    uint64_t since_ns = is_known ? lister->listed_boot_ns : stat->start_boot_ns;

    return (int64_t)((double)(used_ns - (is_known ? before - 1 : 0)) * NS_PER_S /
                     (double)MAX(now_boot_ns - MIN(since_ns, now_boot_ns), PROCFS_TICK_NS));
}

static void list(void *context, picker_process_vec *processes)
{
    struct lister *lister = context;
    uint64_t now_boot_ns = clock_read_ns(CLOCK_BOOTTIME);
    struct map used_ns = {0};
    AUTO_FREE pid_vec pids = {0};
    struct task_status status;
    struct task_stat stat;

    processes->count = 0;
    string_pool_free(&lister->texts);
    map_free(&lister->users);
    procfs_list_processes(&pids);
    vec_for_each_value (pid_t, pid, &pids) {
        if (pid == getpid() || !procfs_read_process_stat(pid, &stat) || stat.is_kernel_thread ||
            !procfs_read_status(pid, &status))
            continue;

        AUTO_FREE char *command = procfs_read_command(pid);

        vec_push(processes,
                 (struct picker_process){(uint32_t)pid, user_name(lister, status.users[1]),
                                         keep(lister, command ? command : stat.name),
                                         rate_of(lister, pid, &stat, now_boot_ns)});
        map_put(&used_ns, (uint64_t)pid, stat.user_ns + stat.system_ns + 1);
    }
    map_free(&lister->used_ns);
    lister->used_ns = used_ns;
    lister->listed_boot_ns = now_boot_ns;
}

bool pick_process(pid_t *pid, struct error *error)
{
    struct lister lister = {0};
    uint32_t picked = 0;
    bool has_run =
        signals_open(&lister.signals, 0, error) &&
        picker_run(&(struct picker_feed){&lister, list, &lister.signals}, &picked, error);

    *pid = (pid_t)picked;
    signals_close(&lister.signals);
    signals_restore(&lister.signals);
    string_pool_free(&lister.texts);
    map_free(&lister.users);
    map_free(&lister.used_ns);
    return has_run;
}
