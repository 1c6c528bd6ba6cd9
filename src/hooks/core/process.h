/* What the hooks know about the process that they are in. They sleep unless a dprof wants them. */
#ifndef DPROF_HOOKS_CORE_PROCESS_H
#define DPROF_HOOKS_CORE_PROCESS_H

#include <sys/single_threaded.h>

#include "abi/hook_control.h"
#include "arch/timestamp.h"

enum {
    PROCESS_PATH_BYTES = 1024,
};

/* A fork wipes it. */
struct process_wiped {
    struct pool_owner owner; /* without the thread */
    uint32_t is_switching;   /* a thread is waking the hooks, or putting them to sleep */
};

struct process {
    uint32_t wanted;     /* the setting's flags, while it is awake */
    uint32_t waking;     /* changes whenever the hooks wake or fall asleep */
    bool stays;          /* as in HOOK_STAYS */
    bool has_namespaces; /* the program has used dlmopen */
    struct hook_setting setting;
    uint64_t woken_timestamp;
    const struct pool *pool;
    struct pool_header *header; /* of that pool */
    char setting_text[HOOK_SETTING_BYTES];
    uint32_t slot_flags;
    uint32_t first_pid;
    uintptr_t stack_low; /* of the first thread */
    uintptr_t stack_high;
    char program_path[PROCESS_PATH_BYTES];
    char libraries[2][PROCESS_PATH_BYTES]; /* the paths of the 64-bit and the 32-bit hooks */
    struct process_wiped *wiped;           /* NULL until the hooks have started */
};

extern struct process process __attribute__((visibility("hidden")));
extern struct hook_control control __attribute__((visibility("hidden")));

/* Starts or wakes the hooks, or puts them to sleep, if that is due. Any hook may find that it is,
 * so this is the one call up to lifecycle/, which defines it. */
extern void (*const process_handle_pending)(void) __attribute__((visibility("hidden")));

/* It first calls process_handle_pending, if anything is due. */
bool process_is_awake(void);
/* Stops recording at once, and leaves the rest for later. */
void process_fall_asleep(void);
/* The calling thread, as the pool is to know it; its pid is 0 if that can't be found out. `is_new`
 * says that libc has just made the thread or forked, and so knows its id. */
struct pool_owner process_describe_thread(bool is_new);
/* Returns what `*place` points to. If that is NULL, it maps zeroed memory for it first, if it can.
 */
void *process_map_once(void **place, size_t size_bytes, bool is_wiped);
/* Tells dprof of bytes that the hooks have read themselves, and of those from proc_lines_read. */
void process_count_own_reads(size_t size_bytes);

static inline bool process_wants(uint32_t flag)
{
    if (__builtin_expect(SHARED_ACQUIRE(process.wanted) & flag, 1))
        return true;
    return SHARED_LOAD(control.doorbell) && process_is_awake() && (process.wanted & flag);
}

static inline bool process_has_lost_pool(void)
{
    return SHARED_ACQUIRE(control.state) == HOOKS_AWAKE && pool_is_stopped(process.header);
}

/* Whether the hooks sleep and have nothing to see to, so that a call can simply be passed on. */
static inline bool process_is_idle(void)
{
    return SHARED_ACQUIRE(control.state) == HOOKS_ASLEEP && !SHARED_LOAD(control.doorbell);
}

/* For the length of something that one thread does, where order across threads doesn't matter. */
static inline uint64_t process_loose_timestamp(void)
{
    return timestamp_read(process.setting.flags & HOOK_USES_COUNTER, false);
}

static inline uint64_t process_timestamp(void)
{
    return timestamp_read(process.setting.flags & HOOK_USES_COUNTER, !__libc_single_threaded);
}

#endif
