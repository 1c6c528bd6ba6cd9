#include "tracer/server/privileges.h"

#include <elf.h>
#include <errno.h>
#include <limits.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/clock.h"
#include "procfs/files.h"
#include "procfs/program.h"
#include "procfs/remote_memory.h"

#define EXEC_NS NS_PER_S

enum privileges_state privileges_judge(pid_t pid)
{
    struct task_status status;
    struct stat program;
    const char *link = PROCFS_PATH("%d/exe", pid);

    if (geteuid() == 0 || !procfs_read_status(pid, &status) || status.has_no_new_privileges)
        return PRIVILEGES_ARE_RIGHT;
    if (stat(link, &program) != 0)
        return errno == EACCES ? PRIVILEGES_ARE_UNKNOWN : PRIVILEGES_ARE_RIGHT;
    return (program.st_mode & (S_ISUID | S_ISGID)) ||
                   getxattr(link, "security.capability", NULL, 0) > 0
               ? PRIVILEGES_ARE_MISSED
               : PRIVILEGES_ARE_RIGHT;
}

static bool leads_to(pid_t pid, uint64_t path_address, const struct stat *program)
{
    char path[PATH_MAX + 1] = "";
    struct stat status;

    remote_memory_read(pid, path_address, path, sizeof path - 1);

    AUTO_FREE char *outer_path =
        memory_format("/proc/%d/%s/%s", pid, path[0] == '/' ? "root" : "cwd", path);
    return stat(outer_path, &status) == 0 && status.st_dev == program->st_dev &&
           status.st_ino == program->st_ino;
}

/* The path that was executed gives the process its name, and so is used again. But it may be a
 * script's, or that of a descriptor which exec has closed. */
static uint64_t find_path(pid_t pid, uint64_t sp, bool is_compat, const struct stat *program)
{
    uint64_t values[AT_EXECFN + 1];
    uint64_t spare = sp - ARCH_RED_ZONE_BYTES;

    procfs_read_auxiliary(pid, is_compat, values, ARRAY_COUNT(values));
    if (leads_to(pid, values[AT_EXECFN], program))
        return values[AT_EXECFN];
    return remote_memory_patch(pid, spare, PRIVILEGES_OWN_PROGRAM, sizeof PRIVILEGES_OWN_PROGRAM)
               ? spare
               : 0;
}

/* The stack starts with the count of arguments, and then their list and the environment's. */
bool privileges_regain(pid_t pid, struct user_regs_struct *registers)
{
    bool is_compat = arch_thread_is_compat(registers);
    size_t word_bytes = is_compat ? sizeof(uint32_t) : sizeof(uint64_t);
    uint64_t sp = arch_thread_call(registers).sp;
    struct stat program;
    uint64_t count;

    if (stat(PROCFS_PATH("%d/exe", pid), &program) != 0 ||
        !remote_memory_read_words(pid, sp, word_bytes, &count, 1))
        return false;

    uint64_t arguments[ARCH_CALL_ARGUMENTS] = {find_path(pid, sp, is_compat, &program),
                                               sp + word_bytes, sp + (count + 2) * word_bytes};

    if (!arguments[0])
        return false;
    arch_thread_exec_first(pid, registers, arguments);
    return arch_thread_write(pid, registers);
}

void privileges_expect(struct reexecs *execs, pid_t pid)
{
    execs->items[pid % PRIVILEGES_EXECS] = (struct reexec){pid, clock_now_ns()};
}

bool privileges_are_pending(const struct reexecs *execs, pid_t pid)
{
    const struct reexec *exec = &execs->items[pid % PRIVILEGES_EXECS];

    return exec->pid == pid && clock_now_ns() < exec->time_ns + EXEC_NS;
}
