/* Unwinds a thread of the target, opening its modules on the way. */
#include "sampler/backend.h"

struct resolver {
    struct sampler *sampler;
    pid_t tid;
};

static void resolve(void *context, struct mapping *mapping)
{
    const struct resolver *resolver = context;
    struct sampler *sampler = resolver->sampler;
    struct error error;

    if (!module_table_resolve(&sampler->target.modules, resolver->tid, mapping, &error))
        backend_notice(sampler, "%s shows offsets and has no callers: %s", mapping->module->path,
                       error.message);
    else if (mapping->module->state == MODULE_LOADED && !mapping->module->file.is_native)
        backend_notice(sampler, "32-bit code has names but no callers");
    else if (mapping->module->state == MODULE_LOADED && !mapping->module->eh_frame.index.count)
        backend_notice(sampler, "%s has no callers: it has no usable .eh_frame",
                       mapping->module->path);
}

struct unwind_result backend_unwind(struct sampler *sampler, struct thread *thread,
                                    const struct registers *registers, struct stack_copy stack,
                                    size_t skipped)
{
    struct resolver resolver = {sampler, thread->tid};
    struct unwind_request request = {.space = &thread->process->space,
                                     .registers = registers,
                                     .stack = stack,
                                     .resolve = resolve,
                                     .context = &resolver,
                                     .outermost_hint = thread->outermost_sp};
    struct unwind_result result = unwinder_walk(
        sampler->stepper, &request, sampler->frames + skipped, SAMPLER_MAX_FRAMES - skipped);

    thread->outermost_sp = result.last_sp;
    return result;
}
