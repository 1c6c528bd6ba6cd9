#include "hooks/core/process.h"

#include <pthread.h>
#include <string.h>
#include <sys/auxv.h>

#include "hooks/sys/kernel.h"
#include "hooks/sys/own_memory.h"
#include "hooks/sys/proc_lines.h"

enum {
    CLOCK_KIND_BITS = 3,
};

struct process process;
_Alignas(16) struct hook_control control = {.version = POOL_VERSION, .doorbell = 1};
extern struct hook_control exported __asm__(HOOK_CONTROL_SYMBOL)
    __attribute__((visibility("default"), alias("control")));

void process_fall_asleep(void)
{
    uint32_t awake = HOOKS_AWAKE;

    SHARED_STORE(process.wanted, 0);
    __atomic_compare_exchange_n(&control.state, &awake, HOOKS_STOPPING, false, __ATOMIC_RELAXED,
                                __ATOMIC_RELAXED);
    SHARED_STORE(control.doorbell, 1);
}

bool process_is_awake(void)
{
    if (SHARED_LOAD(control.state) == HOOKS_NEW || SHARED_LOAD(control.doorbell) ||
        process_has_lost_pool())
        process_handle_pending();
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

    void *memory = own_memory_map(size_bytes, is_wiped);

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
