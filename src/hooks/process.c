#include "hooks/process.h"

#include <string.h>
#include <sys/auxv.h>
#include <sys/resource.h>

#include "hooks/allocator.h"
#include "hooks/connect.h"
#include "hooks/forks.h"
#include "hooks/kernel.h"
#include "hooks/lock_table.h"
#include "hooks/marks.h"
#include "hooks/modules.h"
#include "hooks/naming.h"
#include "hooks/native_aio.h"
#include "hooks/next.h"
#include "hooks/rings.h"
#include "hooks/stdio_tables.h"
#include "hooks/thread.h"

enum {
    MAX_FIRST_STACK_BYTES = 1 << 30,
};

struct process process;

/* The stack starts with the count of arguments, and then their list and the environment's. */
static uintptr_t *find_stack_start(void)
{
    struct definition end = next_find_earlier("__libc_stack_end");

    if (!end.address)
        end = next_find("__libc_stack_end");
    return *(uintptr_t **)end.address;
}

/* The kernel keeps other mappings out of the room that the limit gives the stack. */
static void find_first_stack(void)
{
    struct rlimit limit = {0};

    getrlimit(RLIMIT_STACK, &limit);
    process.stack_high = (uintptr_t)(find_stack_start() + 2);
    process.stack_low =
        process.stack_high -
        (limit.rlim_cur < MAX_FIRST_STACK_BYTES ? limit.rlim_cur : MAX_FIRST_STACK_BYTES / 8);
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

static bool start(void)
{
    const uintptr_t *words = find_stack_start();
    /* A program can allocate before libc has set `environ`. */
    const char *text = hook_environment_find(
        environ ? environ : (char *const *)(words + words[0] + 2), HOOK_VARIABLE);
    bool sees_heap = allocator_start();
    bool has_foreign_ids = false;

    native_aio_start();
    rings_start();
    if (!text || getauxval(AT_SECURE) || !hook_setting_parse(text, &process.setting))
        return false;
    stpcpy(process.setting_text, text);
    process.owner = forks_map_wiped(sizeof *process.owner);
    if (!process.owner || !modules_start() || !marks_start() || !thread_start() ||
        !lock_table_start() || !connect_to_dprof(&process.setting, &process.pool, &has_foreign_ids))
        return false;
    process.slot_flags =
        (sees_heap ? SLOT_SEES_HEAP : 0) | (has_foreign_ids ? SLOT_HAS_FOREIGN_IDS : 0);
    process.first_pid = (uint32_t)getpid();
    find_first_stack();
    find_paths();
    return true;
}

void process_fall_asleep(void)
{
    SHARED_STORE(process.wanted, 0);
    SHARED_STORE(process.state, PROCESS_ASLEEP);
}

/* Creating a thread allocates, so there is only one until this has run. */
bool process_is_awake(void)
{
    uint32_t state = PROCESS_NEW;

    if (SHARED_LOAD(process.state) == PROCESS_NEW &&
        __atomic_compare_exchange_n(&process.state, &state, PROCESS_STARTING, false,
                                    __ATOMIC_ACQUIRE, __ATOMIC_RELAXED)) {
        int old_errno = errno;

        bool has_started = start();

        SHARED_RELEASE(process.wanted, has_started ? (uint32_t)process.setting.flags : 0);
        SHARED_RELEASE(process.state, has_started ? PROCESS_AWAKE : PROCESS_ASLEEP);
        errno = old_errno;
    }
    if (SHARED_ACQUIRE(process.state) != PROCESS_AWAKE)
        return false;
    if (SHARED_LOAD(process.pool.header->is_stopped))
        process_fall_asleep();
    return SHARED_LOAD(process.state) == PROCESS_AWAKE;
}

/* Threads of a new child may race here. They then write the same, apart from the number. */
static void describe_process(struct pool_owner *owner)
{
    const char *path = (const char *)getauxval(AT_EXECFN);
    const char *slash = path ? strrchr(path, '/') : NULL;
    uint32_t number = __atomic_add_fetch(&process.pool.header->serial, 1, __ATOMIC_RELAXED);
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
    thread_announce();
    if (process_is_awake())
        forks_start();
    if (!process_wants(HOOK_WANTS_IO))
        return;
    naming_start();
    stdio_tables_patch();
}
