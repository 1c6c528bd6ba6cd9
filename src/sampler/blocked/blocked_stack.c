#include "sampler/blocked/blocked_stack.h"

#include <errno.h>

#include "arch/system_call.h"
#include "procfs/permission.h"
#include "procfs/remote_memory.h"
#include "sampler/blocked/lock_owner.h"
#include "sampler/core/stack_walk.h"

enum {
    FIRST_STACK_BYTES = 4096,
    MAX_STACK_BYTES = 1 << 20,
    MAX_STABLE_STACKS = 1 << 14,
    MAX_STABLE_SITES = 1 << 10,
    SEVERAL_SITES = 1,
};

static enum call_reading read_call(const struct thread *thread, struct blocked_call *call)
{
    enum call_reading reading = procfs_reread_call(thread->fds[TASK_CALL], call);

    return reading == CALL_HIDDEN ? procfs_read_call(thread->process->pid, thread->tid, call)
                                  : reading;
}

static struct stack_copy copy_stack(struct blocked_reader *reader, const struct thread *thread,
                                    uint64_t sp, struct blocked_reading *reading)
{
    reading->stack_bytes = MAX(reading->stack_bytes, FIRST_STACK_BYTES);
    vec_reserve(&reader->stack, reading->stack_bytes);

    size_t size_bytes =
        remote_memory_read(thread->tid, sp, reader->stack.items, reading->stack_bytes);

    reading->may_be_torn = reader->has_run(reader->context, thread, reading);
    return (struct stack_copy){sp, reader->stack.items, size_bytes};
}

/* Copies more of the stack for as long as that may help. */
static struct unwind_result unwind(struct blocked_reader *reader, struct thread *thread,
                                   uint64_t pc, struct stack_copy *stack,
                                   struct blocked_reading *reading)
{
    for (;;) {
        struct unwind_result result = sampler_unwind_from(reader->sampler, thread, pc, *stack);

        if (result.is_whole || stack->size_bytes < reading->stack_bytes ||
            reading->stack_bytes == MAX_STACK_BYTES ||
            result.missed_address - stack->address > MAX_STACK_BYTES)
            return result;
        reading->stack_bytes *= 4;
        *stack = copy_stack(reader, thread, stack->address, reading);
    }
}

static struct sample read_stack(struct blocked_reader *reader, struct thread *thread, uint64_t pc,
                                struct stack_copy copy, struct blocked_reading *reading)
{
    struct sampler *sampler = reader->sampler;
    struct unwind_result result = unwind(reader, thread, pc, &copy, reading);

    if (!result.is_whole && !sampler->follows_mappings) {
        bool is_too_soon = clock_now_ns() < thread->process->next_reload_ns &&
                           address_space_find(&thread->process->space, pc);

        /* A wait is read once more at most, since some stacks can never be whole. */
        reading->has_old_maps = is_too_soon && thread->process->reloaded_ns <= reading->ran_ns;
        if (!is_too_soon) {
            target_reload_maps(&sampler->target, thread, true);
            result = unwind(reader, thread, pc, &copy, reading);
        }
    }
    return sampler_user_sample(sampler, thread, result);
}

static union known_call make_known(long number, char state)
{
    union known_call known = {.word = 0};

    known.number = (int32_t)number;
    known.state = state;
    return known;
}

/* A thread that has been woken no longer shows the state of its wait. */
static void note_stable(struct blocked_reader *reader, const struct sample *stack, uint64_t place,
                        union known_call call)
{
    struct wait_site *site = wait_sites_add_running(&reader->sites, stack);
    const struct wait_site *other = map_get_pointer(&reader->stable_sites, place);
    uint64_t hash = wait_sites_hash_stack(stack);

    if (reader->stable_stacks.count == MAX_STABLE_STACKS)
        map_free(&reader->stable_stacks);
    if (call.state != 'R' || !map_get(&reader->stable_stacks, hash))
        map_put(&reader->stable_stacks, hash, call.word);
    map_put(&reader->stable_sites, place, other && other != site ? SEVERAL_SITES : (uintptr_t)site);
}

/* A stack that may be torn counts if the same one has been sampled, or read from a thread at rest.
 * Otherwise it gives way to the stack that such readings had with the same registers. If they had
 * several, or this one is whole and so may be another, the reading is of no use, and this returns
 * false. */
static bool check_stability(struct blocked_reader *reader, struct sample *stack,
                            const struct wait_facts *facts, bool may_be_torn)
{
    struct thread *thread = stack->thread;
    const struct blocked_call *call = facts->call;
    uint64_t place = hash_mix(hash_mix(thread->process->serial, call->pc), call->sp);
    uint64_t site = map_get(&reader->stable_sites, place);

    may_be_torn = may_be_torn && !wait_sites_find_unexplained(&reader->sites, stack);
    if (!may_be_torn && strchr("SDR", facts->state))
        note_stable(reader, stack, place, make_known(call->number, facts->state));
    if (!may_be_torn || map_get(&reader->stable_stacks, wait_sites_hash_stack(stack)))
        return true;
    if (site && stack->is_whole) {
        site = SEVERAL_SITES;
        map_put(&reader->stable_sites, place, site);
    }
    stack->frame_count = 1;
    stack->is_whole = false;
    if (site && site != SEVERAL_SITES)
        *stack = ((const struct wait_site *)(uintptr_t)site)->stack;
    stack->thread = thread;
    return site != SEVERAL_SITES;
}

static char find_state(const struct blocked_reader *reader, const struct sample *stack, char state)
{
    union known_call known = {.word =
                                  map_get(&reader->stable_stacks, wait_sites_hash_stack(stack))};

    if (known.word && state == 'R')
        return known.state;
    return state;
}

static struct wait_site *add_site(struct blocked_reader *reader, const struct sample *stack,
                                  bool is_through_hook)
{
    struct wait_reason *reason = &reader->reason;

    reason->cause.is_through_hook = is_through_hook;
    if (reason->may_be_shared && reason->cause.kind == WAIT_SLEEP) {
        const struct thread *other =
            target_thread(&reader->sampler->target, (pid_t)reason->expected);

        reason->cause.is_join = other && other->process == stack->thread->process;
    }
    if (reason->cause.medium == MEDIUM_FUTEX && !reason->cause.is_join)
        futexes_identify(&reader->futexes, stack->thread, wait_sites_hash_stack(stack),
                         reason->may_be_shared, &reason->cause);
    return wait_sites_add(&reader->sites, stack, &reason->cause, reason->subject.name);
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

bool blocked_stack_read(struct blocked_reader *reader, struct thread *thread,
                        struct blocked_reading *reading)
{
    struct blocked_call call = {0};
    uint64_t began_ns = clock_now_ns();
    enum call_reading outcome = read_call(thread, &call);
    int cause = errno;
    struct sample stack = {.thread = thread, .leaf_marker = MARKER_UNSAMPLED, .is_whole = true};
    struct stack_copy copy = {0};
    struct task_stat stat;

    reading->site = NULL;
    reading->began_ns = began_ns;
    reading->call_ns = clock_now_ns();
    reading->has_old_maps = reading->is_provisional = false;
    if (outcome == CALL_RUNNING)
        return false;
    /* All is read before any slow work, while the thread is most likely to be there still. */
    if (outcome == CALL_BLOCKED && call.pc)
        copy = copy_stack(reader, thread, call.sp, reading);
    if (!target_check_thread(&reader->sampler->target, thread, &stat) || stat.is_exiting ||
        (outcome == CALL_HIDDEN && stat.state == 'R'))
        return false;
    if (outcome == CALL_HIDDEN)
        report_denial(reader, thread, cause);
    /* The state may be that of a later wait. */
    if (copy.bytes && strchr("SD", stat.state) &&
        (reading->may_be_torn || reader->has_run(reader->context, thread, reading)))
        stat.state = 'R';
    if (copy.bytes)
        stack = read_stack(reader, thread, call.pc, copy, reading);

    /* Without the code, it isn't known which table the call's number is from. */
    bool has_code = stack.frame_count > 0;
    struct wait_facts facts = {.tid = thread->tid,
                               .state = stat.state,
                               .call = has_code ? &call : NULL,
                               .is_compat = has_code && stack.frames[0].module->file.is_compat};

    if (has_code)
        call.number = arch_call_before_restart(thread->process->pid, thread->tid, call.number,
                                               facts.is_compat);
    if (has_code && !check_stability(reader, &stack, &facts, reading->may_be_torn))
        return false;
    if (has_code)
        facts.state = find_state(reader, &stack, stat.state);
    wait_reason_find(&reader->descriptors, &facts, &reader->reason);
    /* These wait as a condition variable does, and a stripped C library doesn't name them all. */
    if (reader->reason.cause.owner_place == OWNER_IN_RWLOCK &&
        reader->reason.cause.kind == WAIT_SLEEP &&
        lock_owner_find(&reader->sampler->target, thread, &reader->reason.cause))
        reader->reason.cause.kind = WAIT_LOCK;
    reading->site = add_site(reader, &stack, has_code && reader->sampler->is_through_hook);
    wait_sites_note_sight(&reader->sites, reading->site, call.arguments[0]);
    reading->call = make_known(call.number, facts.state);
    reading->read_ns = clock_now_ns();
    reading->registers = call;
    reading->is_provisional = reader->reason.subject.is_provisional;
    return true;
}

bool blocked_stack_may_improve(const struct thread *thread, const struct blocked_reading *reading,
                               uint64_t now_ns)
{
    return reading->is_provisional ||
           (reading->has_old_maps && (now_ns >= thread->process->next_reload_ns ||
                                      thread->process->reloaded_ns > reading->ran_ns));
}

struct wait_site *blocked_stack_explain(struct blocked_reader *reader, const struct sample *stack,
                                        const struct wait_facts *facts, bool is_through_hook)
{
    /* A sample is never torn, so it vouches for readings of the same stack. */
    if (facts->call && reader->stable_stacks.count < MAX_STABLE_STACKS)
        map_put(&reader->stable_stacks, wait_sites_hash_stack(stack),
                make_known(facts->call->number, facts->state).word);
    wait_reason_find(NULL, facts, &reader->reason);
    return add_site(reader, stack, is_through_hook);
}

const char *blocked_stack_call_at(const struct blocked_reader *reader, const struct sample *stack)
{
    union known_call known = {.word =
                                  map_get(&reader->stable_stacks, wait_sites_hash_stack(stack))};

    return known.word && stack->frame_count
               ? system_call_name(known.number, stack->frames[0].module->file.is_compat)
               : NULL;
}

void blocked_reader_sweep(struct blocked_reader *reader)
{
    if (reader->stable_sites.count > MAX_STABLE_SITES)
        map_free(&reader->stable_sites);
    for (size_t i = 0; i < reader->stable_sites.capacity; i++)
        if (reader->stable_sites.slots[i].value != SEVERAL_SITES)
            wait_sites_mark((struct wait_site *)(uintptr_t)reader->stable_sites.slots[i].value);
    wait_sites_sweep(&reader->sites);
}

void blocked_reader_free(struct blocked_reader *reader)
{
    wait_sites_free(&reader->sites);
    descriptor_names_free(&reader->descriptors);
    futexes_free(&reader->futexes);
    map_free(&reader->stable_stacks);
    map_free(&reader->stable_sites);
    vec_free(&reader->stack);
}
