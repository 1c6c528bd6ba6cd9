#include "collect/scan/stop.h"

#include "arch/timestamp.h"
#include "base/text.h"
#include "heap/scan/kernel_roots.h"
#include "procfs/remote_memory.h"
#include "sampler/core/stack_walk.h"
#include "tracer/probe.h"

enum {
    STACK_COPY_BYTES = 128 * 1024,
    TRIES_PER_CALL = 12,
};

#define TRY_INTERVAL_NS (4 * NS_PER_MS) /* the tracer learns from each try when waits began */
#define REPLY_TIMEOUT_NS (2 * NS_PER_S)

struct stopped_thread {
    struct paused_thread paused;
    byte_vec stack;
};

typedef VEC(struct stopped_thread) stopped_thread_vec;

static enum stop_outcome ask_for_pause(struct job *job, struct tracer *tracer, uint64_t *pause_ns)
{
    struct tracer_request request = {
        .type = TRACER_PAUSE, .pid = job->pid, .limit_ns = job_pause_limit_ns(job)};
    struct tracer_reply reply = {.outcome = OUTCOME_MISSED};

    for (int tries = 0; tries < TRIES_PER_CALL && reply.outcome && !reply.pause_ns &&
                        reply.outcome != OUTCOME_REFUSED;
         tries++) {
        if (tries)
            clock_poll_until(NULL, 0, clock_now_ns() + TRY_INTERVAL_NS);
        if (!tracer_ask(tracer, &request, REPLY_TIMEOUT_NS, &reply)) {
            error_format(&job->failure, "dprof's " TRACER_NAME " doesn't answer");
            return STOP_FAILED;
        }
    }
    *pause_ns = reply.pause_ns;
    if (reply.outcome == OUTCOME_REFUSED) {
        tracer_explain_error(reply.cause, job->pid, job->tid, &job->failure);
        return tracer_is_finishing(job->tid) ? STOP_NOT_NOW : STOP_FAILED;
    }
    if (reply.outcome)
        error_format(&job->failure,
                     reply.outcome == OUTCOME_UNSAFE
                         ? "a thread is in a wait whose timeout a stop would start over"
                         : "a thread could not be stopped, as while it waits for the disk");
    return reply.outcome ? STOP_NOT_NOW : STOP_DONE;
}

static stopped_thread_vec copy_threads(const byte_vec *payload)
{
    stopped_thread_vec threads = {0};

    vec_resize(&threads, payload->count / sizeof(struct paused_thread));
    for (size_t i = 0; i < threads.count; i++) {
        struct stopped_thread *thread = &threads.items[i];
        uint8_t stack[STACK_COPY_BYTES];

        memcpy(&thread->paused, payload->items + i * sizeof thread->paused, sizeof thread->paused);
        vec_append(&thread->stack, stack,
                   remote_memory_read(thread->paused.tid,
                                      thread->paused.state.registers.values[ARCH_REGISTER_SP],
                                      stack, sizeof stack));
    }
    return threads;
}

static bool is_of_runtime(const struct module *module)
{
    const char *name = text_base_name(module->path);

    return module->is_hooks || text_starts_with(name, "libc.so") ||
           text_starts_with(name, "libc-2.") || text_starts_with(name, "ld-");
}

/* Whether main has returned, so that no frame but the outermost is the program's. */
static bool has_left_main(const struct sampler *sampler, struct unwind_result walk)
{
    for (size_t i = 0; i + 1 < walk.count; i++)
        if (!is_of_runtime(sampler->frames[i].module))
            return false;
    return true;
}

/* What lies below a stack pointer is dead, but only if the thread is on its own stack: a fiber or a
 * signal handler can run on a part of that. Once main has returned, the rest is dead too, however
 * many of its old values the exit's frames have left in place. */
static void add_thread(struct job *job, struct sampler *sampler,
                       const struct stopped_thread *stopped)
{
    const struct paused_thread *paused = &stopped->paused;
    uint64_t sp = paused->state.registers.values[ARCH_REGISTER_SP];
    const struct image_region *region = vec_floor(&job->image.regions, sp);
    struct thread *thread = target_thread(&sampler->target, paused->tid);
    struct stack_copy stack = {
        .address = sp, .bytes = stopped->stack.items, .size_bytes = stopped->stack.count};
    struct unwind_result walk =
        thread ? sampler_unwind(sampler, thread, &paused->state.registers, stack, 0)
               : (struct unwind_result){0};
    bool is_own_stack = walk.is_whole && !walk.is_fiber && region && region->kind == REGION_STACK &&
                        walk.last_sp < region->span.end;

    if (is_own_stack && paused->tid == job->exiting_tid && paused->tid == job->pid &&
        has_left_main(sampler, walk)) {
        vec_push(&job->roots.skipped, (struct address_span){region->span.start, walk.last_sp});
        return;
    }
    if (is_own_stack)
        vec_push(&job->roots.skipped,
                 (struct address_span){region->span.start, sp - ARCH_RED_ZONE_BYTES});
    vec_push(&job->roots.stacks,
             (struct address_span){sp - ARCH_RED_ZONE_BYTES,
                                   sp + MIN(stack.size_bytes, IMAGE_SHEET_BYTES)});
    vec_append(&job->roots.words, paused->words, ARRAY_COUNT(paused->words));
    vec_append(&job->roots.words, paused->vectors, ARRAY_COUNT(paused->vectors));
}

static bool can_be_scanned(struct job *job, const stopped_thread_vec *threads)
{
    if (!threads->count)
        return error_set(&job->failure, "it ended first");
    job->tid = threads->items->paused.tid;
    return !threads->items->paused.state.registers.is_compat ||
           error_set(&job->failure, "it is a 32-bit program");
}

enum stop_outcome stop_and_copy(struct job *job, struct sampler *sampler, bool uses_counter,
                                uint64_t *pause_ns)
{
    uint64_t start_ns = clock_now_ns();
    enum stop_outcome outcome = ask_for_pause(job, sampler->tracer, pause_ns);
    struct tracer_request request = {.type = TRACER_RESUME, .pid = job->pid};
    struct tracer_reply reply = {0};

    if (outcome)
        return outcome;
    job->failure.message[0] = '\0';
    job->timestamp = timestamp_read(uses_counter, true);
    roots_free(&job->roots);

    AUTO_FREE stopped_thread_vec threads = copy_threads(&sampler->tracer->payload);
    bool is_copied =
        can_be_scanned(job, &threads) && job_copy(job, start_ns + job_pause_limit_ns(job));

    kernel_roots_read(job->tid, &job->epoll_descriptors, &job->roots.words);
    if ((!tracer_ask(sampler->tracer, &request, REPLY_TIMEOUT_NS, &reply) || reply.outcome) &&
        is_copied)
        is_copied = error_set(&job->failure, "dprof was held up, so the pause ended too early");
    *pause_ns = reply.outcome ? job_pause_limit_ns(job) : reply.pause_ns;
    vec_for_each (struct stopped_thread, thread, &threads) {
        if (is_copied)
            add_thread(job, sampler, thread);
        vec_free(&thread->stack);
    }
    return is_copied ? STOP_DONE : STOP_FAILED;
}
