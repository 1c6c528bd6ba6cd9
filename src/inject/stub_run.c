#include "inject/stub_run.h"

#include <sys/stat.h>

#include "base/clock.h"
#include "loading/memfd.h"

#define SEARCH_NS (5 * NS_PER_MS)
#define BREAK_NS (100 * NS_PER_US) /* for which a thread runs on before it is stopped again */

static bool sees_same_file(pid_t tid, const char *path)
{
    AUTO_FREE char *inner_path = memory_format("/proc/%d/root%s", tid, path);
    struct stat inner;
    struct stat outer;
    bool is_same = stat(inner_path, &inner) == 0 && stat(path, &outer) == 0 &&
                   inner.st_dev == outer.st_dev && inner.st_ino == outer.st_ino;

    return is_same && strlen(path) < STUB_PATH_BYTES;
}

static void enter(struct stub_run *run, struct tracer_request *request)
{
    struct tracer *tracer = run->sampler->tracer;
    struct tracer_reply reply;

    request->type = TRACER_ENTER;
    if (!tracer_ask(tracer, request, 2 * TRACER_STUB_TIMEOUT_NS, &reply)) {
        run->has_entered = true;
        return;
    }
    run->pause_ns = MAX(run->pause_ns, reply.pause_ns);
    run->has_entered = reply.outcome == OUTCOME_DONE;
    if (!run->has_entered)
        return;
    run->result = reply.stub;
    run->result.pool_fd = memfd_open_descriptor(tracer->pid, reply.stub.pool_fd);
}

/* After an exec the inspection's memory can't be read, and its addresses mean nothing. */
static void try_thread(struct stub_run *run, struct tracer_request *request, pid_t tid)
{
    struct tracer *tracer = run->sampler->tracer;
    struct tracer_reply reply;
    char byte;

    request->type = TRACER_HOLD;
    request->tid = tid;
    if (!tracer_ask(tracer, request, 2 * TRACER_STOP_TIMEOUT_NS, &reply))
        return;
    if (reply.outcome == OUTCOME_REFUSED) {
        run->cause = reply.cause;
        run->refused_tid = tid;
    }
    if (reply.outcome != OUTCOME_DONE)
        return;

    uint64_t held_ns = clock_now_ns();
    enum safe_point point =
        inspection_read(run->inspection, reply.call.sp, &byte, 1)
            ? safe_point_check(run->sampler, run->inspection, &reply, &request->is_in_libc)
            : POINT_UNFIT;

    run->best_point = MAX(run->best_point, point);
    if (point == POINT_SAFE) {
        enter(run, request);
        return;
    }
    request->type = TRACER_RELEASE;
    tracer_send(tracer, request);
    run->pause_ns = MAX(run->pause_ns, reply.pause_ns + clock_now_ns() - held_ns);
}

static bool is_running(const struct inspection *inspection, pid_t tid)
{
    struct blocked_call call;

    return procfs_read_call(inspection->pid, tid, &call) == CALL_RUNNING;
}

/* Only a thread that runs can be somewhere else at the next try. */
static void search_threads(struct stub_run *run, struct tracer_request *request,
                           const pid_vec *tids)
{
    uint64_t end_ns = clock_now_ns() + SEARCH_NS;

    for (bool is_first = true, has_tried = true; has_tried && !run->cause; is_first = false) {
        has_tried = false;
        for (size_t i = 0; i < tids->count; i++) {
            if (!is_first && !is_running(run->inspection, tids->items[i]))
                continue;
            try_thread(run, request, tids->items[i]);
            if (run->has_entered || clock_now_ns() > end_ns)
                return;
            has_tried = true;
        }
        clock_poll_until(NULL, 0, clock_now_ns() + BREAK_NS);
    }
}

void stub_run_try(struct stub_run *run)
{
    const struct hook_library *library = run->plan->library;
    const struct inspection *inspection = run->inspection;
    struct tracer_request request = {
        .pid = inspection->pid,
        .has_siblings = target_process(&run->sampler->target, inspection->pid)->thread_count > 1,
        .is_compat = inspection->is_compat,
        .needs_library = library != NULL,
        .has_library_path = library && sees_same_file(inspection->tid, library->path),
        .plan = *run->plan};
    AUTO_FREE pid_vec tids = {0};

    run->result.pool_fd = -1;
    safe_point_list(run->sampler, inspection, run->plan->needs_first_thread, run->cursor, &tids);
    search_threads(run, &request, &tids);
}
