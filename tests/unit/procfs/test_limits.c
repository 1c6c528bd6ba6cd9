#include "../unit.h"

#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "procfs/limits/cgroup_memory.h"
#include "procfs/limits/oom_log.h"
#include "procfs/limits/pidfd.h"
#include "procfs/task.h"

static void check_name(const char *text, const char *path, bool is_v1)
{
    struct cgroup_name name = cgroup_parse_name(text);

    assert_string_equal(name.path ? name.path : "none", path);
    assert_int_equal(name.is_v1, is_v1);
    free(name.path);
}

TEST(the_group_is_that_of_the_memory_controller)
{
    check_name("0::/a/b:c\n", "/a/b:c", false);
    check_name("5:cpu:/x\n4:memory:/a\n0::/y\n", "/a", true);
    check_name("0::/y\n4:cpu,memory,pids:/a", "/a", true);
    check_name("4:name=memory:/x\n3:cpu:/a,memory\n0::/y\n", "/y", false);
    check_name("3:cpu:/x\n", "none", false);
    check_name("", "none", false);
}

/* A bar in the expected text marks the end of the mount point. */
static void check_mount(const char *root, const char *rest, struct cgroup_name name,
                        const char *expected)
{
    AUTO_FREE char *line = memory_format("40 36 0:36 %s /c\\040g rw shared:9 - %s\n", root, rest);
    struct cgroup_folder folder = cgroup_parse_mount(line, name);
    AUTO_FREE char *found = folder.path
                                ? memory_format("%.*s|%s", (int)folder.mount_length, folder.path,
                                                folder.path + folder.mount_length)
                                : memory_copy_text("none");

    assert_string_equal(found, expected);
    free(folder.path);
}

TEST(a_mount_must_be_of_the_right_hierarchy)
{
    struct cgroup_name old = {"/a", true};
    struct cgroup_name new = {"/a", false};

    check_mount("/", "cgroup2 none rw", new, "/c g|/a");
    check_mount("/", "cgroup2 none rw,memory_recursiveprot", old, "none");
    check_mount("/", "cgroup cgroup rw,memory", old, "/c g|/a");
    check_mount("/", "cgroup cgroup rw,memory", new, "none");
    check_mount("/", "cgroup memory rw,cpu", old, "none");
}

TEST(a_mount_must_hold_the_group)
{
    static const char *const cases[][3] = {
        {"/", "/", "/c g|"},           {"/box", "/box", "/c g|"}, {"/box", "/box/a", "/c g|/a"},
        {"/box", "/boxer", "none"},    {"/box", "/", "none"},     {"/", "/../other", "none"},
        {"/..", "/../a", "/c g|/a"},   {"/..", "/", "none"},      {"/..", "/../..", "none"},
        {"/a\\134b", "/a\\b", "/c g|"}};

    for (size_t i = 0; i < ARRAY_COUNT(cases); i++)
        check_mount(cases[i][0], "cgroup2 none rw",
                    (struct cgroup_name){(char *)cases[i][1], false}, cases[i][2]);
}

TEST(a_counter_is_found_by_its_whole_key)
{
    const char *text = "oom_kill_disable 1\nunder_oom 2\noom_kill 3\nlimit max\n";
    uint64_t value = 0;

    assert_true(cgroup_parse_counter(text, "oom_kill", &value));
    assert_int_equal(value, 3);
    assert_false(cgroup_parse_counter(text, "oom", &value));
    assert_false(cgroup_parse_counter(text, "limit", &value));
}

TEST(shared_memory_is_not_reclaimable)
{
    const char *text = "file 7000\nshmem 4000\ninactive_file 1\nactive_file 20\n"
                       "slab_reclaimable 300\nslab_unreclaimable 50000\n"
                       "total_shmem 8000\ntotal_inactive_file 2\ntotal_active_file 40\n";

    assert_int_equal(cgroup_parse_reclaimable(text, false), 321);
    assert_int_equal(cgroup_parse_reclaimable(text, true), 42);
}

static void check_kill(const char *const *records, struct oom_kill expected)
{
    struct oom_log log = {0};
    struct oom_kill kill = {0};

    for (; *records; records++)
        oom_log_parse(&log, *records, &kill);
    assert_int_equal(kill.pid, expected.pid);
    assert_int_equal(kill.cause, expected.cause);
    assert_int_equal(kill.limit_bytes, expected.limit_bytes);
}

#define RECORDS(...) ((const char *const[]){__VA_ARGS__, NULL})
#define USAGE "6,1,5,-;memory: usage 65000kB, limit 65536kB, failcnt 37\n"
#define GROUP_KILL "3,3,5,-;Memory cgroup out of memory: Killed process 47 (a) total-vm:9kB\n"

TEST(the_log_gives_the_victim_and_the_cause)
{
    check_kill(RECORDS(USAGE, "6,2,5,-;swap: usage 0kB, limit 8kB, failcnt 0\n", GROUP_KILL),
               (struct oom_kill){47, OOM_GROUP, 64 << 20});
    check_kill(RECORDS(USAGE, GROUP_KILL, GROUP_KILL), (struct oom_kill){47, OOM_GROUP, 0});
    check_kill(RECORDS(USAGE, "3,3,5,-;Out of memory: Killed process 48 (a) total-vm:9kB\n"),
               (struct oom_kill){48, OOM_MACHINE, 0});
    check_kill(RECORDS(USAGE, "3,2,5,-;Memory cgroup out of memory: Kill process 46 (a) score 9\n",
                       "3,3,5,-;Killed process 49 (child) total-vm:9kB\n"),
               (struct oom_kill){49, OOM_GROUP, 64 << 20});
}

TEST(only_the_kernels_own_words_count)
{
    check_kill(RECORDS("11,3,5,-;Out of memory: Killed process 48 (a)\n",
                       "6,4,5,-;[ 50] 0 50 Killed process 7\n", "Killed process 7", ""),
               (struct oom_kill){0});
}

TEST(a_killed_process_shows_its_status)
{
    pid_t pid = fork();
    struct task_stat stat;
    siginfo_t info;
    int status = 0;

    if (!pid)
        raise(SIGKILL);
    assert_true(pid > 0);

    int pidfd = procfs_open_pidfd(pid);

    assert_int_equal(waitid(P_PID, (id_t)pid, &info, WEXITED | WNOWAIT), 0);
    assert_true(procfs_read_process_stat(pid, &stat));
    assert_int_equal(stat.exit_status, SIGKILL);
    assert_int_equal(waitpid(pid, NULL, 0), pid);

    /* An older kernel doesn't tell. */
    bool is_told = procfs_read_exit_status(pidfd, &status);

    assert_int_equal(status, is_told ? SIGKILL : 0);
    close(pidfd);
}

int run_limits_tests(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_group_is_that_of_the_memory_controller),
        cmocka_unit_test(a_mount_must_be_of_the_right_hierarchy),
        cmocka_unit_test(a_mount_must_hold_the_group),
        cmocka_unit_test(a_counter_is_found_by_its_whole_key),
        cmocka_unit_test(shared_memory_is_not_reclaimable),
        cmocka_unit_test(the_log_gives_the_victim_and_the_cause),
        cmocka_unit_test(only_the_kernels_own_words_count),
        cmocka_unit_test(a_killed_process_shows_its_status),
    };

    return cmocka_run_group_tests_name("limits", tests, NULL, NULL);
}
