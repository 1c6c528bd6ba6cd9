#include "inject/attacher.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "base/os/io.h"
#include "inject/control_block.h"
#include "inject/stub_run.h"
#include "loading/memfd.h"
#include "procfs/permission.h"
#include "tracer/probe.h"

#define TIMEOUT_NS (2 * NS_PER_S)
#define WORK_NS (10 * NS_PER_MS)
#define RETRY_NS (5 * NS_PER_MS)
#define ANSWER_INTERVAL_NS (100 * NS_PER_MS)
#define INSPECTION_LIFE_NS (250 * NS_PER_MS)
#define FIRST_LOCK_TIMEOUT_NS (2 * NS_PER_MS)
#define MAX_LOCK_TIMEOUT_NS (64 * NS_PER_MS)
#define SELF_UNDO_NS (10 * NS_PER_MS)
#define DETACH_TIMEOUT_NS NS_PER_S

enum progress {
    PENDING,
    REQUESTED, /* it counts as attached, but may yet need its pool taken */
    DONE,
};

struct attachment {
    pid_t pid;
    char name[PROCFS_NAME_BYTES + 16];
    enum progress progress;
    struct inspection inspection;
    uint64_t inspected_ns;
    uint64_t give_up_ns; /* 0 before the first try */
    size_t cursor;
    uint64_t lock_timeout_ns; /* it grows, since a busy loader's lock isn't fair */
    bool has_pool;
    enum safe_point best_point; /* of all tries */
    int cause; /* with which ptrace was refused at the last try, on that thread; or 0 */
    pid_t refused_tid;
};

struct attacher {
    struct hook_host *host;
    struct sampler *sampler;
    struct attacher_sink sink;
    struct hook_request request;
    struct hook_library libraries[2];
    VEC(struct attachment) attachments;
    size_t next;
    uint64_t pause_ns;
    bool has_reached_any;
};

static void list_processes(struct attacher *attacher)
{
    const struct target *target = &attacher->sampler->target;

    while (attacher->attachments.count)
        inspection_free(&attacher->attachments.items[--attacher->attachments.count].inspection);
    for (size_t i = 0; i < target->processes.count; i++) {
        struct attachment attachment = {.pid = target->processes.items[i]->pid,
                                        .lock_timeout_ns = FIRST_LOCK_TIMEOUT_NS};
        struct task_stat stat = {0};

        procfs_read_stat(attachment.pid, attachment.pid, &stat);
        snprintf(attachment.name, sizeof attachment.name, "%s (%d)", stat.name, attachment.pid);
        vec_push(&attacher->attachments, attachment);
    }
}

struct attacher *attacher_create(struct hook_host *host, struct sampler *sampler,
                                 const struct attacher_sink *sink)
{
    struct attacher *attacher = memory_zeroed(1, sizeof *attacher);

    *attacher = (struct attacher){.host = host,
                                  .sampler = sampler,
                                  .sink = *sink,
                                  .request = {host->setting, host->pool_bytes, 0}};
    attacher->request.check = hook_request_check(&attacher->request);
    list_processes(attacher);
    return attacher;
}

void attacher_destroy(struct attacher *attacher)
{
    if (!attacher)
        return;
    for (size_t i = 0; i < attacher->attachments.count; i++)
        inspection_free(&attacher->attachments.items[i].inspection);
    for (size_t i = 0; i < ARRAY_COUNT(attacher->libraries); i++)
        hook_library_free(&attacher->libraries[i]);
    vec_free(&attacher->attachments);
    free(attacher);
}

static void finish(struct attachment *attachment)
{
    attachment->progress = DONE;
    inspection_free(&attachment->inspection);
}

/* Whatever is read of a process that is ending looks like a reason. */
static void give_up(struct attacher *attacher, struct attachment *attachment,
                    const struct error *error)
{
    pid_t tid = attachment->inspection.tid ? attachment->inspection.tid : attachment->pid;

    if (procfs_is_alive(attachment->pid, tid))
        attacher->sink.refused(attacher->sink.context, error->message);
    finish(attachment);
}

/* On failure errno holds the cause. */
static bool renew_inspection(struct attacher *attacher, struct attachment *attachment)
{
    struct target *target = &attacher->sampler->target;

    errno = ESRCH;
    if (!target_process(target, attachment->pid))
        return false;
    if (attachment->inspected_ns && clock_now_ns() < attachment->inspected_ns + INSPECTION_LIFE_NS)
        return true;
    for (size_t i = 0; i < target->threads.count && (errno == ESRCH || errno == ENOENT); i++) {
        const struct thread *thread = target->threads.items[i];

        if (thread->process->pid != attachment->pid)
            continue;
        inspection_free(&attachment->inspection);
        if (!inspection_take(&attachment->inspection, attachment->pid, thread->tid))
            continue;
        if (!attacher->sampler->follows_mappings)
            target_reload_maps(target, thread, true);
        attachment->inspected_ns = clock_now_ns();
        return true;
    }
    return false;
}

static enum control_state read_control(const struct attacher *attacher,
                                       const struct attachment *attachment,
                                       struct hook_control *control, struct error *error)
{
    *control = (struct hook_control){0};
    return attachment->inspection.control
               ? control_block_read(&attachment->inspection, attacher->request.setting.token,
                                    control, attachment->name, error)
               : CONTROL_FREE;
}

static void take_pool(struct attacher *attacher, struct attachment *attachment, int fd)
{
    struct task_status status = {0};

    procfs_read_status(attachment->pid, &status);
    attachment->has_pool |= fd >= 0 && hook_host_take(attacher->host, fd, attachment->pid,
                                                      status.inner_ids.pid != attachment->pid);
    io_close(&fd);
}

static void take_answer(struct attacher *attacher, struct attachment *attachment,
                        const struct hook_control *control)
{
    static const char *const failures[] = {
        [HOOKS_HAVE_NO_FAILURE] = "is cut off in other namespaces, where only root can reach it",
        [HOOKS_LACK_MEMORY] = "has no memory to spare for the hooks; see its `ulimit -v`",
        [HOOKS_LACK_POOL] = "can't map the hooks' buffer; try a smaller --buffer",
        [HOOKS_CANNOT_REDIRECT] = ("doesn't let its calls be redirected; " HOOK_PRELOAD_ADVICE)};
    struct error error;

    if (control->has_unsent_pool && !attachment->has_pool)
        take_pool(attacher, attachment,
                  memfd_open_mapping(attachment->inspection.tid, control->pool_address));
    if (control->failure || (control->has_unsent_pool && !attachment->has_pool)) {
        error_format(&error, "%s %s", attachment->name,
                     failures[MIN(control->failure, ARRAY_COUNT(failures) - 1)]);
        give_up(attacher, attachment, &error);
        return;
    }
    if (attachment->progress == PENDING)
        attacher->sink.attached(attacher->sink.context, control->sees_heap);
    finish(attachment);
}

/* A launched command has inherited dprof's own filters, under which its hooks have run. */
static void request_waking(struct attacher *attacher, struct attachment *attachment,
                           const struct hook_control *control)
{
    struct task_status own = {0};
    struct error error;

    if (attacher->sampler->launched_pid)
        procfs_read_status(getpid(), &own);
    if (!load_plan_check_waking(attachment->pid, MAX(control->filter_count, own.filter_count),
                                attachment->name, &error)) {
        give_up(attacher, attachment, &error);
    } else if (control_block_request(&attachment->inspection, &attacher->request)) {
        attacher->has_reached_any = true;
        attachment->progress = REQUESTED;
        attacher->sink.attached(attacher->sink.context, control->sees_heap);
    }
}

/* Returns false if there is no use in trying again. `request` may be NULL. */
static bool run_stub(struct attacher *attacher, struct attachment *attachment,
                     const struct hook_request *request, struct error *error)
{
    struct load_plan plan;
    struct stub_run run = {.sampler = attacher->sampler,
                           .inspection = &attachment->inspection,
                           .plan = &plan,
                           .cursor = &attachment->cursor};
    struct task_stat stat = {0};

    if (!load_plan_make(&plan, &attachment->inspection, attacher->libraries, attachment->name,
                        error))
        return false;
    if (procfs_read_stat(attachment->pid, attachment->inspection.tid, &stat) && stat.state == 'T')
        return error_set(error, "%s is stopped; continue it first", attachment->name);
    if (attacher->sampler->tracer->fd < 0)
        return error_set(error,
                         "%s can't be stopped, since dprof's process " TRACER_NAME " was killed",
                         attachment->name);
    if (request)
        plan.call.request = *request;
    plan.lock_timeout_ns = attachment->lock_timeout_ns;
    stub_run_try(&run);
    attacher->pause_ns = MAX(attacher->pause_ns, run.pause_ns);
    attacher->has_reached_any |= run.has_entered;
    attachment->best_point = MAX(attachment->best_point, run.best_point);
    if (run.has_entered) {
        attachment->inspected_ns = 0;
        attachment->lock_timeout_ns = MIN(2 * plan.lock_timeout_ns, MAX_LOCK_TIMEOUT_NS);
    }
    take_pool(attacher, attachment, run.result.pool_fd);
    /* A tracer may be a sampler, which soon lets go. */
    attachment->cause = run.cause == ESRCH ? 0 : run.cause;
    attachment->refused_tid = run.refused_tid;
    return run.result.has_found_hooks || !run.result.failure[0] ||
           error_set(error, "%s couldn't load the hooks: %s; " HOOK_PRELOAD_ADVICE,
                     attachment->name, run.result.failure);
}

/* Returns whether the stub has run, so that there is an answer to look for. */
static bool advance(struct attacher *attacher, struct attachment *attachment, bool may_run_stub)
{
    struct hook_control control;
    struct error error;

    if (attachment->progress == PENDING && !renew_inspection(attacher, attachment)) {
        bool is_denied = errno == EACCES || errno == EPERM;

        permission_explain_memory(attachment->pid, &error);
        is_denied ? give_up(attacher, attachment, &error) : finish(attachment);
        return false;
    }

    enum control_state state = read_control(attacher, attachment, &control, &error);

    if (state == CONTROL_ANSWERED) {
        take_answer(attacher, attachment, &control);
    } else if (state == CONTROL_LOST) {
        finish(attachment);
    } else if (state == CONTROL_DENIED) {
        give_up(attacher, attachment, &error);
    } else if (state != CONTROL_BUSY && control.is_preloaded && attachment->progress == PENDING) {
        request_waking(attacher, attachment, &control);
    } else if (state == CONTROL_FREE && !control.is_preloaded && may_run_stub) {
        if (run_stub(attacher, attachment, &attacher->request, &error))
            return !attachment->inspected_ns;
        give_up(attacher, attachment, &error);
    }
    return false;
}

static void give_up_unsafe(struct attacher *attacher, struct attachment *attachment)
{
    struct error error;

    error_format(&error,
                 "%s had no thread at a safe point for loading the hooks in time; try again, "
                 "or " HOOK_PRELOAD_ADVICE,
                 attachment->name);
    if (attachment->best_point == POINT_CUT_STACK)
        error_format(&error,
                     "%s has stacks that can't be unwound, so no point is known to be safe for "
                     "loading the hooks; " HOOK_PRELOAD_ADVICE,
                     attachment->name);
    if (runtime_get(
            target_find_runtime(target_process(&attacher->sampler->target, attachment->pid)))
            ->has_go_table)
        error_format(&error,
                     "%s runs Go, whose threads can never load the hooks; " HOOK_PRELOAD_ADVICE,
                     attachment->name);
    if (attachment->cause)
        tracer_explain_error(attachment->cause, attachment->pid, attachment->refused_tid, &error);
    give_up(attacher, attachment, &error);
}

static void try_attaching(struct attacher *attacher, struct attachment *attachment)
{
    uint64_t now_ns = clock_now_ns();

    if (!attachment->give_up_ns)
        attachment->give_up_ns = now_ns + TIMEOUT_NS;
    if (advance(attacher, attachment, true))
        advance(attacher, attachment, false);
    if (attachment->progress == PENDING && now_ns > attachment->give_up_ns)
        give_up_unsafe(attacher, attachment);
}

static bool has_any(const struct attacher *attacher, enum progress progress)
{
    for (size_t i = 0; i < attacher->attachments.count; i++)
        if (attacher->attachments.items[i].progress == progress)
            return true;
    return false;
}

uint64_t attacher_work(struct attacher *attacher)
{
    uint64_t end_ns = clock_now_ns() + WORK_NS;
    size_t count = attacher->attachments.count;

    for (size_t i = 0; i < count && clock_now_ns() < end_ns; i++) {
        struct attachment *attachment = &attacher->attachments.items[attacher->next++ % count];

        if (attachment->progress != DONE)
            try_attaching(attacher, attachment);
    }
    if (has_any(attacher, PENDING))
        return clock_now_ns() + RETRY_NS;
    return has_any(attacher, REQUESTED) ? clock_now_ns() + ANSWER_INTERVAL_NS : UINT64_MAX;
}

bool attacher_is_busy(const struct attacher *attacher)
{
    return has_any(attacher, PENDING);
}

uint64_t attacher_pause_ns(const struct attacher *attacher)
{
    return attacher->pause_ns;
}

/* A busy process undoes the redirection by itself, so only an idle one is stopped for that. */
static void release(struct attacher *attacher, struct attachment *attachment, bool may_run_stub)
{
    struct hook_control control;
    struct error error;
    enum control_state state = renew_inspection(attacher, attachment)
                                   ? read_control(attacher, attachment, &control, &error)
                                   : CONTROL_LOST;

    if (state == CONTROL_REQUESTED)
        control_block_withdraw(&attachment->inspection);
    if (state != CONTROL_ANSWERED || !control.is_redirected ||
        !control_block_ring(&attachment->inspection) ||
        (may_run_stub && !run_stub(attacher, attachment, NULL, &error)))
        finish(attachment);
}

void attacher_detach(struct attacher *attacher)
{
    uint64_t start_ns = clock_now_ns();

    for (size_t i = 0; i < attacher->attachments.count; i++)
        if (attacher->attachments.items[i].progress == PENDING)
            give_up_unsafe(attacher, &attacher->attachments.items[i]);
    if (!attacher->has_reached_any)
        return;
    list_processes(attacher);
    while (has_any(attacher, PENDING) && clock_now_ns() < start_ns + DETACH_TIMEOUT_NS) {
        bool may_run_stub = clock_now_ns() > start_ns + SELF_UNDO_NS;

        for (size_t i = 0; i < attacher->attachments.count; i++)
            if (attacher->attachments.items[i].progress == PENDING &&
                clock_now_ns() < start_ns + DETACH_TIMEOUT_NS)
                release(attacher, &attacher->attachments.items[i], may_run_stub);
        clock_poll_until(NULL, 0, clock_now_ns() + NS_PER_MS);
    }
    if (has_any(attacher, PENDING))
        sampler_notice(attacher->sampler,
                       "some calls still pass through the hooks, which sleep, and "
                       "undo that at their next chance");
}
