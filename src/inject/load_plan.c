#include "inject/load_plan.h"

#include <pthread.h>

#include "inject/memory_limits.h"

enum {
    STUB_ALIGNMENT = 16,
    LOADER_LOCKS = 3,
    MUTEX_WORDS = 10,
    NARROW_MUTEX_WORDS = 6,
    FIRST_UNUSED_WORD = 5, /* in both */
    MAX_LOADER_BYTES = 16384,
};

static bool is_filtered(pid_t pid, uint32_t harmless_count)
{
    struct task_status status;
    pid_vec tids = {0};
    bool has_more = false;

    procfs_list_threads(pid, &tids);
    for (size_t i = 0; i < tids.count && !has_more; i++)
        has_more = procfs_read_status(tids.items[i], &status) && status.has_seccomp_filter &&
                   (!status.filter_count || status.filter_count > harmless_count);
    vec_free(&tids);
    return has_more;
}

bool load_plan_check_waking(pid_t pid, uint32_t harmless_count, const char *name,
                            struct error *error)
{
    if (!memory_limits_check(pid, false, name, error))
        return false;
    return !is_filtered(pid, harmless_count) ||
           error_set(error,
                     "%s has a seccomp filter, which could kill it for waking its hooks; start it "
                     "with `dprof top -- COMMAND`",
                     name);
}

static enum program_kind find_kind(const struct survey *survey)
{
    if (survey->is_static)
        return PROGRAM_STATIC;
    if (survey->role_counts[ROLE_SANITIZER])
        return PROGRAM_SANITIZED;
    if (!survey->program || !survey->role_counts[ROLE_LIBC] || !survey->role_counts[ROLE_LOADER])
        return PROGRAM_FOREIGN;
    if (survey->is_privileged)
        return PROGRAM_PRIVILEGED;
    return survey->is_narrow ? PROGRAM_NARROW : PROGRAM_WIDE;
}

static bool check_process(const struct survey *survey, const char *name, struct error *error)
{
    enum program_kind kind = find_kind(survey);
    struct task_status status = {0};

    if (kind > PROGRAM_NARROW) {
        hook_library_explain(kind, name, error);
        return error_set(error, "%s; `dprof run` can't give it them either", error->message);
    }
    if (survey->role_counts[ROLE_LIBC] > 1)
        return error_set(
            error, "%s has two copies of libc, as after dlmopen; " LOAD_PLAN_ALTERNATIVE, name);
    if (is_filtered(survey->pid, 0))
        return error_set(error,
                         "%s has a seccomp filter, which could kill it for loading the "
                         "hooks; " LOAD_PLAN_ALTERNATIVE,
                         name);
    procfs_read_status(survey->tid, &status);
    return !status.has_shadow_stack ||
           error_set(error,
                     "%s has a shadow stack, which would stop a call that dprof "
                     "makes; " LOAD_PLAN_ALTERNATIVE,
                     name);
}

/* While one is held, other words than its kind are 1 too, but none with only zeroes after it. */
static bool is_recursive_mutex(const uint32_t *words, bool is_narrow)
{
    for (size_t i = FIRST_UNUSED_WORD; i < (is_narrow ? NARROW_MUTEX_WORDS : MUTEX_WORDS); i++)
        if (words[i])
            return false;
    return words[0] <= 2 && words[is_narrow ? 3 : 4] == PTHREAD_MUTEX_RECURSIVE;
}

/* Its layout is private. But since glibc 2.35 the loader's state has three recursive mutexes in a
 * row, of which that for dlopen is the first. Returns 0 unless just one place looks like that. */
static uint64_t find_loader_lock(const struct survey *survey, const struct remote_image *loader)
{
    size_t mutex_words = survey->is_narrow ? NARROW_MUTEX_WORDS : MUTEX_WORDS;
    uint32_t words[MAX_LOADER_BYTES / sizeof(uint32_t)];
    struct remote_symbol state;
    uint64_t found = 0;

    if (!remote_image_find(loader, "_rtld_global", &state) || state.size_bytes > sizeof words ||
        !survey_read(survey, loader->bias + state.value, words, state.size_bytes))
        return 0;
    for (size_t at = 0; at + LOADER_LOCKS * mutex_words <= state.size_bytes / sizeof *words;
         at += survey->is_narrow ? 1 : 2) {
        bool matches = true;

        for (size_t i = 0; i < LOADER_LOCKS; i++)
            matches &= is_recursive_mutex(words + at + i * mutex_words, survey->is_narrow);
        if (matches && found)
            return 0;
        if (matches)
            found = loader->bias + state.value + at * sizeof *words;
    }
    return found;
}

static bool find_functions(struct stub_call *call, const struct survey *survey)
{
    const struct remote_image *libc = &survey_find_role(survey, ROLE_LIBC)->image;
    const struct remote_image *loader = &survey_find_role(survey, ROLE_LOADER)->image;
    struct remote_symbol error;
    struct remote_symbol message;

    if (!remote_image_find(libc, "errno", &error) ||
        !remote_image_find(libc, "__libc_dlerror_result", &message) ||
        !(remote_image_address(libc, "_dl_find_object") ||
          remote_image_address(loader, "_dl_find_object")))
        return false;
    *call = (struct stub_call){
        .errno_location = remote_image_address(libc, "__errno_location"),
        .dlerror_offset = message.value - error.value,
        .loader_lock = find_loader_lock(survey, loader),
        .timedlock = remote_image_address(libc, "pthread_mutex_timedlock"),
        .unlock = remote_image_address(libc, "pthread_mutex_unlock"),
        .dlopen = remote_image_address(libc, "dlopen"),
        .dlsym = remote_image_address(libc, "dlsym"),
        .dlerror = remote_image_address(libc, "dlerror"),
        .control = survey->control,
        .symbol = HOOK_CONTROL_SYMBOL,
    };
    stpcpy(call->file_name, survey->is_narrow ? HOOK_NARROW_LIBRARY : HOOK_LIBRARY);
    return call->errno_location && call->loader_lock && call->timedlock && call->unlock &&
           call->dlopen && call->dlsym && call->dlerror;
}

/* A stub is never erased, since the thread of a dprof that has died may still be in it. */
static bool place_stub(struct load_plan *plan, const struct survey *survey,
                       const struct remote_image *image)
{
    static const uint8_t zeroes[STUB_MAX_BYTES];
    const byte_vec *stub = &plan->library->stub;
    uint8_t present[STUB_MAX_BYTES];

    plan->stub_start = roundup(image->slack_start, STUB_ALIGNMENT);
    plan->stub_end = plan->stub_start + stub->count;
    return plan->stub_end <= image->slack_end &&
           survey_read(survey, plan->stub_start, present, stub->count) &&
           (!memcmp(present, zeroes, stub->count) || !memcmp(present, stub->items, stub->count));
}

bool load_plan_make(struct load_plan *plan, const struct survey *survey,
                    struct hook_library libraries[2], const char *name, struct error *error)
{
    struct hook_control control = {0};

    *plan = (struct load_plan){0};
    if (!check_process(survey, name, error))
        return false;
    if (!find_functions(&plan->call, survey))
        return error_set(error, "%s has a glibc that is older than 2.35, or unknown to dprof",
                         name);
    if (survey->control) {
        survey_read(survey, survey->control, &control, sizeof control);
        plan->stub_start = control.stub_start;
        plan->stub_end = control.stub_end;
        return plan->stub_start || error_set(error, "%s has hooks that didn't start", name);
    }
    if (!memory_limits_check(survey->tid, true, name, error))
        return false;
    plan->needs_first_thread = !memory_limits_allow_arena(survey->tid);
    plan->library = &libraries[survey->is_narrow];
    if (!hook_library_read(&libraries[survey->is_narrow], survey->is_narrow)) {
        hook_library_explain(
            survey->is_narrow ? PROGRAM_LACKS_NARROW_LIBRARY : PROGRAM_LACKS_LIBRARY, name, error);
        return false;
    }
    return place_stub(plan, survey, &survey_find_role(survey, ROLE_LOADER)->image) ||
           place_stub(plan, survey, &survey_find_role(survey, ROLE_LIBC)->image) ||
           place_stub(plan, survey, &survey->program->image) ||
           error_set(error,
                     "%s has no room for the code that loads the hooks; " LOAD_PLAN_ALTERNATIVE,
                     name);
}
