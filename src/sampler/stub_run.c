#include "sampler/stub_run.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/ptrace.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/text.h"
#include "sampler/arch_stub.h"
#include "sampler/safe_point.h"
#include "sampler/tracer_task.h"

enum {
    INTERRUPTION_STOP = SIGTRAP | PTRACE_EVENT_STOP << 8,
    SIGNAL_MASK = 0xff,
};

#define SEARCH_NS (5 * NS_PER_MS)
#define BREAK_NS (100 * NS_PER_US) /* for which a thread runs on before it is stopped again */
#define LOOK_INTERVAL_NS (20 * NS_PER_US)
#define STOP_PATIENCE_NS (200 * NS_PER_MS)
#define STUB_PATIENCE_NS NS_PER_S

struct search {
    struct stub_run *run;
    pid_vec tids;
    bool has_library_path; /* the process sees the same file there */
};

/* The target chooses what the link leads to, and dprof may be root. */
int stub_run_open_memory(const char *link)
{
    int handle = open(link, O_PATH | O_CLOEXEC);
    struct stat status;
    char path[32];
    char name[16] = "";

    snprintf(path, sizeof path, "/proc/self/fd/%d", handle);

    int fd = handle >= 0 && fstat(handle, &status) == 0 && S_ISREG(status.st_mode) &&
                     !status.st_nlink && (status.st_mode & S_IWOTH) &&
                     readlink(path, name, sizeof name - 1) > 0 && text_starts_with(name, "/memfd:")
                 ? open(path, O_RDWR | O_CLOEXEC)
                 : -1;

    io_close(&handle);
    return fd;
}

static int open_descriptor(pid_t tid, int64_t fd)
{
    char link[64];

    snprintf(link, sizeof link, "/proc/%d/fd/%" PRId64, tid, fd);
    return stub_run_open_memory(link);
}

static bool sees_same_file(pid_t tid, const char *path)
{
    char *inner_path = memory_format("/proc/%d/root%s", tid, path);
    struct stat inner;
    struct stat outer;
    bool is_same = stat(inner_path, &inner) == 0 && stat(path, &outer) == 0 &&
                   inner.st_dev == outer.st_dev && inner.st_ino == outer.st_ino;

    free(inner_path);
    return is_same && strlen(path) < STUB_PATH_BYTES;
}

/* The loader would take a usual spelling of the path for a library that it once loaded by that. */
static void fill_file(const struct search *search, const struct held_thread *held, int64_t number)
{
    struct stub_run *run = search->run;
    const struct hook_library *library = run->plan->library;
    char paths[2][STUB_PATH_BYTES] = {""};
    int fd = library && number >= 0 ? open_descriptor(held->tid, number) : -1;
    bool is_filled = fd >= 0 && lseek(fd, 0, SEEK_END) == 0 && lseek(fd, 0, SEEK_SET) == 0 &&
                     io_write_all(fd, library->image.items, library->image.count);

    if (is_filled)
        snprintf(paths[0], sizeof paths[0], "/proc/thread-self/fd/./%" PRId64, number);
    else
        snprintf(run->failure, sizeof run->failure, "%s",
                 strerror(number < 0 ? (int)-number : errno));
    if (library && search->has_library_path)
        stpcpy(paths[is_filled], library->path);
    io_close(&fd);
    survey_write(run->survey, held->call_address + offsetof(struct stub_call, paths), paths,
                 sizeof paths);
}

static void read_failure(struct stub_run *run, uint64_t address)
{
    memset(run->failure, 0, sizeof run->failure);
    if (pread(run->survey->memory_fd, run->failure, sizeof run->failure - 1,
              (off_t)(run->survey->is_narrow ? (uint32_t)address : address)) <= 0)
        stpcpy(run->failure, "the loader failed");
}

static uint32_t read_step(const struct stub_run *run, const struct held_thread *held)
{
    uint32_t step = 0;

    survey_read(run->survey, held->call_address + offsetof(struct stub_call, step), &step,
                sizeof step);
    return step;
}

/* The thread is stopped in the stub, so its stack is still the stub's. Returns whether it goes on.
 */
static bool take_step(const struct search *search, const struct held_thread *held)
{
    struct stub_run *run = search->run;
    uint32_t step = read_step(run, held);
    int64_t value = 0;

    survey_read(run->survey, held->call_address + offsetof(struct stub_call, value), &value,
                sizeof value);
    if (step == STUB_DONE) {
        run->has_found_hooks = value != 0;
        arch_stub_leave(held);
        return false;
    }
    if (step == STUB_MADE_FILE)
        fill_file(search, held, value);
    else if (step == STUB_FAILED)
        read_failure(run, (uint64_t)value);
    else if (step == STUB_MADE_POOL && run->pool_fd < 0)
        run->pool_fd = open_descriptor(held->tid, value);
    return survey_write(run->survey, held->call_address + offsetof(struct stub_call, step),
                        &(uint32_t){0}, sizeof step);
}

/* Returns a status as tracer_task_await does. */
static int stop(pid_t tid, struct stopped_state *state)
{
    tracer_task_shield(true);

    int status = ptrace(PTRACE_INTERRUPT, tid, NULL, NULL) == 0
                     ? tracer_task_await(tid, clock_now_ns() + STOP_PATIENCE_NS)
                     : -1;

    if (status > 0 && !arch_inspect_stopped(tid, state))
        status = -1;
    tracer_task_shield(false);
    return status;
}

/* Passes on any signal that the thread stops for. Returns false if there will be no more steps. */
static bool await_step(const struct stub_run *run, const struct held_thread *held,
                       uint64_t deadline_ns)
{
    while (!read_step(run, held)) {
        int status = tracer_task_await(held->tid, clock_now_ns() + LOOK_INTERVAL_NS);

        if (status < 0 || status > SIGNAL_MASK || clock_now_ns() > deadline_ns)
            return false;
        if (status)
            ptrace(PTRACE_CONT, held->tid, NULL, (long)status);
    }
    return true;
}

/* The stub would put everything back by itself, but only the kernel can do so with no moment in
 * which a signal fails to end the thread's wait. Returns the last stop's status, or 0. */
static int follow(const struct search *search, const struct held_thread *held)
{
    const struct load_plan *plan = search->run->plan;
    uint64_t deadline_ns = clock_now_ns() + STUB_PATIENCE_NS;
    struct stopped_state state;

    while (ptrace(PTRACE_CONT, held->tid, NULL, NULL) == 0 &&
           await_step(search->run, held, deadline_ns)) {
        int status = stop(held->tid, &state);

        if (status != INTERRUPTION_STOP ||
            state.registers.values[ARCH_REGISTER_PC] < plan->stub_start ||
            state.registers.values[ARCH_REGISTER_PC] >= plan->stub_end || !take_step(search, held))
            return status;
    }
    return 0;
}

/* Returns whether the search can go on. If not, a thread may be left for the task's end to release.
 */
static bool try_thread(const struct search *search, pid_t tid)
{
    struct stub_run *run = search->run;
    uint64_t start_ns = clock_now_ns();
    struct stopped_state state;
    struct held_thread held;

    tracer_task_shield(true);
    run->cause = ptrace(PTRACE_SEIZE, tid, NULL, NULL) == 0 ? 0 : errno;
    if (run->cause) {
        run->refused_tid = tid;
        tracer_task_shield(false);
        return true;
    }

    int status = stop(tid, &state);

    run->has_entered = status == INTERRUPTION_STOP && arch_stub_hold(tid, &held) &&
                       safe_point_check(run->sampler, run->survey, tid, &state, &held.call) &&
                       arch_stub_enter(&held, run->survey, run->plan);
    if (run->has_entered)
        status = follow(search, &held);
    if (status > 0)
        ptrace(PTRACE_DETACH, tid, NULL, (long)(status > SIGNAL_MASK ? 0 : status));
    run->pause_ns = MAX(run->pause_ns, clock_now_ns() - start_ns);
    return status > 0 && !run->has_entered;
}

static bool is_running(const struct survey *survey, pid_t tid)
{
    struct blocked_call call;

    return procfs_read_call(survey->pid, tid, &call) == CALL_RUNNING;
}

/* Only a thread that runs can be somewhere else at the next try. */
static void search_threads(void *context)
{
    const struct search *search = context;
    uint64_t end_ns = clock_now_ns() + SEARCH_NS;

    for (bool is_first = true, has_tried = true; has_tried && !search->run->cause;
         is_first = false) {
        has_tried = false;
        for (size_t i = 0; i < search->tids.count; i++) {
            if (!is_first && !is_running(search->run->survey, search->tids.items[i]))
                continue;
            if (!try_thread(search, search->tids.items[i]) || clock_now_ns() > end_ns)
                return;
            has_tried = true;
        }
        clock_poll_until(NULL, 0, clock_now_ns() + BREAK_NS);
    }
}

void stub_run_try(struct stub_run *run)
{
    const struct hook_library *library = run->plan->library;
    struct search search = {
        .run = run, .has_library_path = library && sees_same_file(run->survey->tid, library->path)};

    run->pool_fd = -1;
    safe_point_list(run->sampler, run->survey, run->cursor, &search.tids);
    if (search.tids.count &&
        (tracer_task_run(search_threads, &search, false) || run->cause == EPERM)) {
        run->cause = 0;
        tracer_task_run(search_threads, &search, true);
    }
    vec_free(&search.tids);
}
