#include "target/task_files.h"

#include <sys/resource.h>
#include <unistd.h>

enum {
    MIN_FD_LIMIT = 1024,
    FD_LIMIT_FRACTION = 4,
};

struct task_files task_files_plan(struct target *target)
{
    struct rlimit limit = {0};
    size_t claimed = target->threads.count * (size_t)sysconf(_SC_NPROCESSORS_ONLN);

    getrlimit(RLIMIT_NOFILE, &limit);
    if (limit.rlim_cur < MIN_FD_LIMIT + claimed)
        return (struct task_files){.target = target};

    size_t share = (limit.rlim_cur - claimed) / FD_LIMIT_FRACTION;

    return (struct task_files){
        .target = target, .max_count = share, .crowded_fd = limit.rlim_cur - share};
}

void task_files_open(const struct task_files *files, struct thread *thread, enum task_file file)
{
    if (thread->fds[file] || files->target->kept_fd_count >= files->max_count)
        return;

    int fd = procfs_open_task_file(thread->process->pid, thread->tid, file);

    if (fd > 0 && (size_t)fd < files->crowded_fd) {
        thread->fds[file] = fd;
        files->target->kept_fd_count++;
    } else if (fd >= 0) {
        close(fd);
    }
}
