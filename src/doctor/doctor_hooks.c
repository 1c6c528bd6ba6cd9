#include "doctor/doctor_hooks.h"

#include "inject/hook_contact.h"
#include "inject/load_plan.h"
#include "target/refusal.h"

void checkup_hooks_here(const struct checkup_sink *sink)
{
    char *wide = hook_library_find(false);
    char *narrow = hook_library_find(true);

    if (wide)
        checkup_report(sink, VERDICT_WORKS, "hooks", "they are in %s%s", wide,
                       narrow ? "" : ", for 64-bit programs only");
    else
        checkup_report(sink, VERDICT_LIMITED, "hooks",
                       "without " HOOK_LIBRARY " there is no memory, I/O or lock data; run `make "
                       "install`, with glibc 2.35 or later");
    free(wide);
    free(narrow);
}

/* Returns how they would be attached, or NULL. */
static const char *find_way(const struct survey *survey, struct error *error)
{
    struct hook_library libraries[2] = {0};
    struct hook_control control = {0};
    struct load_plan plan;

    if (survey->control &&
        hook_contact_look(survey, UINT64_MAX, &control, "it", error) == CONTACT_DENIED)
        return NULL;
    if (control.is_preloaded)
        return load_plan_check_waking(survey->pid, control.filter_count, "it", error)
                   ? "it has them asleep, and `-c all` wakes them without stopping any thread"
                   : NULL;

    bool can_load = load_plan_make(&plan, survey, libraries, "it", error);

    hook_library_free(&libraries[survey->is_narrow]);
    return can_load ? "`-c all` loads them, pausing one thread for a moment" : NULL;
}

void checkup_hooks_of(const struct checkup_sink *sink, pid_t pid, pid_t tid)
{
    struct survey survey;
    struct error error;
    const char *way = NULL;

    if (survey_take(&survey, pid, tid))
        way = find_way(&survey, &error);
    else
        refusal_explain_memory(pid, &error);
    checkup_report(sink, way ? VERDICT_WORKS : VERDICT_LIMITED, "hooks", "%s",
                   way ? way : error.message);
    survey_free(&survey);
}
