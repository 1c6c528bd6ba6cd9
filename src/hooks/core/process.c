#include "hooks/core/process.h"

#include <fcntl.h>
#include <pthread.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/resource.h>

#include "arch/stub.h"
#include "hooks/bind/allocator.h"
#include "hooks/bind/bindings.h"
#include "hooks/bind/next.h"
#include "hooks/bind/redirect.h"
#include "hooks/calls/instrumented.h"
#include "hooks/core/sandbox.h"
#include "hooks/core/thread.h"
#include "hooks/exec/environment.h"
#include "hooks/io/native_aio.h"
#include "hooks/io/uring.h"
#include "hooks/lifecycle/hook_fork.h"
#include "hooks/lifecycle/waking.h"
#include "hooks/sys/kernel.h"
#include "hooks/sys/own_memory.h"
#include "hooks/sys/proc_lines.h"

enum {
    CLOCK_KIND_BITS = 3,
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
    control.sees_heap = allocator_start();
    native_aio_start();
    uring_start();
    instrumented_start();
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
    else if (bindings_go_beyond_exports())
        redirect_calls(true);
    return has_setting && waking_join(&setting) ? HOOKS_AWAKE : HOOKS_ASLEEP;
}

void process_fall_asleep(void)
{
    uint32_t awake = HOOKS_AWAKE;

    SHARED_STORE(process.wanted, 0);
    __atomic_compare_exchange_n(&control.state, &awake, HOOKS_STOPPING, false, __ATOMIC_RELAXED,
                                __ATOMIC_RELAXED);
    SHARED_STORE(control.doorbell, 1);
}

void process_give_up(enum program_kind reason)
{
    thread_note_program(process.program_path, reason, true);
    process_fall_asleep();
    SHARED_STORE(control.state, HOOKS_DISABLED);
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
        waking_handle_pending();
    return SHARED_ACQUIRE(control.state) == HOOKS_AWAKE && !pool_is_stopped(process.header);
}

/* Threads of a new child may race here. They then write the same, apart from the number. */
static void describe_process(struct pool_owner *owner, uint32_t pid)
{
    const char *path = (const char *)getauxval(AT_EXECFN);
    const char *slash = path ? strrchr(path, '/') : NULL;
    uint32_t number = __atomic_add_fetch(&process.header->serial, 1, __ATOMIC_RELAXED);
    uint32_t none = 0;

    owner->timestamp = process_timestamp();
    owner->pid = pid;
    /* A child whose parent is out of sight has entered another PID namespace. */
    if (pid != process.first_pid && KERNEL_CALL(SYS_getppid) == 0)
        process.slot_flags |= SLOT_HAS_FOREIGN_IDS;
    owner->flags = process.slot_flags;
    if (path)
        strncpy(owner->name, slash ? slash + 1 : path, sizeof owner->name - 1);
    __atomic_compare_exchange_n(&owner->process, &none, number | 1U << 31, false, __ATOMIC_RELEASE,
                                __ATOMIC_RELAXED);
}

/* The id of a thread's CPU clock is made from the id that libc has noted for the thread. That is
 * its parent's after a clone that libc didn't make. */
static long find_noted_tid(void)
{
    clockid_t clock = 0;

    pthread_getcpuclockid(pthread_self(), &clock);
    return ~(clock >> CLOCK_KIND_BITS);
}

struct pool_owner process_describe_thread(bool is_new)
{
    struct pool_owner *shared = &process.wiped->owner;
    long tid = is_new ? find_noted_tid() : KERNEL_CALL(SYS_gettid);

    if (!SHARED_ACQUIRE(shared->process)) {
        long pid = KERNEL_CALL(SYS_getpid);

        if (pid < 0 && !is_new)
            return (struct pool_owner){0};
        describe_process(shared, (uint32_t)(pid < 0 ? tid : pid));
    }

    struct pool_owner owner = *shared;

    owner.tid = (uint32_t)(tid < 0 ? find_noted_tid() : tid);
    return owner;
}

void *process_map_once(void **place, size_t size_bytes, bool is_wiped)
{
    void *other = SHARED_ACQUIRE(*place);

    if (other)
        return other;

    void *memory = is_wiped ? own_memory_map_wiped(size_bytes) : own_memory_map(size_bytes);

    if (!memory && SHARED_ACQUIRE(control.state) == HOOKS_AWAKE)
        SHARED_STORE(process.header->lacks_memory, 1);
    if (!memory || __atomic_compare_exchange_n(place, &other, memory, false, __ATOMIC_ACQ_REL,
                                               __ATOMIC_ACQUIRE))
        return memory;
    own_memory_unmap(memory);
    return other;
}

void process_count_own_reads(size_t size_bytes)
{
    size_bytes += proc_lines_take_read_bytes();
    if (SHARED_ACQUIRE(control.state) == HOOKS_AWAKE)
        __atomic_fetch_add(&process.header->own_read_bytes, size_bytes, __ATOMIC_RELAXED);
}

/* Even a program that makes no hooked call then shows that it has the hooks. */
__attribute__((constructor)) static void announce(void)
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
