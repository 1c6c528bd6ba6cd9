#include "inject/safe_point.h"

#include <linux/futex.h>
#include <linux/rseq.h>

#include "arch/system_call.h"
#include "procfs/remote_memory.h"
#include "sampler/core/stack_walk.h"
#include "target/modules/source.h"

enum {
    THREADS_PER_LIST = 64,
    NEEDED_STACK_BYTES = 40 << 10,
    MAX_STACK_BYTES = 1 << 20,
    STARTING_FRAMES = 2, /* of libc, below main or a thread's function */
};

enum rank {
    RANK_IDLE,
    RANK_SERVING,
    RANK_READING, /* its socket may have a timeout, until which it would stay traced */
    RANK_RUNNING,
    RANK_UNFIT,
};

struct stop_site {
    const struct inspection *inspection;
    const struct code_frame *frames;
    size_t count;
    bool is_in_call; /* that waits or moves data */
    bool is_waiting; /* plainly, and not on what may be a lock of libc */
    bool is_on_futex;
};

static bool is_vdso(const struct module *module)
{
    return !strcmp(module->path, MODULE_VDSO);
}

static enum object_role role_at(const struct stop_site *site, size_t index)
{
    const struct module *module = site->frames[index].module;
    const struct loaded_object *object =
        inspection_find_file(site->inspection, module->device, module->inode);

    return module->is_hooks ? ROLE_HOOKS : object ? object->role : ROLE_OTHER;
}

/* A handler that ends in a call to libc leaves no frame of its own. */
static bool is_signal_frame(const struct stop_site *site, size_t index)
{
    struct code_frame frame = site->frames[index];
    const struct loaded_object *object =
        inspection_find_file(site->inspection, frame.module->device, frame.module->inode);
    uint8_t code[ARCH_SIGNAL_RETURN_BYTES];

    if (!index || !object)
        return index && is_vdso(frame.module);
    return !inspection_read(site->inspection, object->image.bias + frame.offset, code,
                            sizeof code) ||
           arch_is_signal_return(code);
}

/* Go's threads switch between small stacks. In a program with an allocator of its own, only a wait
 * that no allocator makes shows that the thread isn't in that. */
static bool is_own_code(const struct stop_site *site, size_t index)
{
    const struct module *module = site->frames[index].module;
    const struct loaded_object *program = site->inspection->program;

    if (is_vdso(module) || module->go_table.function_count)
        return false;
    if (role_at(site, index) == ROLE_ALLOCATOR)
        return module->inode == program->inode && site->is_waiting && !site->is_on_futex;
    return role_at(site, index) == ROLE_OTHER;
}

/* These take no lock, and are where a program lets its signals in. */
static bool is_in_signal_wait(const struct stop_site *site, size_t index)
{
    static const char *const names[] = {
        "select",      "pselect",         "poll",  "ppoll",      "epoll_wait", "epoll_pwait",
        "sigprocmask", "pthread_sigmask", "pause", "sigsuspend", "nanosleep",  "clock_nanosleep",
        "sleep",       "usleep"};
    const struct loaded_object *libc = inspection_find_role(site->inspection, ROLE_LIBC);
    struct remote_symbol symbol;

    for (size_t i = 0; role_at(site, index) == ROLE_LIBC && i < ARRAY_COUNT(names); i++)
        if (remote_image_find(&libc->image, names[i], &symbol) &&
            site->frames[index].offset - symbol.value < symbol.size_bytes)
            return true;
    return false;
}

/* Passes over the program's frames, and each signal that has interrupted it in such a function.
 * PostgreSQL forks in a handler, so its children never leave that. */
static size_t skip_own_code(const struct stop_site *site, size_t index)
{
    for (; index < site->count; index++) {
        if (is_own_code(site, index))
            continue;
        if (!index || !is_own_code(site, index - 1) || !is_signal_frame(site, index))
            break;

        size_t last = index;

        while (last + 1 < site->count &&
               (role_at(site, last + 1) == ROLE_LIBC
                    ? !is_signal_frame(site, last + 1)
                    : last == index && is_vdso(site->frames[last + 1].module)))
            last++;
        if (last == index || last + 1 == site->count || !is_in_signal_wait(site, last))
            break;
        index = last;
    }
    return index;
}

/* From the inside out: libc's frames for a system call, the program's, and those that start it. */
static bool has_safe_shape(const struct stop_site *site)
{
    size_t libc_count = 0;
    size_t index = 0;

    for (; site->is_in_call && index < site->count && !is_own_code(site, index); index++) {
        enum object_role role = role_at(site, index);

        libc_count += role == ROLE_LIBC;
        if ((role != ROLE_LIBC && role != ROLE_HOOKS && !is_vdso(site->frames[index].module)) ||
            is_signal_frame(site, index))
            return false;
    }

    size_t first_own = index;

    index = skip_own_code(site, index);
    if (index == first_own || (libc_count > 1 && !site->is_waiting))
        return false;
    for (size_t i = 0; i < STARTING_FRAMES && index < site->count; i++)
        index += role_at(site, index) == ROLE_LIBC && !is_signal_frame(site, index);
    return index == site->count || (index + 1 == site->count && is_own_code(site, index));
}

static const struct stack_region *find_room(const struct inspection *inspection, uint64_t sp)
{
    const struct stack_region *region = vec_floor(&inspection->stacks, sp);

    return region && sp < region->end && sp - region->start >= NEEDED_STACK_BYTES ? region : NULL;
}

/* Returns whether the stack is whole, and the thread's own. */
static bool unwind(struct sampler *sampler, struct stop_site *site, struct thread *thread,
                   const struct registers *registers)
{
    uint64_t sp = registers->values[ARCH_REGISTER_SP];
    size_t size_bytes = MIN(find_room(site->inspection, sp)->end - sp, (uint64_t)MAX_STACK_BYTES);
    AUTO_FREE uint8_t *bytes = memory_resize(NULL, size_bytes, 1);
    struct stack_copy stack = {sp, bytes, remote_memory_read(thread->tid, sp, bytes, size_bytes)};
    struct unwind_result result = sampler_unwind(sampler, thread, registers, stack, 0);

    site->frames = sampler->frames;
    site->count = result.count;
    return result.is_whole && !result.is_fiber;
}

static struct stop_site describe_site(const struct inspection *inspection,
                                      const struct blocked_call *call, bool has_blocked)
{
    enum call_class class = arch_call_class(call->number, inspection->is_compat);
    bool is_plain = arch_call_is_plain_wait(call, inspection->is_compat);
    bool may_be_lock = class == CLASS_FUTEX && (call->arguments[1] & FUTEX_CMD_MASK) == FUTEX_WAIT;

    return (struct stop_site){.inspection = inspection,
                              .is_in_call = is_plain || (class == CLASS_TRANSFER && !has_blocked),
                              .is_waiting = is_plain && has_blocked && !may_be_lock,
                              .is_on_futex = class == CLASS_FUTEX};
}

/* This also learns the stack's rules, which then cost nothing during the stop. A stack that needs
 * more registers than /proc gives may yet prove to be whole. */
static enum rank rank_thread(struct sampler *sampler, const struct inspection *inspection,
                             struct thread *thread)
{
    struct registers registers = {.known = 1U << ARCH_REGISTER_SP | 1U << ARCH_REGISTER_PC};
    struct blocked_call call;
    enum call_reading reading = procfs_read_call(inspection->pid, thread->tid, &call);

    if (reading != CALL_BLOCKED)
        return reading == CALL_RUNNING ? RANK_RUNNING : RANK_UNFIT;
    if (!arch_call_is_plain_wait(&call, inspection->is_compat) || !find_room(inspection, call.sp))
        return RANK_UNFIT;

    struct stop_site site = describe_site(inspection, &call, true);
    enum call_class class = arch_call_class(call.number, inspection->is_compat);

    registers.values[ARCH_REGISTER_SP] = call.sp;
    registers.values[ARCH_REGISTER_PC] = call.pc;
    if (unwind(sampler, &site, thread, &registers) && !has_safe_shape(&site))
        return RANK_UNFIT;
    if (class == CLASS_FUTEX || class == CLASS_SIGNAL || class == CLASS_CHILD)
        return RANK_IDLE;
    return class == CLASS_TRANSFER || class == CLASS_ACCEPT ? RANK_READING : RANK_SERVING;
}

/* Opening a module takes too long for a stop. */
static void open_usual_modules(struct sampler *sampler, const struct inspection *inspection)
{
    struct address_space *space = &target_process(&sampler->target, inspection->pid)->space;
    struct error ignored;

    for (size_t i = 0; i < space->mappings.count; i++) {
        struct mapping *mapping = &space->mappings.items[i];
        const struct loaded_object *object =
            inspection_find_file(inspection, mapping->module->device, mapping->module->inode);

        if (!mapping->is_resolved && object &&
            (object == inspection->program || object->role == ROLE_LIBC))
            module_table_resolve(&sampler->target.modules, inspection->tid, mapping, &ignored);
    }
}

void safe_point_list(struct sampler *sampler, const struct inspection *inspection,
                     bool is_first_only, size_t *cursor, pid_vec *tids)
{
    const struct target *target = &sampler->target;
    pid_t found[THREADS_PER_LIST];
    enum rank ranks[THREADS_PER_LIST];
    size_t count = 0;

    open_usual_modules(sampler, inspection);
    for (size_t i = 0; i < target->threads.count && count < THREADS_PER_LIST; i++) {
        struct thread *thread = target->threads.items[(*cursor)++ % target->threads.count];

        if (thread->process->pid != inspection->pid ||
            (is_first_only && thread->tid != inspection->pid))
            continue;
        found[count] = thread->tid;
        ranks[count++] = rank_thread(sampler, inspection, thread);
    }
    tids->count = 0;
    for (enum rank rank = 0; rank < RANK_UNFIT; rank++)
        for (size_t i = 0; i < count; i++)
            if (ranks[i] == rank)
                vec_push(tids, found[i]);
}

/* The kernel restarts such a sequence after a stop only if the thread goes on from inside it. */
static bool may_be_in_sequence(const struct inspection *inspection, uint64_t area)
{
    uint64_t sequence = 0;

    if (area)
        inspection_read(inspection, area + offsetof(struct rseq, rseq_cs), &sequence,
                        sizeof sequence);
    return sequence != 0;
}

/* 32-bit libc makes its calls through the vDSO. A stack of a safe shape ends in neither. */
static bool calls_from_libc(const struct stop_site *site)
{
    return site->is_in_call && role_at(site, is_vdso(site->frames[0].module)) == ROLE_LIBC;
}

enum safe_point safe_point_check(struct sampler *sampler, const struct inspection *inspection,
                                 const struct tracer_reply *hold, bool *is_in_libc)
{
    const struct stopped_state *state = &hold->state;
    struct stop_site site = describe_site(inspection, &hold->call, state->has_blocked);
    struct task_status status;

    if (!site.is_in_call &&
        (state->is_in_system_call || may_be_in_sequence(inspection, hold->rseq_area)))
        return POINT_UNFIT;
    if (!find_room(inspection, hold->call.sp))
        return POINT_UNFIT;
    if (!unwind(sampler, &site, target_thread(&sampler->target, hold->tid), &state->registers))
        return POINT_CUT_STACK;
    if (!has_safe_shape(&site) || !procfs_read_status(hold->tid, &status) ||
        status.has_seccomp_filter)
        return POINT_UNSAFE;
    *is_in_libc = calls_from_libc(&site);
    return POINT_SAFE;
}
