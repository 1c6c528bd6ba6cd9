#include "loading/load_plan.h"

#include <linux/capability.h>
#include <pthread.h>

#include "arch/machine.h"
#include "preflight/memory_share.h"
#include "procfs/files.h"
#include "procfs/maps.h"

enum {
    STUB_ALIGNMENT = 16,
    LOADER_LOCKS = 3,
    MUTEX_WORDS = sizeof(pthread_mutex_t) / sizeof(uint32_t),
    COMPAT_MUTEX_WORDS = ARCH_COMPAT_MUTEX_BYTES / sizeof(uint32_t),
    FIRST_UNUSED_WORD = 5, /* in both */
    MAX_LOADER_BYTES = 16384,
};

#define ARENA_BYTES (UINT64_C(128) << 20) /* as it is first reserved */

/* mlockall locks all but the kernel's own few pages. The totals alone can hide that: during an
 * munmap, the locked one falls long before the other. */
static bool locks_all(pid_t tid, const struct task_status *status)
{
    return status->locked_bytes > status->mapped_bytes / 2 ||
           (status->locked_bytes && procfs_is_first_mapping_locked(tid));
}

static uint64_t find_locking_share(pid_t tid, const struct task_status *status)
{
    bool is_bound = !(status->capabilities >> CAP_IPC_LOCK & 1) && locks_all(tid, status);

    return is_bound ? procfs_read_limit(tid, "locked memory") / MEMORY_SHARE_DIVISOR : UINT64_MAX;
}

/* The limits are read from outside, so nothing is left in a process that fails a check. */
static bool check_memory_share(pid_t tid, const char *name, struct error *error)
{
    uint64_t share_bytes = memory_share_of(procfs_read_limit(tid, "address space"),
                                           procfs_read_limit(tid, "data size"));

    return share_bytes >= MEMORY_SHARE_LEAST_BYTES ||
           hook_library_explain(PROGRAM_LIMITED, name, error);
}

static bool check_room_for_loading(pid_t tid, const char *name, struct error *error)
{
    struct task_status status = {0};

    procfs_read_status(tid, &status);
    if (status.mapped_bytes + 2 * (uint64_t)MEMORY_SHARE_LEAST_BYTES >
        procfs_read_limit(tid, "address space"))
        return error_set(error, "%s is too close to its `ulimit -v` to spare memory for the hooks",
                         name);
    return find_locking_share(tid, &status) >= MEMORY_SHARE_LOADING_BYTES ||
           error_set(error,
                     "%s locks all its memory, and loading the hooks would take over 2%% of its "
                     "`ulimit -l`; " HOOK_PRELOAD_ADVICE,
                     name);
}

/* malloc may set up an arena when another thread than the first loads the library. */
static bool has_room_for_arena(pid_t tid)
{
    struct task_status status = {0};

    procfs_read_status(tid, &status);
    return MIN(procfs_read_limit(tid, "address space") / MEMORY_SHARE_DIVISOR,
               find_locking_share(tid, &status)) >= ARENA_BYTES;
}

static bool is_filtered(pid_t pid, uint32_t harmless_count)
{
    struct task_status status;
    AUTO_FREE pid_vec tids = {0};
    bool has_more = false;

    procfs_list_threads(pid, &tids);
    for (size_t i = 0; i < tids.count && !has_more; i++)
        has_more = procfs_read_status(tids.items[i], &status) && status.has_seccomp_filter &&
                   (!status.filter_count || status.filter_count > harmless_count);
    return has_more;
}

bool load_plan_check_waking(pid_t pid, uint32_t harmless_count, const char *name,
                            struct error *error)
{
    if (!check_memory_share(pid, name, error))
        return false;
    return !is_filtered(pid, harmless_count) ||
           error_set(error,
                     "%s has a seccomp filter, which could kill it for waking its hooks; start it "
                     "with `dprof top -- COMMAND`",
                     name);
}

static enum program_kind find_kind(const struct inspection *inspection)
{
    if (inspection->is_static)
        return PROGRAM_STATIC;
    if (inspection->role_counts[ROLE_SANITIZER])
        return PROGRAM_SANITIZED;
    if (!inspection->program || !inspection->role_counts[ROLE_LIBC] ||
        !inspection->role_counts[ROLE_LOADER])
        return PROGRAM_FOREIGN;
    if (inspection->is_privileged)
        return PROGRAM_PRIVILEGED;
    return inspection->is_compat ? PROGRAM_COMPAT : PROGRAM_NATIVE;
}

static bool has_shadow_stack(pid_t tid)
{
    AUTO_FREE byte_vec status = {0};
    return procfs_read_file(PROCFS_PATH("%d/task/%d/status", tid, tid), &status) &&
           strstr((const char *)status.items, ARCH_SHADOW_STACK_STATUS);
}

static bool check_process(const struct inspection *inspection, const char *name,
                          struct error *error)
{
    enum program_kind kind = find_kind(inspection);

    if (kind > PROGRAM_COMPAT) {
        hook_library_explain(kind, name, error);
        return error_set(error, "%s; `dprof run` can't give it them either", error->message);
    }
    if (inspection->role_counts[ROLE_LIBC] > 1)
        return error_set(error, "%s has two copies of libc, as after dlmopen; " HOOK_PRELOAD_ADVICE,
                         name);
    if (is_filtered(inspection->pid, 0))
        return error_set(error,
                         "%s has a seccomp filter, which could kill it for loading the "
                         "hooks; " HOOK_PRELOAD_ADVICE,
                         name);
    return !has_shadow_stack(inspection->tid) ||
           error_set(error,
                     "%s has a shadow stack, which would stop a call that dprof "
                     "makes; " HOOK_PRELOAD_ADVICE,
                     name);
}

/* While one is held, other words than its kind are 1 too, but none with only zeroes after it. */
static bool is_recursive_mutex(const uint32_t *words, bool is_compat)
{
    for (size_t i = FIRST_UNUSED_WORD; i < (is_compat ? COMPAT_MUTEX_WORDS : MUTEX_WORDS); i++)
        if (words[i])
            return false;
    return words[0] <= 2 && words[is_compat ? 3 : 4] == PTHREAD_MUTEX_RECURSIVE;
}

/* Its layout is private. But since glibc 2.35 the loader's state has three recursive mutexes in a
 * row, of which that for dlopen is the first. Returns 0 unless just one place looks like that. */
static uint64_t find_loader_lock(const struct inspection *inspection,
                                 const struct remote_image *loader)
{
    size_t mutex_words = inspection->is_compat ? COMPAT_MUTEX_WORDS : MUTEX_WORDS;
    uint32_t words[MAX_LOADER_BYTES / sizeof(uint32_t)];
    struct remote_symbol state;
    uint64_t found = 0;

    if (!remote_image_find(loader, "_rtld_global", &state) || state.size_bytes > sizeof words ||
        !inspection_read(inspection, loader->bias + state.value, words, state.size_bytes))
        return 0;
    for (size_t at = 0; at + LOADER_LOCKS * mutex_words <= state.size_bytes / sizeof *words;
         at += inspection->is_compat ? 1 : 2) {
        bool matches = true;

        for (size_t i = 0; i < LOADER_LOCKS; i++)
            matches &= is_recursive_mutex(words + at + i * mutex_words, inspection->is_compat);
        if (matches && found)
            return 0;
        if (matches)
            found = loader->bias + state.value + at * sizeof *words;
    }
    return found;
}

static bool find_functions(struct stub_call *call, const struct inspection *inspection)
{
    const struct remote_image *libc = &inspection_find_role(inspection, ROLE_LIBC)->image;
    const struct remote_image *loader = &inspection_find_role(inspection, ROLE_LOADER)->image;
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
        .loader_lock = find_loader_lock(inspection, loader),
        .timedlock = remote_image_address(libc, "pthread_mutex_timedlock"),
        .unlock = remote_image_address(libc, "pthread_mutex_unlock"),
        .dlopen = remote_image_address(libc, "dlopen"),
        .dlsym = remote_image_address(libc, "dlsym"),
        .dlerror = remote_image_address(libc, "dlerror"),
        .control = inspection->control,
        .symbol = HOOK_CONTROL_SYMBOL,
    };
    stpcpy(call->file_name, inspection->is_compat ? HOOK_COMPAT_LIBRARY : HOOK_LIBRARY);
    return call->errno_location && call->loader_lock && call->timedlock && call->unlock &&
           call->dlopen && call->dlsym && call->dlerror;
}

/* A stub is never erased, since the thread of a dprof that has died may still be in it. */
static bool place_stub(struct load_plan *plan, const struct inspection *inspection,
                       const struct remote_image *image)
{
    static const uint8_t zeroes[STUB_MAX_BYTES];
    const byte_vec *stub = &plan->library->stub;
    uint8_t present[STUB_MAX_BYTES];

    plan->stub_start = roundup(image->slack_start, STUB_ALIGNMENT);
    plan->stub_end = plan->stub_start + stub->count;
    return plan->stub_end <= image->slack_end &&
           inspection_read(inspection, plan->stub_start, present, stub->count) &&
           (!memcmp(present, zeroes, stub->count) || !memcmp(present, stub->items, stub->count));
}

bool load_plan_make(struct load_plan *plan, const struct inspection *inspection,
                    struct hook_library libraries[2], const char *name, struct error *error)
{
    struct hook_control control = {0};

    *plan = (struct load_plan){0};
    if (!check_process(inspection, name, error))
        return false;
    if (!find_functions(&plan->call, inspection))
        return error_set(error, "%s has a glibc that is older than 2.35, or unknown to dprof",
                         name);
    if (inspection->control) {
        inspection_read(inspection, inspection->control, &control, sizeof control);
        plan->stub_start = control.stub_start;
        plan->stub_end = control.stub_end;
        return plan->stub_start || error_set(error, "%s has hooks that didn't start", name);
    }
    if (!check_memory_share(inspection->tid, name, error) ||
        !check_room_for_loading(inspection->tid, name, error))
        return false;
    plan->needs_first_thread = !has_room_for_arena(inspection->tid);
    plan->library = &libraries[inspection->is_compat];
    if (!hook_library_read(&libraries[inspection->is_compat], inspection->is_compat))
        return hook_library_explain(inspection->is_compat ? PROGRAM_LACKS_COMPAT_LIBRARY
                                                          : PROGRAM_LACKS_LIBRARY,
                                    name, error);
    return place_stub(plan, inspection, &inspection_find_role(inspection, ROLE_LOADER)->image) ||
           place_stub(plan, inspection, &inspection_find_role(inspection, ROLE_LIBC)->image) ||
           place_stub(plan, inspection, &inspection->program->image) ||
           error_set(error,
                     "%s has no room for the code that loads the hooks; " HOOK_PRELOAD_ADVICE,
                     name);
}
