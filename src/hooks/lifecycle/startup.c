/* Starts the library, at its first hooked call or in its constructor, whichever comes first. */
#include <fcntl.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/resource.h>

#include "arch/stub.h"
#include "hooks/bind/next.h"
#include "hooks/bind/redirect.h"
#include "hooks/core/process.h"
#include "hooks/core/resource.h"
#include "hooks/core/sandbox.h"
#include "hooks/exec/environment.h"
#include "hooks/lifecycle/hook_fork.h"
#include "hooks/lifecycle/waking.h"
#include "hooks/sys/kernel.h"
#include "hooks/sys/own_memory.h"

enum {
    MAX_FIRST_STACK_BYTES = 1 << 30,
    MIN_STACK_ROOM_BYTES = 128 << 20, /* that the kernel leaves below the first stack */
};

#define RESOURCE_ADDRESS(name, ...) &name##_resource,

const struct resource *const resources[] = {EACH_HOOKED_RESOURCE(RESOURCE_ADDRESS) NULL};

/* The stack starts with the count of arguments, and then their list and the environment's. */
static uintptr_t *find_stack_start(void)
{
    struct definition end = next_find_earlier("__libc_stack_end");

    if (!end.address)
        end = next_find("__libc_stack_end");
    return *(uintptr_t **)end.address;
}

static char **find_first_environment(void)
{
    uintptr_t *words = find_stack_start();

    return (char **)(words + words[0] + 2);
}

/* The kernel keeps other mappings out of the room that the limit gives the stack, but only of the
 * limit that the program started with. */
static void find_first_stack(void)
{
    size_t most_bytes = control.is_preloaded ? MAX_FIRST_STACK_BYTES : MIN_STACK_ROOM_BYTES;
    uint64_t limit[2] = {0};

    KERNEL_CALL(SYS_prlimit64, 0, RLIMIT_STACK, 0, (long)limit);
    process.stack_high = (uintptr_t)(find_stack_start() + 2);
    process.stack_low =
        process.stack_high - (limit[0] < most_bytes ? (size_t)limit[0] : MIN_STACK_ROOM_BYTES);
}

static void find_paths(void)
{
    const char *own = next_own_module()->l_name;
    const char *slash = strrchr(own, '/');
    size_t length = slash ? (size_t)(slash + 1 - own) : 0;

    /* Without a loader's base, the kernel has run the loader itself. */
    if ((!getauxval(AT_BASE) ||
         KERNEL_CALL(SYS_readlinkat, AT_FDCWD, (long)"/proc/self/exe", (long)process.program_path,
                     sizeof process.program_path - 1) < 0) &&
        getauxval(AT_EXECFN))
        strncpy(process.program_path, (const char *)getauxval(AT_EXECFN),
                sizeof process.program_path - 1);
    if (length + sizeof HOOK_COMPAT_LIBRARY > PROCESS_PATH_BYTES)
        return;
    stpcpy(mempcpy(process.libraries[false], own, length), HOOK_LIBRARY);
    stpcpy(mempcpy(process.libraries[true], own, length), HOOK_COMPAT_LIBRARY);
}

/* A debugger would open such a path as one of its own descriptors. One without a slash
 * would lead it to any build in its working folder. The loader has allocated it. */
static void hide_descriptor_path(void)
{
    char *name = next_own_module()->l_name;

    if (!strncmp(name, "/proc/", strlen("/proc/")) && strlen(name) >= strlen("/" HOOK_LIBRARY))
        stpcpy(name, "/" HOOK_LIBRARY);
}

/* A program can allocate before libc has set `environ`. */
static const char *find_setting(void)
{
    const char *text =
        hook_environment_find(environ ? environ : find_first_environment(), HOOK_VARIABLE);

    return text && strcmp(text, HOOK_NO_SETTING) != 0 ? text : NULL;
}

/* Inherited filters can't be read. Whoever gives a program a setting has checked them, but the user
 * may have preloaded the library, and a later dprof has to know of them. */
static bool check_filters(void)
{
    uint32_t count = sandbox_start();

    if (count && process.stays && !own_calls_rehearse()) {
        kernel_forbid(UINT64_MAX);
        return false;
    }
    control.filter_count = process.stays ? count : 0;
    return true;
}

/* Returns the state that the hooks are then in. */
static enum hooks_state start(void)
{
    bool is_duplicate = next_find_earlier(HOOK_CONTROL_SYMBOL).address != NULL;

    control.is_preloaded = next_start();
    RESOURCES_CALL(load);
    if (is_duplicate)
        return HOOKS_DUPLICATE;

    const char *text = control.is_preloaded ? find_setting() : NULL;
    struct hook_setting setting;
    bool has_setting = text && hook_setting_parse(text, &setting);

    process.stays =
        control.is_preloaded && (!text || (has_setting && (setting.flags & HOOK_STAYS)));
    if (getauxval(AT_SECURE) || (control.is_preloaded && !check_filters()))
        return HOOKS_DISABLED;
    process.wiped = own_memory_start();
    if (!process.wiped)
        return HOOKS_DISABLED;
    control.stub_start = (uintptr_t)stub_start;
    control.stub_end = (uintptr_t)stub_end;
    control.serve = (uintptr_t)waking_serve;
    find_first_stack();
    find_paths();
    if (!control.is_preloaded)
        hide_descriptor_path();
    else if (redirect_goes_beyond_exports())
        redirect_calls(true);
    return has_setting && waking_join(&setting) ? HOOKS_AWAKE : HOOKS_ASLEEP;
}

/* Creating a thread allocates, so there is only one until the start is done. A library that is
 * loaded later gets no calls until then. */
static void handle_pending(void)
{
    uint32_t state = SHARED_LOAD(control.state);

    if (state == HOOKS_NEW &&
        __atomic_compare_exchange_n(&control.state, &state, HOOKS_STARTING, false, __ATOMIC_ACQUIRE,
                                    __ATOMIC_RELAXED)) {
        int old_errno = errno;

        SHARED_STORE(control.doorbell, 0);
        SHARED_RELEASE(control.state, start());
        errno = old_errno;
    }
    if (SHARED_LOAD(control.doorbell) || process_has_lost_pool())
        waking_handle_pending();
}

void (*const process_handle_pending)(void) = handle_pending;

/* Even a program that makes no hooked call then shows that it has the hooks. */
static __attribute__((constructor)) void announce(void)
{
    bool is_awake = process_is_awake();

    if (control.is_preloaded)
        environment_clean(find_first_environment());
    if (control.state < HOOKS_DISABLED)
        hook_fork_start();
    if (is_awake)
        waking_announce(true);
    process_count_own_reads(0);
}
