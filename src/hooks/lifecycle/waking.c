#include "hooks/lifecycle/waking.h"

#include <signal.h>
#include <sys/resource.h>

#include "hooks/bind/next.h"
#include "hooks/bind/redirect.h"
#include "hooks/core/block_bitmap.h"
#include "hooks/core/thread.h"
#include "hooks/lifecycle/hook_threads.h"
#include "hooks/pool/connect.h"
#include "hooks/pool/pool_mapping.h"
#include "hooks/sys/kernel.h"
#include "hooks/sys/own_memory.h"
#include "hooks/unwind/modules.h"
#include "preflight/memory_share.h"

enum {
    CHILD_POOL_BYTES = 16 << 20,
};

static pthread_mutex_t *known_loader_lock;

static void forget_waking(void)
{
    thread_reset_all();
    modules_reset();
    RESOURCES_CALL(reset);
    SHARED_ADD(process.waking, 1);
}

static void finish_stopping(void)
{
    RESOURCES_CALL(sleep);
    pool_mapping_close();
    forget_waking();
    block_bitmap_reset();
    control.has_unsent_pool = false;
    SHARED_RELEASE(control.state, HOOKS_ASLEEP);
}

static void adopt(const struct hook_setting *setting, const struct connection *connection)
{
    uint32_t flags = connection->has_foreign_ids ? SLOT_HAS_FOREIGN_IDS : 0;

    for (size_t i = 0; resources[i]; i++)
        flags |= resources[i]->slot_flags ? resources[i]->slot_flags() : 0;
    /* A thread may have added something since the hooks fell asleep. */
    if (process.waking)
        forget_waking();
    process.setting = *setting;
    process.setting.flags |= process.stays ? HOOK_STAYS : 0;
    hook_setting_format(&process.setting, process.setting_text);
    process.woken_timestamp = process_loose_timestamp();
    process.slot_flags = flags;
    process.first_pid = (uint32_t)KERNEL_CALL(SYS_getpid);
    SHARED_STORE(process.wiped->owner.process, 0);
    SHARED_RELEASE(process.header, connection->pool->header);
    SHARED_RELEASE(process.pool, connection->pool);
    control.pool_address = (uintptr_t)process.header;
    control.has_unsent_pool = connection->unsent_fd >= 0;
}

static bool start_tables(void)
{
    bool has_tables = modules_start() && block_bitmap_start() && thread_start();

    for (size_t i = 0; has_tables && resources[i]; i++)
        has_tables = !resources[i]->map || resources[i]->map();
    return has_tables && hook_threads_start();
}

/* What is most likely to fail comes first, and leaves nothing mapped if it does. */
static enum hooks_failure prepare(const struct hook_request *request, bool is_asked,
                                  struct connection *connection)
{
    if (is_asked)
        own_memory_check_locking();
    if (!process.pool && !own_memory_try(MEMORY_SHARE_LEAST_BYTES))
        return HOOKS_LACK_MEMORY;
    if (!connect_to_dprof(request, is_asked, connection))
        return HOOKS_LACK_POOL;

    bool has_tables = start_tables();

    control.is_redirected = has_tables && !control.is_preloaded;
    if (control.is_redirected)
        RESOURCES_CALL(redirect, true);
    if (has_tables && (control.is_preloaded || redirect_calls(true)))
        return HOOKS_HAVE_NO_FAILURE;
    pool_mapping_close();
    return has_tables ? HOOKS_CANNOT_REDIRECT : HOOKS_LACK_MEMORY;
}

/* Nothing is recorded until every call is redirected, so no release of anything is missed. dprof
 * takes the setting as the answer, so that comes last. Returns the descriptor of an unsent pool. */
static int wake(const struct hook_request *request, bool is_asked)
{
    struct connection connection = {.unsent_fd = -1};

    control.failure = prepare(request, is_asked, &connection);
    if (!control.failure) {
        adopt(&request->setting, &connection);
        SHARED_RELEASE(control.state, HOOKS_AWAKE);
        SHARED_RELEASE(process.wanted, (uint32_t)process.setting.flags);
    }
    __atomic_thread_fence(__ATOMIC_RELEASE);
    control.setting = request->setting;
    return connection.unsent_fd;
}

bool waking_join(const struct hook_setting *setting)
{
    wake(&(struct hook_request){.setting = *setting, .pool_bytes = CHILD_POOL_BYTES}, false);
    return !control.failure;
}

void waking_announce(bool is_new_program)
{
    thread_announce();
    if (SHARED_LOAD(process.has_namespaces))
        thread_note((struct hook_record){.type = HOOK_NAMESPACE});
    RESOURCES_CALL(announce, is_new_program);
}

static bool is_valid(const struct hook_request *request)
{
    return request->setting.version == POOL_VERSION &&
           request->check == hook_request_check(request);
}

/* Waiting for it could deadlock, and the thread may be the one that has it. */
static bool can_lock_loader(void)
{
    return known_loader_lock && !SHARED_LOAD(known_loader_lock->__data.__lock);
}

static void undo_redirection(bool has_loader_lock)
{
    if (!has_loader_lock &&
        (!can_lock_loader() || NEXT(pthread_mutex_trylock)(known_loader_lock) != 0)) {
        SHARED_STORE(control.doorbell, 1);
        return;
    }
    redirect_calls(false);
    RESOURCES_CALL(redirect, false);
    control.is_redirected = false;
    if (!has_loader_lock)
        NEXT(pthread_mutex_unlock)(known_loader_lock);
}

/* `request` may be NULL. Returns the descriptor of an unsent pool. */
static int work(const struct hook_request *request, bool has_loader_lock)
{
    int unsent_fd = -1;

    if (control.state == HOOKS_STOPPING)
        finish_stopping();
    if (control.state == HOOKS_ASLEEP && request &&
        request->setting.token != control.setting.token) {
        unsent_fd = wake(request, true);
        waking_announce(false);
    }
    if (control.state == HOOKS_ASLEEP && control.is_redirected)
        undo_redirection(has_loader_lock);
    return unsent_fd;
}

static uint64_t block_signals(void)
{
    uint64_t mask = UINT64_MAX;

    KERNEL_CALL(SYS_rt_sigprocmask, SIG_BLOCK, (long)&mask, (long)&mask, sizeof mask);
    return mask;
}

static void restore_signals(uint64_t mask)
{
    KERNEL_CALL(SYS_rt_sigprocmask, SIG_SETMASK, (long)&mask, 0, sizeof mask);
}

/* A signal handler that jumped out would leave the work half done, and the loader locked. */
static void work_with_signals_blocked(const struct hook_request *request)
{
    int old_errno = errno;

    if (!kernel_begin_work(true))
        return;

    uint64_t mask = block_signals();
    int unsent_fd = work(request, false);

    if (unsent_fd >= 0)
        KERNEL_CALL(SYS_close, unsent_fd);
    restore_signals(mask);
    kernel_end_work();
    errno = old_errno;
}

static bool begin_switch(void)
{
    uint32_t state = SHARED_ACQUIRE(control.state);

    if (state >= HOOKS_DISABLED)
        SHARED_STORE(control.doorbell, 0);
    if (state < HOOKS_AWAKE || state >= HOOKS_DISABLED || locals.busy_sp ||
        thread_is_vfork_child() || SHARED_LOAD(process.wiped->is_switching) ||
        __atomic_exchange_n(&process.wiped->is_switching, 1, __ATOMIC_ACQUIRE))
        return false;
    if (process_has_lost_pool())
        process_fall_asleep();
    __atomic_store_n(&control.doorbell, 0, __ATOMIC_SEQ_CST);
    return true;
}

/* dprof asks only if it sees no filter that could forbid system calls, whatever the hooks suspect.
 */
void waking_handle_pending(void)
{
    if (!begin_switch())
        return;

    struct hook_request request = control.request;
    bool is_asked = control.is_preloaded && is_valid(&request);
    bool has_only_undoing = control.state == HOOKS_ASLEEP && control.is_redirected;
    bool may_clean_up = !kernel_is_confined();

    if (is_asked)
        control.request.check = 0;
    if (is_asked || (may_clean_up &&
                     (control.state == HOOKS_STOPPING || (has_only_undoing && can_lock_loader()))))
        work_with_signals_blocked(is_asked ? &request : NULL);
    else if (has_only_undoing && may_clean_up)
        SHARED_STORE(control.doorbell, 1);
    SHARED_RELEASE(process.wiped->is_switching, 0);
}

int waking_serve(const struct hook_request *request, pthread_mutex_t *loader_lock)
{
    known_loader_lock = loader_lock;
    if (!begin_switch())
        return -1;

    int unsent_fd = -1;

    if (kernel_begin_work(true)) {
        unsent_fd = work(is_valid(request) ? request : NULL, true);
        kernel_end_work();
    }
    SHARED_RELEASE(process.wiped->is_switching, 0);
    return unsent_fd;
}

/* Another thread could be anywhere in a hook, and so could this one if it is in a signal handler.
 * The hooks then keep what they have, and take no more. */
void waking_check_limit(long limit)
{
    if ((limit != RLIMIT_AS && limit != RLIMIT_DATA) || !process.wiped || thread_is_vfork_child() ||
        !own_memory_is_excessive())
        return;
    if (!__libc_single_threaded || locals.busy_sp || !process.pool || !kernel_begin_work(true))
        return;

    uint64_t mask = block_signals();

    thread_give_up(PROGRAM_LIMITED);
    RESOURCES_CALL(sleep);
    thread_stop();
    block_bitmap_stop();
    modules_stop();
    RESOURCES_CALL(stop);
    process.pool = NULL;
    own_memory_unmap_all();
    restore_signals(mask);
    kernel_end_work();
}
