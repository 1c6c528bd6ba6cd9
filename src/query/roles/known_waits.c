#include "query/roles/known_waits.h"

#include "base/text.h"
#include "query/tree/wrappers.h"

enum {
    MAX_NAMES = 12,
    MAX_DISTANCE = 40, /* from the leaf */
    ENTRY_NOT_LOOKED_UP = 0,
    ENTRY_NONE = 1,
    ENTRY_FIRST = 2,
};

/* Of the functions in a stack, one for a lock decides, unless it is weak. Otherwise the outermost
 * does. An entry without a purpose only passes a wait on, and so is no site. */
struct known_wait {
    const char *names[MAX_NAMES]; /* how they start, after any underscores and a "<" */
    const char *lock_kind;
    const char *module; /* if set, how the name of the function's module starts */
    const char *caller; /* likewise for its caller's; "" for any of the program's */
    enum wait_purpose purpose;
    bool is_weak;
    bool is_parking; /* as in struct wait_meaning */
    bool is_near;    /* it also calls the program back, so none of that may lie in between */
    bool is_far;     /* it passes a wait on even through functions that have no names */
    bool is_by_site; /* as in struct wait_meaning */
    bool is_channel; /* as in struct wait_meaning */
    bool is_site;    /* it is the program's own */
};

#define LOCK(kind, ...) .purpose = PURPOSE_LOCK, .lock_kind = (kind), .names = {__VA_ARGS__}
#define WORK(...) .purpose = PURPOSE_WORK, .names = {__VA_ARGS__}
#define EITHER(...) .purpose = PURPOSE_EITHER, .names = {__VA_ARGS__}
#define PASSES(...) .names = {__VA_ARGS__}

static const struct known_wait table[] = {
    /* Python's interpreter has no other condition variable than that of the GIL. */
    {LOCK("gil", "take_gil", "PyEval_RestoreThread", "PyEval_AcquireThread"), .is_by_site = true},
    {LOCK("gil", "pthread_cond_timedwait"), .caller = "python", .is_by_site = true},
    {LOCK("gil", "pthread_cond_timedwait"), .caller = "libpython", .is_by_site = true},
    {EITHER("PyThread_acquire_lock", "PyParkingLot_Park", "PySemaphore_Wait")},

    /* The C library */
    {LOCK("mutex", "pthread_mutex_", "mtx_lock", "mtx_timedlock")},
    {LOCK("rwlock", "pthread_rwlock_")},
    {LOCK("barrier", "pthread_barrier_wait")},
    {LOCK("once", "pthread_once", "call_once"), .is_near = true},
    {WORK("pthread_cond_", "cnd_wait", "cnd_timedwait", "pthread_join", "pthread_clockjoin",
          "pthread_timedjoin", "thrd_join")},
    {WORK("nanosleep", "clock_nanosleep", "usleep", "epoll_wait", "epoll_pwait", "sigtimedwait")},
    {EITHER("sem_wait", "sem_timedwait", "sem_clockwait", "new_sem_wait", "do_futex_wait")},

    /* C++ */
    {LOCK("futex", "std::__atomic_wait", "std::__detail::__platform_wait"), .is_weak = true},
    {EITHER("std::counting_semaphore", "std::__atomic_semaphore", "std::latch",
            "std::__atomic_futex_unsigned")},
    {LOCK("mutex", "absl::Mutex::Lock", "absl::Mutex::ReaderLock"), .is_by_site = true},

    /* OpenMP. A worker between parallel regions waits at the same barrier as one within a region.
     */
    {LOCK("openmp", ""), .module = "libgomp", .caller = "", .is_near = true},
    {EITHER(""), .module = "libgomp", .is_near = true},
    {LOCK("openmp", "kmpc_critical", "kmpc_barrier", "omp_set_lock"), .is_by_site = true},

    /* Rust */
    {LOCK("mutex", "std::sys::sync::mutex::", "std::sys::unix::locks::futex_mutex::",
          "std::sys::unix::locks::futex::Mutex::")},
    {LOCK("rwlock", "std::sys::sync::rwlock::", "std::sys::unix::locks::futex_rwlock::")},
    {LOCK("once", "std::sys::sync::once::"), .is_near = true},
    {LOCK("barrier", "std::sync::barrier::")},
    {LOCK("mutex", "parking_lot::raw_mutex::"), .is_by_site = true},
    {LOCK("rwlock", "parking_lot::raw_rwlock::"), .is_by_site = true},
    {WORK("std::sync::mpmc::", "std::sync::mpsc::"), .is_near = true, .is_channel = true},
    {WORK("std::sys::sync::condvar::", "std::sys::unix::locks::futex_condvar::",
          "std::sync::poison::condvar::", "std::sync::condvar::", "crossbeam_channel::",
          "parking_lot::condvar::", "rayon_core::sleep::", "tokio::runtime::park::"),
     .is_near = true},
    {EITHER("std::thread::park",
            "std::sys::sync::thread_parking::", "std::thread::functions::park")},

    /* HotSpot */
    {LOCK("monitor", "ObjectMonitor::enter", "ObjectMonitor::ReenterI", "ObjectMonitor::EnterI"),
     .is_by_site = true, .is_site = true},
    {WORK("PosixSemaphore::", "Semaphore::wait")},
    {EITHER("Unsafe_Park", "Parker::park")},

    /* libuv, and so Node.js */
    {WORK("uv_sem_wait", "uv_cond_")},
    {EITHER("v8::internal::FutexEmulation::Wait")},

    /* Go */
    {LOCK("mutex", "runtime.lock2", "runtime.lock")},
    {WORK("runtime.notesleep", "runtime.notetsleep")},

    /* PostgreSQL */
    {LOCK("lock", "ProcSleep", "LWLockAcquire", "LWLockWaitForVar", "LockBufferForCleanup",
          "ProcWaitForSignal", "s_lock"),
     .is_by_site = true, .is_site = true},
    {PASSES("WaitEventSetWait", "WaitLatch", "PGSemaphoreLock"), .is_far = true},

    /* Redis's main thread holds a mutex of each I/O thread that it has no work for. */
    {WORK("IOThreadMain"), .is_parking = true, .is_near = true, .is_site = true},

    /* MariaDB and MySQL */
    {LOCK("lock", "lock_wait(", "lock_wait_suspend_thread", "MDL_wait::timed_wait",
          "wait_for_lock"),
     .is_by_site = true, .is_site = true},

    /* Standard libraries that are linked into the program */
    {PASSES("std::", "core::", "alloc::", "runtime.", "syscall.", "internal/", "os.", "parking_lot",
            "lock_api::")},
    {PASSES("libc_", "GI_", "lll_", "futex", "syscall", "timedwait", "IO_")},
};

_Static_assert(ARRAY_COUNT(table) + ENTRY_FIRST <= UINT8_MAX, "an entry's number fits a byte");

/* A C++ template's name starts with its return type. */
static bool has_name(const struct known_wait *entry, const char *name)
{
    const char *space = name[0] == '<' ? NULL : memchr(name, ' ', strcspn(name, "<("));

    name = space ? space + 1 : name + strspn(name, "_<");
    name += text_starts_with(name, "GI_") ? strlen("GI_") : 0;
    name += strspn(name, "_");
    for (size_t i = 0; i < MAX_NAMES && entry->names[i]; i++)
        if (text_starts_with(name, entry->names[i]))
            return true;
    return false;
}

static bool has_caller(const struct known_wait *entry, const struct call_tree *tree, uint32_t node)
{
    const struct call_node *nodes = tree->nodes.items;
    uint32_t parent = nodes[node].parent;

    if (!entry->caller || !parent)
        return !entry->caller;
    if (*entry->caller)
        return text_starts_with(call_tree_module_name(tree, nodes[parent].function), entry->caller);
    return wrappers_role_at(tree, parent) == ROLE_PROGRAM &&
           call_tree_function_of(tree, parent)->module != call_tree_function_of(tree, node)->module;
}

/* Returns the first from that one on that has the function's name and module, or the table's end.
 */
static size_t find_entry(const struct call_tree *tree, uint32_t function, size_t first)
{
    while (first < ARRAY_COUNT(table) &&
           !((!table[first].module ||
              text_starts_with(call_tree_module_name(tree, function), table[first].module)) &&
             has_name(&table[first], call_tree_function_name(tree, function))))
        first++;
    return first;
}

static const struct known_wait *entry_at(struct known_waits *known, const struct call_tree *tree,
                                         uint32_t node)
{
    uint32_t function = tree->nodes.items[node].function;

    vec_resize(&known->entries, tree->functions.count);

    uint8_t *number = &known->entries.items[function];

    if (*number == ENTRY_NOT_LOOKED_UP) {
        size_t first = find_entry(tree, function, 0);

        *number = first < ARRAY_COUNT(table) ? (uint8_t)(ENTRY_FIRST + first) : ENTRY_NONE;
    }
    if (*number == ENTRY_NONE)
        return NULL;

    size_t index = *number - ENTRY_FIRST;

    while (index < ARRAY_COUNT(table) && !has_caller(&table[index], tree, node))
        index = find_entry(tree, function, index + 1);
    return index < ARRAY_COUNT(table) ? &table[index] : NULL;
}

/* If the program has no such function, the one that the search starts from stands for it. */
static uint32_t find_site(struct known_waits *known, const struct call_tree *tree, uint32_t start)
{
    uint32_t root = start;

    for (uint32_t node = start; node; node = tree->nodes.items[node].parent) {
        if (wrappers_is_own(tree, node) && !entry_at(known, tree, node))
            return node;
        root = node;
    }
    return wrappers_role_at(tree, root) == ROLE_PROGRAM &&
                   strcmp(call_tree_name_at(tree, root), "_start") != 0
               ? root
               : start;
}

struct wait_meaning known_waits_read(struct known_waits *known, const struct call_tree *tree,
                                     uint32_t leaf, bool is_futex)
{
    const struct known_wait *decisive = NULL;
    uint32_t outermost = wrappers_find_call(tree, leaf);
    uint32_t inner = leaf;
    bool has_passed_program = !is_futex; /* which may have left no frame */
    bool is_site = false;
    size_t distance = 0;

    for (uint32_t node = leaf; node && distance++ < MAX_DISTANCE;
         node = tree->nodes.items[node].parent) {
        const struct known_wait *entry = entry_at(known, tree, node);

        has_passed_program |= !entry && wrappers_is_own(tree, node);
        if (!entry || (entry->is_near ? has_passed_program : !entry->purpose && !entry->is_far))
            continue;
        inner = outermost = node;
        is_site = entry->is_site;
        if (entry->purpose &&
            (!decisive || decisive->purpose != PURPOSE_LOCK || decisive->is_weak ||
             entry->purpose == PURPOSE_LOCK || entry->is_parking))
            decisive = entry;
    }

    uint32_t site = is_site ? inner : find_site(known, tree, inner);

    return (struct wait_meaning){.purpose = decisive ? decisive->purpose : PURPOSE_UNKNOWN,
                                 .lock_kind = decisive ? decisive->lock_kind : NULL,
                                 .is_by_site = decisive && decisive->is_by_site,
                                 .is_parking = decisive && decisive->is_parking,
                                 .is_own_site =
                                     wrappers_is_own(tree, site) && !entry_at(known, tree, site),
                                 .is_channel = decisive && decisive->is_channel,
                                 .site = site == inner ? outermost : site};
}
