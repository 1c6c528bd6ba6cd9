#include "tracer/server/stub_steps.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "base/os/io.h"
#include "loading/memfd.h"
#include "procfs/files.h"

#define FIELD_OF(steps, field) ((steps)->visit.call_address + offsetof(struct stub_call, field))

void stub_steps_init(struct stub_steps *steps)
{
    *steps = (struct stub_steps){.memory_fd = -1, .result.pool_fd = -1};
}

bool stub_steps_prepare(struct stub_steps *steps, const struct tracer_request *hold)
{
    return !hold->needs_library ||
           hook_library_read(&steps->libraries[hold->is_compat], hold->is_compat);
}

void stub_steps_hold(struct stub_steps *steps, pid_t pid, pid_t tid)
{

    io_close(&steps->memory_fd);
    steps->memory_fd = open(PROCFS_PATH("%d/task/%d/mem", pid, tid), O_RDWR);
}

bool stub_steps_enter(struct stub_steps *steps, const struct tracer_request *request,
                      const struct user_regs_struct *registers)
{
    struct load_plan *plan = &steps->request.plan;

    steps->request = *request;
    plan->library = request->needs_library ? &steps->libraries[request->is_compat] : NULL;
    steps->visit = (struct stub_visit){.tid = request->tid,
                                       .call = &plan->call,
                                       .lock_timeout_ns = plan->lock_timeout_ns,
                                       .stub_start = plan->stub_start,
                                       .code = plan->library ? &plan->library->stub : NULL};
    io_close(&steps->result.pool_fd);
    steps->result = (struct stub_result){.pool_fd = -1};
    return arch_thread_is_compat(registers) == request->is_compat &&
           arch_stub_enter(&steps->visit, registers, steps->memory_fd);
}

/* The loader would take a usual spelling of the path for a library that it once loaded by that. */
static void fill_file(struct stub_steps *steps, int64_t number)
{
    const struct hook_library *library = steps->request.plan.library;
    char paths[2][STUB_PATH_BYTES] = {""};
    int fd = library && number >= 0 ? memfd_open_descriptor(steps->visit.tid, number) : -1;
    bool is_filled = fd >= 0 && lseek(fd, 0, SEEK_END) == 0 && lseek(fd, 0, SEEK_SET) == 0 &&
                     io_write_all(fd, library->image.items, library->image.count);

    if (is_filled)
        snprintf(paths[0], sizeof paths[0], "/proc/thread-self/fd/./%" PRId64, number);
    else
        snprintf(steps->result.failure, sizeof steps->result.failure, "%s",
                 strerror(number < 0 ? (int)-number : errno));
    if (library && steps->request.has_library_path)
        snprintf(paths[is_filled], sizeof paths[0], "%s", library->path);
    io_close(&fd);
    io_write_at(steps->memory_fd, paths, sizeof paths, FIELD_OF(steps, paths));
}

static void read_failure(struct stub_steps *steps, uint64_t address)
{
    char *failure = memset(steps->result.failure, 0, sizeof steps->result.failure);

    if (pread(steps->memory_fd, failure, sizeof steps->result.failure - 1,
              (off_t)(steps->request.is_compat ? (uint32_t)address : address)) <= 0)
        stpcpy(failure, "the loader failed");
}

static uint32_t read_step(const struct stub_steps *steps)
{
    uint32_t step = 0;

    io_read_at(steps->memory_fd, &step, sizeof step, FIELD_OF(steps, step));
    return step;
}

bool stub_steps_are_due(const struct stub_steps *steps)
{
    return read_step(steps) != 0;
}

enum stub_progress stub_steps_take(struct stub_steps *steps)
{
    const struct load_plan *plan = &steps->request.plan;
    struct user_regs_struct registers;
    uint32_t step = read_step(steps);
    int64_t value = 0;

    if (!step || !arch_thread_read(steps->visit.tid, &registers) ||
        arch_thread_call(&registers).pc - plan->stub_start >= plan->stub_end - plan->stub_start)
        return STUB_IS_ASTRAY;
    io_read_at(steps->memory_fd, &value, sizeof value, FIELD_OF(steps, value));
    if (step == STUB_DONE) {
        steps->result.has_found_hooks = value != 0;
        arch_stub_leave(&steps->visit);
        return STUB_IS_OVER;
    }
    if (step == STUB_MADE_FILE)
        fill_file(steps, value);
    else if (step == STUB_FAILED)
        read_failure(steps, (uint64_t)value);
    else if (step == STUB_MADE_POOL && steps->result.pool_fd < 0)
        steps->result.pool_fd = memfd_open_descriptor(steps->visit.tid, value);
    return io_write_at(steps->memory_fd, &(uint32_t){0}, sizeof step, FIELD_OF(steps, step))
               ? STUB_GOES_ON
               : STUB_IS_ASTRAY;
}
