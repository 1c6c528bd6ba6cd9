#include "sampler/offcpu/blocked_stack.h"

#include <errno.h>

#include "procfs/permission.h"
#include "procfs/remote_memory.h"
#include "sampler/core/stack_walk.h"
#include "sampler/offcpu/thread.h"

enum {
    FIRST_STACK_BYTES = 4096,
    MAX_STACK_BYTES = 1 << 20,
};

static enum call_reading read_call(const struct thread *thread, struct blocked_call *call)
{
    enum call_reading reading = procfs_reread_call(thread->fds[TASK_CALL], call);

    return reading == CALL_HIDDEN ? procfs_read_call(thread->process->pid, thread->tid, call)
                                  : reading;
}

static struct unwind_result unwind(struct blocked_reader *reader, struct thread *thread,
                                   const struct blocked_call *call)
{
    struct registers registers = {.known = 1U << ARCH_REGISTER_SP | 1U << ARCH_REGISTER_PC};
    uint32_t *size_bytes = &offcpu_thread(thread)->stack_bytes;

    registers.values[ARCH_REGISTER_SP] = call->sp;
    registers.values[ARCH_REGISTER_PC] = call->pc;
    for (*size_bytes = MAX(*size_bytes, FIRST_STACK_BYTES);; *size_bytes *= 4) {
        vec_reserve(&reader->stack, *size_bytes);

        struct stack_copy stack = {
            call->sp, reader->stack.items,
            remote_memory_read(thread->tid, call->sp, reader->stack.items, *size_bytes)};
        struct unwind_result result = sampler_unwind(reader->sampler, thread, &registers, stack, 0);

        if (result.is_whole || stack.size_bytes < *size_bytes || *size_bytes == MAX_STACK_BYTES ||
            result.missed_address - call->sp > MAX_STACK_BYTES)
            return result;
    }
}

/* If the thread woke during the reading, its stack may be torn. It then counts only if the same one
 * has been read from the thread at rest. */
static bool is_stable(struct thread *thread, const struct code_frame *frames, size_t count)
{
    uint64_t *known = offcpu_thread(thread)->stable_stacks;
    uint64_t hash = hash_bytes(frames, count * sizeof *frames);
    struct run_time time;

    for (size_t i = 0; i < STABLE_STACKS; i++)
        if (known[i] == hash)
            return true;
    if (!target_read_run_time(thread, &time) ||
        time.timeslices != offcpu_thread(thread)->time.timeslices)
        return false;
    memmove(known + 1, known, (STABLE_STACKS - 1) * sizeof *known);
    known[0] = hash;
    return true;
}

static void read_stack(struct blocked_reader *reader, struct thread *thread,
                       const struct blocked_call *call)
{
    struct sampler *sampler = reader->sampler;
    struct unwind_result result = unwind(reader, thread, call);

    if (!result.is_whole && !sampler->follows_mappings) {
        bool is_too_soon = clock_now_ns() < thread->process->next_reload_ns &&
                           address_space_find(&thread->process->space, call->pc);

        /* A wait is read once more at most, since some stacks can never be whole. */
        reader->has_old_maps =
            is_too_soon && thread->process->reloaded_ns <= offcpu_thread(thread)->ran_ns;
        if (!is_too_soon) {
            target_reload_maps(&sampler->target, thread, true);
            result = unwind(reader, thread, call);
        }
    }
    if (!is_stable(thread, sampler->frames, result.count))
        result = (struct unwind_result){.count = MIN(result.count, 1)};
    reader->sample = (struct sample){.thread = thread,
                                     .frames = sampler->frames,
                                     .frame_count = result.count,
                                     .leaf_marker = result.count ? NULL : MARKER_UNKNOWN,
                                     .is_whole = result.is_whole};
}

static void report_denial(struct blocked_reader *reader, const struct thread *thread, int cause)
{
    struct error error;

    if (reader->has_reported_denial || (cause != EPERM && cause != EACCES))
        return;
    reader->has_reported_denial = true;
    permission_explain_memory(thread->process->pid, &error);
    sampler_notice(reader->sampler,
                   "some waits have no stacks, and show as " MARKER_UNSAMPLED ": %s",
                   error.message);
}

bool blocked_stack_read(struct blocked_reader *reader, struct thread *thread)
{
    struct blocked_call call;
    enum call_reading reading = read_call(thread, &call);
    int cause = errno;
    struct task_stat stat;

    if (reading == CALL_RUNNING)
        return false;
    reader->has_old_maps = false;
    /* The stack comes first, while the thread is most likely to be there still. */
    if (reading == CALL_BLOCKED && call.pc)
        read_stack(reader, thread, &call);
    else
        reader->sample =
            (struct sample){.thread = thread, .leaf_marker = MARKER_UNSAMPLED, .is_whole = true};
    if (!target_check_thread(&reader->sampler->target, thread, &stat) || stat.is_exiting ||
        (reading == CALL_HIDDEN && stat.state == 'R'))
        return false;
    if (reading == CALL_HIDDEN)
        report_denial(reader, thread, cause);

    /* Without the code, it isn't known which table the call's number is from. */
    bool has_code = reader->sample.frame_count > 0;
    struct wait_site site = {
        .tid = thread->tid,
        .state = stat.state,
        .call = has_code ? &call : NULL,
        .is_compat = has_code && reader->sample.frames[0].module->file.is_compat,
    };

    wait_reason_find(&reader->descriptors, &site, &reader->reason);
    return true;
}

void blocked_reader_free(struct blocked_reader *reader)
{
    descriptor_names_free(&reader->descriptors);
    vec_free(&reader->stack);
}
