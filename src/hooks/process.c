#include "hooks/process.h"

#include <string.h>
#include <sys/auxv.h>
#include <sys/resource.h>

#include "hooks/allocator.h"
#include "hooks/filters.h"
#include "hooks/forks.h"
#include "hooks/instrumented.h"
#include "hooks/kernel.h"
#include "hooks/native_aio.h"
#include "hooks/next.h"
#include "hooks/rings.h"
#include "hooks/stub.h"
#include "hooks/thread.h"
#include "hooks/waking.h"

enum {
    MAX_FIRST_STACK_BYTES = 1 << 30,
    MIN_STACK_ROOM_BYTES = 128 << 20, /* that the kernel leaves below the first stack */
};

struct process process;
_Alignas(16) struct hook_control control = {.version = POOL_VERSION, .doorbell = 1};
HOOK extern struct hook_control exported __asm__(HOOK_CONTROL_SYMBOL)
    __attribute__((alias("control")));

/* The stack starts with the count of arguments, and then their list and the environment's. */
static uintptr_t *find_stack_start(void)
{
    struct definition end = next_find_earlier("__libc_stack_end");

    if (!end.address)
        end = next_find("__libc_stack_end");
    return *(uintptr_t **)end.address;
}

/* The kernel keeps other mappings out of the room that the limit gives the stack, but only of the
 * limit that the program started with. */
static void find_first_stack(void)
{
    size_t most_bytes = control.is_preloaded ? MAX_FIRST_STACK_BYTES : MIN_STACK_ROOM_BYTES;
    struct rlimit limit = {0};

    getrlimit(RLIMIT_STACK, &limit);
    process.stack_high = (uintptr_t)(find_stack_start() + 2);
    process.stack_low =
        process.stack_high - (limit.rlim_cur < most_bytes ? limit.rlim_cur : MIN_STACK_ROOM_BYTES);
}

static void find_paths(void)
{
    const char *own = next_own_module()->l_name;
    const char *slash = strrchr(own, '/');
    size_t length = slash ? (size_t)(slash + 1 - own) : 0;

    if (readlink("/proc/self/exe", process.program_path, sizeof process.program_path - 1) < 0 &&
        getauxval(AT_EXECFN))
        strncpy(process.program_path, (const char *)getauxval(AT_EXECFN),
                sizeof process.program_path - 1);
    if (length + sizeof HOOK_NARROW_LIBRARY > PROCESS_PATH_BYTES)
        return;
    stpcpy(mempcpy(process.libraries[false], own, length), HOOK_LIBRARY);
    stpcpy(mempcpy(process.libraries[true], own, length), HOOK_NARROW_LIBRARY);
}

/* A debugger would open such a path as one of its own descriptors. The loader has allocated it. */
static void hide_descriptor_path(void)
{
    char *name = next_own_module()->l_name;

    if (!strncmp(name, "/proc/", strlen("/proc/")) && strlen(name) >= strlen(HOOK_LIBRARY))
        stpcpy(name, HOOK_LIBRARY);
}

/* Returns the state that the hooks are then in. */
static enum hooks_state start(void)
{
    bool is_spare = next_find_earlier(HOOK_CONTROL_SYMBOL).address != NULL;

    control.is_preloaded = next_start();
    control.sees_heap = allocator_start();
    native_aio_start();
    rings_start();
    instrumented_start();
    if (is_spare)
        return HOOKS_SPARE;
    process.owner = forks_map_wiped(sizeof *process.owner + sizeof *process.is_attended);
    if (!process.owner || getauxval(AT_SECURE))
        return HOOKS_BARRED;
    process.is_attended = (uint32_t *)(process.owner + 1);
    control.stub_start = (uintptr_t)stub_start;
    control.stub_end = (uintptr_t)stub_end;
    control.serve = (uintptr_t)waking_serve;
    find_first_stack();
    find_paths();
    if (!control.is_preloaded) {
        hide_descriptor_path();
        return HOOKS_ASLEEP;
    }

    const uintptr_t *words = find_stack_start();
    /* A program can allocate before libc has set `environ`. */
    const char *text = hook_environment_find(
        environ ? environ : (char *const *)(words + words[0] + 2), HOOK_VARIABLE);
    struct hook_setting setting;
    bool has_setting = text && hook_setting_parse(text, &setting);

    process.stays = !text || (has_setting && (setting.flags & HOOK_STAYS));
    if (process.stays)
        control.filter_count = filters_count_harmless();
    if (has_setting)
        stpcpy(process.inherited_text, text);
    return has_setting && waking_join(&setting) ? HOOKS_AWAKE : HOOKS_ASLEEP;
}

void process_fall_asleep(void)
{
    uint32_t awake = HOOKS_AWAKE;

    SHARED_STORE(process.wanted, 0);
    __atomic_compare_exchange_n(&control.state, &awake, HOOKS_DROWSY, false, __ATOMIC_RELAXED,
                                __ATOMIC_RELAXED);
    SHARED_STORE(control.doorbell, 1);
}

/* Creating a thread allocates, so there is only one until this has run. A library that is loaded
 * later gets no calls until then. */
static void start_once(void)
{
    uint32_t state = HOOKS_NEW;
    int old_errno = errno;

    if (!__atomic_compare_exchange_n(&control.state, &state, HOOKS_STARTING, false,
                                     __ATOMIC_ACQUIRE, __ATOMIC_RELAXED))
        return;
    SHARED_STORE(control.doorbell, 0);
    SHARED_RELEASE(control.state, start());
    errno = old_errno;
}

bool process_is_awake(void)
{
    if (SHARED_LOAD(control.state) == HOOKS_NEW)
        start_once();
    if (SHARED_LOAD(control.doorbell) || waking_is_over())
        waking_attend();
    return SHARED_ACQUIRE(control.state) == HOOKS_AWAKE && !pool_is_stopped(process.header);
}

/* Threads of a new child may race here. They then write the same, apart from the number. */
static void describe_process(struct pool_owner *owner)
{
    const char *path = (const char *)getauxval(AT_EXECFN);
    const char *slash = path ? strrchr(path, '/') : NULL;
    uint32_t number = __atomic_add_fetch(&process.header->serial, 1, __ATOMIC_RELAXED);
    uint32_t none = 0;

    owner->stamp = process_stamp();
    owner->pid = (uint32_t)getpid();
    /* A child whose parent is out of sight has entered another PID namespace. */
    if (owner->pid != process.first_pid && getppid() == 0)
        process.slot_flags |= SLOT_HAS_FOREIGN_IDS;
    owner->flags = process.slot_flags;
    if (path)
        strncpy(owner->name, slash ? slash + 1 : path, sizeof owner->name - 1);
    __atomic_compare_exchange_n(&owner->process, &none, number | 1U << 31, false, __ATOMIC_RELEASE,
                                __ATOMIC_RELAXED);
}

struct pool_owner process_describe_thread(void)
{
    if (!SHARED_ACQUIRE(process.owner->process))
        describe_process(process.owner);

    struct pool_owner owner = *process.owner;

    owner.tid = (uint32_t)gettid();
    return owner;
}

/* Even a program that makes no hooked call then shows that it has the hooks. */
__attribute__((constructor)) static void announce(void)
{
    bool is_awake = process_is_awake();

    if (control.state < HOOKS_BARRED)
        forks_start();
    if (is_awake)
        waking_announce(true);
}
