#include "doctor/doctor.h"

#include <errno.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/os/io.h"
#include "base/os/thread.h"
#include "doctor/modules.h"
#include "inject/control_block.h"
#include "loading/load_plan.h"
#include "procfs/permission.h"
#include "sampler/perf/errors.h"
#include "sampler/perf/events.h"
#include "sampler/sched/wake_ups.h"
#include "symbols/kernel_symbols.h"
#include "tracer/probe.h"
#include "tracer/tracer.h"

enum {
    USUAL_HZ = 499,
};

static void check_kernel_frames(const struct doctor_sink *sink, const struct perf_events *events)
{
    bool is_root = geteuid() == 0;

    if (!events->sees_kernel)
        doctor_report(sink, VERDICT_LIMITED, "kernel stacks",
                      "kernel time has no functions, and few callers; %s",
                      is_root
                          ? "grant CAP_PERFMON (in a container: --cap-add PERFMON)"
                          : "run dprof with sudo, or `sudo sysctl kernel.perf_event_paranoid=1`");
    else if (!kernel_symbols_text_start())
        doctor_report(sink, VERDICT_LIMITED, "kernel stacks", "the kernel hides its addresses; %s",
                      is_root ? "grant CAP_SYSLOG, with `sysctl kernel.kptr_restrict=1`"
                              : "run dprof with sudo, or `sudo sysctl kernel.kptr_restrict=0`");
    else
        doctor_report(sink, VERDICT_WORKS, "kernel stacks", "kernel functions show by name");
}

static void check_wakers(const struct doctor_sink *sink, const struct perf_events *events)
{
    struct tracepoint point;
    const char *lack = wake_ups_find_point(&point, events);

    if (lack)
        doctor_report(sink, VERDICT_LIMITED, "wakers", "who ends a wait can't be seen: %s", lack);
    else
        doctor_report(sink, VERDICT_WORKS, "wakers", "a wait is charged to the code that ends it");
}

static bool check_perf(const struct doctor_sink *sink)
{
    struct perf_events events;
    struct error error;
    bool works = perf_events_init(&events, USUAL_HZ, &error);

    if (!works)
        doctor_report(sink, VERDICT_FAILS, "perf events", "%s", error.message);
    else if (events.frequency_hz < USUAL_HZ)
        doctor_report(sink, VERDICT_LIMITED, "perf events",
                      "locked memory is enough for %u Hz only; raise `ulimit -l`",
                      events.frequency_hz);
    else
        doctor_report(sink, VERDICT_WORKS, "perf events",
                      "CPU time is sampled without stopping threads");
    if (works) {
        check_kernel_frames(sink, &events);
        check_wakers(sink, &events);
    }
    perf_events_free(&events);
    return works;
}

static bool check_ptrace(const struct doctor_sink *sink, pid_t pid, pid_t tid)
{
    int cause = tracer_probe(tid);
    struct error error;

    if (cause) {
        tracer_explain_error(cause, pid, tid, &error);
        doctor_report(sink, VERDICT_FAILS, "ptrace", "%s", error.message);
    } else {
        doctor_report(sink, VERDICT_WORKS, "ptrace", "it can stand in for perf events");
    }
    return !cause;
}

static void check_waits(const struct doctor_sink *sink, pid_t pid, pid_t tid)
{
    struct blocked_call call;
    struct run_time time = {0};
    struct error error;

    procfs_read_run_time(pid, tid, &time);
    if (procfs_read_call(pid, tid, &call) == CALL_HIDDEN) {
        permission_explain_memory(pid, &error);
        doctor_report(sink, VERDICT_LIMITED, "wall time", "waits have no stacks: %s",
                      error.message);
    } else if (!time.timeslices) {
        doctor_report(sink, VERDICT_LIMITED, "wall time",
                      "it is coarse and costs more, without scheduler statistics; use a kernel "
                      "with CONFIG_SCHED_INFO");
    } else {
        doctor_report(sink, VERDICT_WORKS, "wall time",
                      "blocked threads are read without stopping them");
    }
}

/* The child stands for a launched command. It waits for the pipe to close. */
static bool check_child(const struct doctor_sink *sink)
{
    int ends[2] = {-1, -1};
    pid_t child = pipe(ends) == 0 ? fork() : -1;
    int cause = errno;
    bool works = false;
    char byte = 0;

    if (child == 0) {
        close(ends[1]);
        _exit(read(ends[0], &byte, 1) != 0);
    }
    if (child < 0) {
        struct error error;

        thread_explain_failure("any", cause, &error);
        doctor_report(sink, VERDICT_FAILS, "commands", "%s", error.message);
    } else {
        works = check_ptrace(sink, child, child);
        check_waits(sink, getpid(), getpid());
    }
    io_close(&ends[0]);
    io_close(&ends[1]);
    if (child > 0)
        waitpid(child, NULL, 0);
    return works;
}

static void check_yama(const struct doctor_sink *sink)
{
    if (tracer_must_be_ancestor())
        doctor_report(
            sink, VERDICT_LIMITED, "attaching",
            "kernel.yama.ptrace_scope is 1, so with -p there is no ptrace and waits have "
            "no stacks; run dprof with sudo, or start the program with `dprof top -- COMMAND`");
}

static void check_hooks(const struct doctor_sink *sink)
{
    AUTO_FREE char *native = hook_library_find(false);
    AUTO_FREE char *compat = hook_library_find(true);

    if (native)
        doctor_report(sink, VERDICT_WORKS, "hooks", "they are in %s%s", native,
                      compat ? "" : ", for 64-bit programs only");
    else
        doctor_report(sink, VERDICT_LIMITED, "hooks",
                      "without " HOOK_LIBRARY " there is no memory, I/O or lock data; run `make "
                      "install`, with glibc 2.35 or later");
}

/* Returns how they would be attached, or NULL. */
static const char *find_way(const struct inspection *inspection, struct error *error)
{
    struct hook_library libraries[2] = {0};
    struct hook_control control = {0};
    struct load_plan plan;

    if (inspection->control &&
        control_block_read(inspection, UINT64_MAX, &control, "it", error) == CONTROL_DENIED)
        return NULL;
    if (control.is_preloaded)
        return load_plan_check_waking(inspection->pid, control.filter_count, "it", error)
                   ? "it has them asleep, and `-c all` wakes them without stopping any thread"
                   : NULL;

    bool can_load = load_plan_make(&plan, inspection, libraries, "it", error);

    hook_library_free(&libraries[inspection->is_compat]);
    return can_load ? "`-c all` loads them, pausing one thread for a moment" : NULL;
}

static void check_hooks_of(const struct doctor_sink *sink, pid_t pid, pid_t tid)
{
    struct inspection inspection;
    struct error error;
    const char *way = NULL;

    if (inspection_take(&inspection, pid, tid))
        way = find_way(&inspection, &error);
    else
        permission_explain_memory(pid, &error);
    doctor_report(sink, way ? VERDICT_WORKS : VERDICT_LIMITED, "hooks", "%s",
                  way ? way : error.message);
    inspection_free(&inspection);
}

bool doctor_machine(const struct doctor_sink *sink)
{
    bool has_perf = check_perf(sink);
    bool has_ptrace = check_child(sink);

    check_hooks(sink);
    check_yama(sink);
    return has_perf || has_ptrace;
}

static bool check_perf_on(const struct doctor_sink *sink, const struct target *target, pid_t pid)
{
    struct perf_events events;
    struct error error;
    struct rlimit limit = {0};
    bool works = perf_events_init(&events, USUAL_HZ, &error);
    int cause = works ? perf_events_probe(&events, target->threads.items[0]->tid) : 0;
    size_t wanted_fds = target->threads.count * events.rings.count + PERF_RESERVED_FDS;

    if (cause)
        perf_explain_error(cause, pid, &error);
    getrlimit(RLIMIT_NOFILE, &limit);
    if (!works || cause)
        doctor_report(sink, VERDICT_FAILS, "perf events", "%s", error.message);
    else if (wanted_fds > limit.rlim_max)
        doctor_report(
            sink, VERDICT_LIMITED, "perf events",
            "there are too few descriptors for its %zu threads; run `ulimit -n %zu` as root",
            target->threads.count, 2 * wanted_fds);
    else
        doctor_report(sink, VERDICT_WORKS, "perf events", "its %zu thread%s can be sampled",
                      target->threads.count, target->threads.count == 1 ? "" : "s");
    perf_events_free(&events);
    return works && !cause;
}

bool doctor_process(const struct doctor_sink *sink, pid_t pid)
{
    struct target target = {0};
    struct error error;
    bool works = false;

    target_find_threads(&target, pid);
    if (!permission_check_process(pid, target.threads.count > 0, &error)) {
        doctor_report(sink, VERDICT_FAILS, "process", "%s", error.message);
    } else {
        struct thread *thread = target.threads.items[0];

        works = check_perf_on(sink, &target, pid);
        works |= check_ptrace(sink, pid, thread->tid);
        check_waits(sink, pid, thread->tid);
        check_hooks_of(sink, pid, thread->tid);
        doctor_modules(sink, &target, thread);
    }
    target_free(&target);
    return works;
}
