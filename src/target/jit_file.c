#include "target/jit_file.h"

#include <errno.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/os/io.h"
#include "procfs/root.h"

enum {
    CHUNK_BYTES = 64 * 1024,
    TAIL_BYTES = 256,
    BYTES_PER_WORK = 256,
};

/* The times of files come from a clock that lags by a tick of the kernel's timer, or by up to five
 * while a hypervisor holds back the CPU that advances it. */
#define FILE_TIME_LAG_NS (50 * NS_PER_MS)

void jit_file_init(struct jit_file *file, const struct thread *thread)
{
    const struct process *process = thread->process;
    struct process_root root;
    struct task_stat stat;
    struct task_status status = {0};

    procfs_read_status(thread->tid, &status);
    *file = (struct jit_file){.group = status.group, .root_fd = -1, .fd = -1};
    memcpy(file->users, status.users, sizeof file->users);
    /* The process goes by its id in the innermost of its namespaces. */
    snprintf(file->path, sizeof file->path, "/tmp/perf-%d.map",
             status.inner_ids.pid ? status.inner_ids.pid : process->pid);
    if (!process_root_open(thread->tid, &root))
        return;
    file->root_fd = root.fd;
    /* This comes last, to show that all of the above was about the same process. */
    if (!procfs_read_stat(process->pid, process->pid, &stat) ||
        stat.start_boot_ns > process->known_boot_ns)
        return;
    file->start_real_ns =
        clock_read_ns(CLOCK_REALTIME) - (clock_read_ns(CLOCK_BOOTTIME) - stat.start_boot_ns);
    file->state = JIT_FILE_ABSENT;
}

void jit_file_free(struct jit_file *file)
{
    jit_map_free(&file->map);
    io_close(&file->fd);
    io_close(&file->root_fd);
}

/* Anyone can put a file in /tmp, or a link to another process's map. */
static bool is_trusted(const struct jit_file *file, int fd)
{
    struct stat status;

    if (process_root_is_link(file->root_fd, file->path) || fstat(fd, &status) != 0)
        return false;
    for (size_t i = 0; i < ARRAY_COUNT(file->users); i++)
        if (status.st_uid == file->users[i])
            return true;
    return status.st_uid == 0;
}

static uint64_t hash_tail(const struct jit_file *file)
{
    uint8_t bytes[TAIL_BYTES];
    size_t size_bytes = MIN(file->position, sizeof bytes);

    return size_bytes && io_read_at(file->fd, bytes, size_bytes, file->position - size_bytes)
               ? hash_bytes(bytes, size_bytes) | 1
               : 0;
}

/* On the monotonic clock: a time by which all that the file holds was written. */
static uint64_t written_by_ns(const struct stat *status)
{
    uint64_t written_ns = clock_from_timespec(status->st_mtim) + FILE_TIME_LAG_NS;
    uint64_t real_ns = clock_read_ns(CLOCK_REALTIME);
    uint64_t now_ns = clock_now_ns();

    return now_ns - MIN(real_ns - MIN(written_ns, real_ns), now_ns);
}

static void start_over(struct jit_file *file)
{
    jit_map_clear(&file->map, clock_now_ns());
    file->position = file->tail_hash = 0;
    file->is_in_long_line = false;
}

/* What a stale file holds is passed over, in case the process appends to it. */
static void adopt(struct jit_file *file, int fd)
{
    io_close(&file->fd);
    start_over(file);
    file->fd = fd;
    fstat(fd, &file->status);
    file->is_behind =
        clock_from_timespec(file->status.st_mtim) + FILE_TIME_LAG_NS >= file->start_real_ns;
    file->state = file->is_behind ? JIT_FILE_FOLLOWED : JIT_FILE_STALE;
    if (file->state == JIT_FILE_STALE) {
        file->position = (uint64_t)file->status.st_size;
        file->tail_hash = hash_tail(file);
    }
}

void jit_file_find(struct jit_file *file)
{
    struct stat status;

    if (file->state == JIT_FILE_HIDDEN ||
        (file->fd >= 0 && fstat(file->fd, &status) == 0 && status.st_nlink))
        return;

    int fd = account_open_regular((struct account){file->users[1], file->group}, file->root_fd,
                                  file->path);
    enum jit_file_state failure = fd >= 0 || errno == EINVAL ? JIT_FILE_FOREIGN
                                  : errno == ENOENT          ? JIT_FILE_ABSENT
                                                             : JIT_FILE_UNREADABLE;

    if (fd >= 0 && is_trusted(file, fd)) {
        adopt(file, fd);
        return;
    }
    io_close(&fd);
    if (file->fd < 0)
        file->state = failure;
}

static void spend(struct jit_limits *limits, size_t work)
{
    limits->work -= MIN(work, limits->work);
}

/* Returns how many bytes it has dealt with. A line counts only once its newline is there. */
static size_t take_lines(struct jit_file *file, const char *chunk, size_t size_bytes,
                         struct jit_limits *limits)
{
    uint64_t written_ns = written_by_ns(&file->status);
    const char *line = chunk;
    const char *end;

    for (; limits->work && (end = memchr(line, '\n', size_bytes - (size_t)(line - chunk)));
         line = end + 1) {
        if (jit_map_bytes(&file->map) > limits->map_bytes) {
            jit_map_clear(&file->map, written_ns);
            file->has_overflowed = true;
        }
        if (!file->is_in_long_line)
            spend(limits, jit_map_add_line(&file->map, line, (size_t)(end - line), written_ns));
        file->is_in_long_line = false;
    }
    if (line > chunk || size_bytes < CHUNK_BYTES)
        return (size_t)(line - chunk);
    file->is_in_long_line = true;
    return size_bytes;
}

static void read_on(struct jit_file *file, struct jit_limits *limits)
{
    char *chunk = memory_resize(NULL, CHUNK_BYTES, 1);

    while (file->is_behind && limits->work) {
        size_t size_bytes = MIN((uint64_t)file->status.st_size - file->position, CHUNK_BYTES);
        size_t taken_bytes = io_read_at(file->fd, chunk, size_bytes, file->position)
                                 ? take_lines(file, chunk, size_bytes, limits)
                                 : 0;

        file->position += taken_bytes;
        file->is_behind = taken_bytes && file->position < (uint64_t)file->status.st_size;
        spend(limits, size_bytes / BYTES_PER_WORK);
    }
    free(chunk);
    file->tail_hash = hash_tail(file);
    file->read_count++;
}

void jit_file_read(struct jit_file *file, struct jit_limits *limits)
{
    struct stat status;

    if (file->fd < 0 || fstat(file->fd, &status) != 0)
        return;
    if (status.st_size != file->status.st_size ||
        clock_from_timespec(status.st_mtim) != clock_from_timespec(file->status.st_mtim)) {
        if ((uint64_t)status.st_size < file->position || hash_tail(file) != file->tail_hash)
            start_over(file);
        file->status = status;
        file->state = JIT_FILE_FOLLOWED;
        file->is_behind = true;
    }
    if (file->is_behind && limits->work)
        read_on(file, limits);
}
