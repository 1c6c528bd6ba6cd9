#include "sampler/core/stack_walk.h"

#include "procfs/remote_memory.h"

struct resolver {
    struct sampler *sampler;
    pid_t tid;
};

static bool is_foreign(const struct module *module)
{
    return module->state == MODULE_LOADED && !module->file.is_native && !module->file.is_compat;
}

static bool lacks_tables(const struct module *module)
{
    return module->state == MODULE_LOADED && !module->eh_frame.index_count &&
           !module->go_table.function_count;
}

static void resolve(void *context, struct mapping *mapping)
{
    const struct resolver *resolver = context;
    struct sampler *sampler = resolver->sampler;
    struct error error;

    if (!module_table_resolve(&sampler->target.modules, resolver->tid, mapping, &error))
        sampler_notice(sampler, "%s shows offsets and has no callers: %s", mapping->module->path,
                       error.message);
    else if (is_foreign(mapping->module))
        sampler_notice(sampler, "%s has no callers: it is of an unsupported kind, such as x32",
                       mapping->module->path);
    else if (lacks_tables(mapping->module))
        sampler_notice(sampler,
                       "%s has no usable .eh_frame, so its callers come from its code and "
                       "frame pointers",
                       mapping->module->path);
}

/* A module without any table has had its notice. */
static void report_assumption(struct sampler *sampler, const struct module *module)
{
    if (sampler->has_reported_frame_pointers || lacks_tables(module))
        return;
    sampler->has_reported_frame_pointers = true;
    sampler_notice(sampler,
                   "some callers, as in %s, come from frame pointers alone; a function that keeps "
                   "none hides its caller",
                   module->path);
}

static size_t read_code(void *context, uint64_t address, void *bytes, size_t size_bytes)
{
    return remote_memory_read(((const struct resolver *)context)->tid, address, bytes, size_bytes);
}

/* A hook that has only passed a call on is left out. Any other run of the hooks' frames is their
 * own work, and becomes one frame. Returns how many frames are left. */
static size_t fold_hooks(struct code_frame *frames, size_t count)
{
    size_t kept = 0;

    for (size_t first = 0, end; first < count; first = end) {
        bool is_hooks = frames[first].module->is_hooks;

        for (end = first + 1; is_hooks && end < count && frames[end].module->is_hooks;)
            end++;
        if (!is_hooks || !first || end > first + 1)
            frames[kept++] = frames[first];
    }
    return kept;
}

static bool is_through_hook(const struct code_frame *frames, size_t count)
{
    /* A 32-bit program enters the kernel through the vDSO. */
    size_t first = count > 1 && !frames[0].module->inode;
    size_t caller = first + 1;

    while (caller < count && frames[caller].module == frames[first].module)
        caller++;
    return caller < count && (frames[caller].module->is_hooks || frames[first].module->is_hooks);
}

struct unwind_result sampler_unwind(struct sampler *sampler, struct thread *thread,
                                    const struct registers *registers, struct stack_copy stack,
                                    size_t skipped)
{
    struct resolver resolver = {sampler, thread->tid};
    struct registers translated = *registers;
    struct unwind_request request = {.space = &thread->process->space,
                                     .registers = &translated,
                                     .stack = stack,
                                     .resolve = resolve,
                                     .context = &resolver,
                                     .outermost_hint = thread->outermost_sp,
                                     .read_code = read_code};

    translated.values[ARCH_REGISTER_PC] = detour_pc_translate(
        &sampler->detours, request.space, thread->tid, registers->values[ARCH_REGISTER_PC]);

    struct unwind_result result =
        unwinder_walk(&request, sampler->frames + skipped, SAMPLER_MAX_FRAMES - skipped);

    if (result.assumed_in)
        report_assumption(sampler, result.assumed_in);
    thread->outermost_sp = result.last_sp;
    sampler->is_through_hook = is_through_hook(sampler->frames + skipped, result.count);
    result.count = fold_hooks(sampler->frames + skipped, result.count);
    return result;
}

struct unwind_result sampler_unwind_from(struct sampler *sampler, struct thread *thread,
                                         uint64_t pc, struct stack_copy stack)
{
    struct registers registers = {.known = 1U << ARCH_REGISTER_SP | 1U << ARCH_REGISTER_PC};

    registers.values[ARCH_REGISTER_SP] = stack.address;
    registers.values[ARCH_REGISTER_PC] = pc;
    return sampler_unwind(sampler, thread, &registers, stack, 0);
}

struct sample sampler_user_sample(const struct sampler *sampler, struct thread *thread,
                                  struct unwind_result result)
{
    return (struct sample){.thread = thread,
                           .frames = sampler->frames,
                           .frame_count = result.count,
                           .leaf_marker = result.count ? NULL : MARKER_UNKNOWN,
                           .is_whole = result.is_whole};
}
