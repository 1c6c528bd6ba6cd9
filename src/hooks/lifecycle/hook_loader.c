/* The hooks for the loader's functions, through which a program can get round the other hooks. The
 * loader goes by its caller's address, so most of these jump there. */
#include <dlfcn.h>
#include <string.h>

#include "hooks/bind/allocator.h"
#include "hooks/bind/bindings.h"
#include "hooks/bind/next.h"
#include "hooks/bind/redirect.h"
#include "hooks/core/thread.h"
#include "hooks/heap/heap_detours.h"
#include "hooks/pool/connect.h"
#include "hooks/sys/kernel.h"

/* Sleeping hooks do this work too, since the program keeps what it looks up. */
static bool can_work(void)
{
    process_is_awake();

    uint32_t state = SHARED_ACQUIRE(control.state);

    return state >= HOOKS_AWAKE && state < HOOKS_DISABLED;
}

/* A look-up in libc's own handle, after RTLD_NEXT or under RTLD_DEEPBIND passes a preloaded library
 * by. Most brief programs make none, and so don't pay for this. */
static void cover_look_ups(void)
{
    static bool is_done;

    if (SHARED_LOAD(is_done) || !can_work())
        return;
    if (!__atomic_exchange_n(&is_done, true, __ATOMIC_RELAXED) && control.is_preloaded) {
        redirect_symbols();
        if (!allocator.is_plain && !allocator.is_hidden)
            heap_detours_add_libc(next_find(NEXT_LIBC_SYMBOL).module, LM_ID_BASE);
    }
}

/* Nothing in another namespace can be called before it has been looked up. The program's own
 * look-up follows, and replaces what these leave for dlerror. */
static void cover_namespace(void *handle)
{
    Lmid_t namespace_id = LM_ID_BASE;
    struct dl_find_object libc;

    if (!SHARED_LOAD(process.has_namespaces) || handle == RTLD_DEFAULT || handle == RTLD_NEXT)
        return;

    int old_errno = errno;

    if (dlinfo(handle, RTLD_DI_LMID, &namespace_id) == 0 && namespace_id != LM_ID_BASE &&
        _dl_find_object(NEXT(dlsym)(handle, NEXT_LIBC_SYMBOL), &libc) == 0 && can_work())
        heap_detours_add_libc(libc.dlfo_link_map, (size_t)namespace_id);
    errno = old_errno;
}

/* The system's libraries stay where they are. */
static void offer(const char *path)
{
    if (!path || !strchr(path, '/') || !strncmp(path, "/usr/", strlen("/usr/")) ||
        !strncmp(path, "/lib", strlen("/lib")) || !process_is_awake() || !kernel_begin_work(false))
        return;
    connect_offer_library(&process.setting, process.header, path);
    kernel_end_work();
}

static __attribute__((used)) void *prepare_dlopen(const char *path)
{
    cover_look_ups();
    offer(path);
    return (void *)NEXT(dlopen);
}

static __attribute__((used)) void *prepare_dlmopen(Lmid_t namespace_id)
{
    cover_look_ups();
    if (namespace_id != LM_ID_BASE &&
        !__atomic_exchange_n(&process.has_namespaces, true, __ATOMIC_RELAXED))
        thread_note((struct hook_record){.type = HOOK_NAMESPACE});
    return (void *)NEXT(dlmopen);
}

#define LOOK_UP_HOOK(name)                                                                         \
    static __attribute__((used)) void *prepare_##name(void *handle)                                \
    {                                                                                              \
        cover_look_ups();                                                                          \
        cover_namespace(handle);                                                                   \
        return (void *)NEXT(name);                                                                 \
    }                                                                                              \
    ARCH_DEFINE_JUMP(name, prepare_##name)

/* A program may ask which library a function is from, as when it wants libc's path. */
HOOK int dladdr(const void *address, Dl_info *info)
{
    cover_look_ups();

    const struct binding *binding = bindings_find_hook((uintptr_t)address);
    int result = NEXT(dladdr)(binding ? (const void *)binding->real : address, info);

    if (result && binding) {
        info->dli_sname = binding->name;
        info->dli_saddr = (void *)address;
    }
    return result;
}

ARCH_DEFINE_JUMP(dlopen, prepare_dlopen);
ARCH_DEFINE_JUMP(dlmopen, prepare_dlmopen);
LOOK_UP_HOOK(dlsym);
LOOK_UP_HOOK(dlvsym);
