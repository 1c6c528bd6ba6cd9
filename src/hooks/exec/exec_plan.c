#include "hooks/exec/exec_plan.h"

#include <fcntl.h>
#include <string.h>

#include "hooks/core/sandbox.h"
#include "hooks/core/thread.h"
#include "hooks/exec/environment.h"
#include "hooks/io/naming.h"
#include "hooks/sys/kernel.h"
#include "preflight/program_kind.h"

enum {
    SURE_STACK_BYTES = 8 << 10,
    SPARE_STACK_BYTES = 16 << 10,
};

/* Of a fiber's stack nothing is known. */
bool exec_plan_has_stack(size_t size_bytes)
{
    struct address_range bounds = thread_find_stack();
    uintptr_t sp = arch_stack_pointer();

    return size_bytes <= SURE_STACK_BYTES ||
           (sp < bounds.end && sp > bounds.start + size_bytes + SPARE_STACK_BYTES);
}

static enum program_kind classify_file(const struct program *program,
                                       struct program_request *request)
{
    char path[NAMING_LINK_PATH_BYTES];

    if (program->may_change_folder && program->path[0] != '/' &&
        (!program->is_searched || strchr(program->path, '/')))
        return PROGRAM_UNREADABLE;
    if (program->is_searched)
        return program_kind_search(request, program->path);
    if (program->path[0] || program->folder_fd < 0)
        return program_kind_of(request, program->folder_fd, program->path);
    naming_put_link(path, program->folder_fd);

    enum program_kind kind = program_kind_of(request, AT_FDCWD, path);

    return kind == PROGRAM_MISSING ? PROGRAM_UNREADABLE : kind;
}

/* The loader would complain about a library that it can't read, as after a chroot. */
static enum program_kind classify(const struct program *program, char *const *environment)
{
    struct program_request request = {.environment = environment,
                                      .arguments = program->arguments,
                                      .can_read = environment_can_read};
    enum program_kind kind =
        sandbox_is_harmless() ? classify_file(program, &request) : PROGRAM_FILTERED;
    bool is_compat = kind == PROGRAM_COMPAT;

    process_count_own_reads(request.read_bytes);
    if (kind != PROGRAM_NATIVE && !is_compat)
        return kind;
    if (KERNEL_CALL(ARCH_SYS_ACCESS, ARCH_ACCESS_ARGUMENTS(process.libraries[is_compat], R_OK)) !=
        0)
        return is_compat ? PROGRAM_LACKS_COMPAT_LIBRARY : PROGRAM_LACKS_LIBRARY;
    return kind;
}

static struct exec_plan decide(const struct program *program, char *const *original, bool is_awake)
{
    struct exec_plan plan = {
        {.original = original, .setting = is_awake ? process.setting_text : HOOK_NO_SETTING}, 0};
    bool replaces = !program->is_spawned && !thread_is_vfork_child();
    enum program_kind kind =
        control.is_preloaded ? classify(program, original) : PROGRAM_AFTER_ATTACH;

    if (kind == PROGRAM_NATIVE || kind == PROGRAM_COMPAT)
        plan.environment.library = process.libraries[kind == PROGRAM_COMPAT];
    plan.room_bytes = control.is_preloaded ? hook_environment_measure(&plan.environment) : 0;
    if (!exec_plan_has_stack(plan.room_bytes)) {
        plan = (struct exec_plan){{.original = original}, 0};
        kind = PROGRAM_SILENT;
    }
    if (kind != PROGRAM_MISSING && (replaces || !plan.environment.library))
        thread_note_program(program->path, kind, replaces);
    return plan;
}

/* Under a filter that forbids the hooks anything, not even the path may be safe to look at. */
struct exec_plan exec_plan_make(struct program program, char *const *environment)
{
    struct exec_plan plan = {{.original = environment}, 0};
    int old_errno = errno;
    bool is_awake = process_is_awake();

    if (!is_awake && !process.stays)
        return plan;
    if (!kernel_begin_work(false)) {
        thread_note_program(environment_can_read_text(program.path) ? program.path : "",
                            PROGRAM_FILTERED, !program.is_spawned && !thread_is_vfork_child());
        return plan;
    }
    if (environment_can_read_text(program.path) && environment_can_read(environment))
        plan = decide(&program, environment, is_awake);
    kernel_end_work();
    errno = old_errno;
    return plan;
}
