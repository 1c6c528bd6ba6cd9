#include "doctor/hooks.h"

#include "inject/control_block.h"
#include "loading/load_plan.h"
#include "procfs/permission.h"

void doctor_hooks_here(const struct doctor_sink *sink)
{
    char *wide = hook_library_find(false);
    char *compat = hook_library_find(true);

    if (wide)
        doctor_report(sink, VERDICT_WORKS, "hooks", "they are in %s%s", wide,
                      compat ? "" : ", for 64-bit programs only");
    else
        doctor_report(sink, VERDICT_LIMITED, "hooks",
                      "without " HOOK_LIBRARY " there is no memory, I/O or lock data; run `make "
                      "install`, with glibc 2.35 or later");
    free(wide);
    free(compat);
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

void doctor_hooks_of(const struct doctor_sink *sink, pid_t pid, pid_t tid)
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
