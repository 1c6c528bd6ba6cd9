/* How dprof finds and wakes the hooks in a process that it didn't start. The library exports one
 * structure, which is laid out alike for 32 and 64 bits, and which dprof reads and writes from
 * outside. */
#ifndef DPROF_ABI_HOOK_CONTROL_H
#define DPROF_ABI_HOOK_CONTROL_H

#include "abi/hook_setting.h"
#include "abi/pool.h"

#define HOOK_CONTROL_SYMBOL "dprof_hooks_control"

enum hooks_state {
    HOOKS_NEW,
    HOOKS_STARTING,
    HOOKS_AWAKE,
    HOOKS_STOPPING, /* they record nothing, and have yet to give back their memory */
    HOOKS_ASLEEP,
    HOOKS_DISABLED,  /* they can't be woken */
    HOOKS_DUPLICATE, /* the process has another copy of the library, which serves */
};

enum hooks_failure {
    HOOKS_HAVE_NO_FAILURE,
    HOOKS_LACK_MEMORY,
    HOOKS_LACK_POOL,
    HOOKS_CANNOT_REDIRECT,
};

/* dprof's writes aren't atomic, so a request counts only if its check is right. */
struct hook_request {
    struct hook_setting setting;
    uint64_t pool_bytes; /* for one that the process makes itself */
    uint64_t check;
};

struct hook_control {
    uint32_t version; /* of the pool */
    /* Unless 0, the next hooked call has something to attend to. dprof sets it after `request`,
     * and writes nothing else. Sleeping hooks read only it and `state`, in one cache line. */
    uint32_t doorbell;
    uint32_t state;
    uint32_t failure; /* of the latest waking */
    struct hook_request request;
    uint32_t filter_count; /* seccomp filters under which waking is known to do no harm */
    uint8_t is_preloaded;
    uint8_t is_redirected; /* calls reach a library that isn't preloaded */
    uint8_t sees_heap;
    uint8_t has_unsent_pool;     /* dprof has to take the pool from the process */
    struct hook_setting setting; /* of the latest waking */
    pool_u64 pool_address;
    /* For abi/stub_call.h: the library's own copy of the stub, and what that calls. */
    pool_u64 stub_start;
    pool_u64 stub_end;
    pool_u64 serve;
};

_Static_assert(sizeof(struct hook_control) == 184 && offsetof(struct hook_control, setting) == 96,
               "the layout is the same for every word size");

static inline uint64_t hook_request_check(const struct hook_request *request)
{
    const struct hook_setting *setting = &request->setting;
    const uint64_t words[] = {setting->version, setting->flags,     setting->cycles_per_us,
                              setting->pid,     setting->fd,        setting->socket,
                              setting->token,   request->pool_bytes};
    uint64_t check = 1;

    for (size_t i = 0; i < sizeof words / sizeof *words; i++)
        check = (check ^ words[i]) * UINT64_C(0x9e3779b97f4a7c15) + 1;
    return check;
}

#endif
