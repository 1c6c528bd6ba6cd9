#include "hooks/calls/instrumented.h"

#include <pthread.h>

#include "hooks/bind/next.h"
#include "hooks/calls/paths.h"

enum {
    MIN_GUEST_STACK_BYTES = 4096,
    GUEST_FRAME_BYTES = 1024, /* that the first function there is taken to have at most */
    CALIBRATION_ROUNDS = 16,
    CALIBRATION_CALLS = 64,
    CALIBRATION_CALLER = 1,
    CALIBRATION_CALLEE = 2,
    MAX_JITTER_CYCLES = 1000,
    UNALLOCATED_KEYS = 32, /* glibc keeps the values of so many in the thread's descriptor */
};

typedef void instrument(void *function, void *site);

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the compilers' names */
HOOK instrument __cyg_profile_func_enter, __cyg_profile_func_exit;
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

/* As in struct open_call. */
struct event {
    uintptr_t function;
    uintptr_t site;
    uintptr_t sp;
    uintptr_t pc;
};

static struct {
    /* Of a library of the program's own, which gets every call too. */
    instrument *next_enter;
    instrument *next_exit;
    bool is_quick; /* there is none, and the clock is the processor's counter */
    /* What a pair of hooks adds to the time of the callee, and to that of the caller. */
    uint32_t callee_cost;
    uint32_t caller_cost;
    bool is_prepared;
    bool has_key;
    pthread_key_t key;
} state;

static instrument *find_other(const char *name)
{
    struct definition next = next_find(name);

    return next.module == next_find(NEXT_LIBC_SYMBOL).module ? NULL : next.address;
}

void instrumented_start(void)
{
    state.next_enter = find_other("__cyg_profile_func_enter");
    state.next_exit = find_other("__cyg_profile_func_exit");
    next_find_or_withdraw((const char *[]){"__cxa_begin_catch"}, 1, NULL);
}

/* Charges the time since the last event to the running function. */
static inline void advance_to(struct paths *paths, uint64_t now, uint32_t cost)
{
    uint64_t length = now - paths->last - cost;
    struct path_entry *entry = paths->top->entry;

    paths->last = now;
    paths->clock += length;
    SHARED_STORE(paths->head->last, now);
    SHARED_RELEASE(entry->self, SHARED_LOAD(entry->self) + length);
}

static void advance(struct paths *paths, uint32_t cost)
{
    advance_to(paths, process_loose_timestamp(), cost);
}

static inline void close_top(struct paths *paths)
{
    const struct open_call *call = paths->top--;
    uint64_t length = paths->clock - call->start;

    if ((int64_t)length > (int64_t)SHARED_LOAD(call->entry->longest))
        SHARED_STORE(call->entry->longest, length);
    /* Its hooks were quicker than calibrated, which must not shorten the calls around it. */
    if (__builtin_expect((int64_t)length < -MAX_JITTER_CYCLES, 0))
        paths->clock = call->start;
}

static bool is_on_stack(const struct thread *thread, const struct paths *paths, uintptr_t sp)
{
    const struct open_call *host = paths->host;

    return sp - thread->stack.low < thread->stack.high - thread->stack.low &&
           !(host && host <= paths->top && host->sp == paths->host_sp && sp > host->sp &&
             sp <= paths->guest_sp);
}

/* Code on another stack, such as a signal handler or a fiber, runs within the thread's own calls.
 */
static bool is_below(const struct thread *thread, const struct paths *paths,
                     const struct open_call *call, uintptr_t sp)
{
    bool is_own = is_on_stack(thread, paths, sp);

    return call > paths->calls &&
           (is_on_stack(thread, paths, call->sp) == is_own ? call->sp < sp : is_own);
}

static void close_below(const struct thread *thread, struct paths *paths, uintptr_t sp)
{
    while (is_below(thread, paths, paths->top, sp))
        close_top(paths);
}

/* A call that begins far up in the frame of an open one is on a stack that is an array there. */
static void find_guest_stack(const struct thread *thread, struct paths *paths, uintptr_t sp)
{
    const struct open_call *host = NULL;

    for (const struct open_call *call = paths->top; is_below(thread, paths, call, sp); call--)
        host = is_on_stack(thread, paths, call->sp) ? call : host;
    if (!host || sp - host->sp < MIN_GUEST_STACK_BYTES)
        return;
    paths->host = host;
    paths->host_sp = host->sp;
    paths->guest_sp = sp + GUEST_FRAME_BYTES;
}

/* An open call can share a new one's stack pointer only if the new one is inlined into it. */
static void close_abandoned(const struct thread *thread, struct paths *paths,
                            const struct event *event)
{
    if (paths->top->sp != event->sp) {
        find_guest_stack(thread, paths, event->sp);
        close_below(thread, paths, event->sp);
    }
    for (const struct open_call *call = paths->top; call->sp == event->sp; call--)
        while ((call->site != event->site || call->pc == event->pc) && paths->top >= call)
            close_top(paths);
}

static inline void push(struct paths *paths, const struct event *event, const struct path *path)
{
    struct open_call *call = ++paths->top;

    call->function = event->function;
    call->sp = event->sp;
    call->pc = event->pc;
    call->site = event->site;
    call->start = paths->clock;
    paths_place(paths, call, path);
}

static void open_call(struct thread *thread, struct paths *paths, const struct event *event)
{
    advance(paths, state.caller_cost);
    if (event->sp >= paths->top->sp)
        close_abandoned(thread, paths, event);

    const struct path *path = paths_search(paths, paths->top->children_id, event->function);

    if (path->id <= paths->first_id)
        path = paths_add(thread, paths, event->function);
    SHARED_ADD(path->entry->count, 1);
    if (paths->top < paths->calls + PATHS_MAX_OPEN)
        push(paths, event, path);
    paths_publish(paths);
}

/* A function may jump to the hook in place of returning, and its frame is gone by then. */
static inline bool ends_top(const struct open_call *top, const struct event *event)
{
    return top->function == event->function &&
           (event->pc == event->site ? top->sp < event->sp && top[-1].sp >= event->sp
                                     : top->sp == event->sp);
}

/* It finds no call for a function that was entered before the hooks woke. */
static void close_by_searching(const struct thread *thread, struct paths *paths,
                               const struct event *event)
{
    bool is_too_deep = paths->top == paths->calls + PATHS_MAX_OPEN && event->sp < paths->top->sp;

    close_below(thread, paths, event->sp);
    if (is_too_deep || event->pc == event->site)
        return;
    for (const struct open_call *call = paths->top; call > paths->calls; call--) {
        if (call->function == event->function && call->site == event->site) {
            while (paths->top >= call)
                close_top(paths);
            return;
        }
    }
}

/* As thread_begin, for a thread that has made instrumented calls. */
static struct thread *begin_if_known(void)
{
    struct thread *thread = process_wants(COLLECTED_CALLS) && PATHS_OWN && !thread_is_interrupted()
                                ? thread_begin(false)
                                : NULL;

    if (!thread || paths_of(thread))
        return thread;
    thread_end(thread);
    return NULL;
}

void instrumented_jump(uintptr_t sp, bool leaves_inlined)
{
    struct thread *thread = PATHS_OWN && !locals.busy_sp ? begin_if_known() : NULL;
    struct paths *paths = PATHS_OWN;

    if (!thread)
        return;
    advance(paths, 0);
    while (sp == UINTPTR_MAX && paths->top > paths->calls)
        close_top(paths);
    close_below(thread, paths, sp);
    while (leaves_inlined && paths->top > paths->calls && paths->top->sp == paths->top[-1].sp)
        close_top(paths);
    paths_publish(paths);
    thread_end(thread);
}

/* exit, pthread_exit and cancellation leave calls open. */
static void end_thread(void *value)
{
    (void)value;
    instrumented_jump(UINTPTR_MAX, true);
}

static __attribute__((destructor)) void end_process(void)
{
    end_thread(NULL);
}

/* Returns the time that the pairs of hooks took, and gives the callee's part of it. */
static __attribute__((noinline)) uint64_t time_calls(uint64_t *callee_length)
{
    instrument *volatile enter = __cyg_profile_func_enter;
    instrument *volatile leave = __cyg_profile_func_exit;

    enter((void *)CALIBRATION_CALLEE, NULL);

    const struct paths *paths = PATHS_OWN;
    const struct path_entry *entry = paths->top->entry;
    uint64_t start = paths->clock;
    uint64_t self = SHARED_LOAD(entry->self);

    for (int i = 0; i < CALIBRATION_CALLS; i++) {
        leave((void *)CALIBRATION_CALLEE, NULL);
        enter((void *)CALIBRATION_CALLEE, NULL);
    }
    *callee_length = SHARED_LOAD(entry->self) - self;
    start = paths->clock - start;
    leave((void *)CALIBRATION_CALLEE, NULL);
    return start;
}

/* The quickest round has had no interruption. */
static void calibrate(void)
{
    uint64_t least = UINT64_MAX;
    uint64_t callee_part = 0;

    __cyg_profile_func_enter((void *)CALIBRATION_CALLER, NULL);
    for (int round = 0; PATHS_OWN && round < CALIBRATION_ROUNDS; round++) {
        uint64_t callee_length;
        uint64_t length = time_calls(&callee_length);

        if (length < least && callee_length && callee_length < length) {
            least = length;
            callee_part = callee_length;
        }
    }
    __cyg_profile_func_exit((void *)CALIBRATION_CALLER, NULL);
    if (!callee_part)
        return;
    SHARED_STORE(state.callee_cost, (uint32_t)(callee_part / CALIBRATION_CALLS));
    SHARED_STORE(state.caller_cost, (uint32_t)((least - callee_part) / CALIBRATION_CALLS));
}

static __attribute__((noinline)) void prepare_thread(void)
{
    if (!__atomic_exchange_n(&state.is_prepared, true, __ATOMIC_RELAXED)) {
        SHARED_RELEASE(state.has_key, pthread_key_create(&state.key, end_thread) == 0 &&
                                          state.key < UNALLOCATED_KEYS);
        calibrate();
    }
    if (SHARED_ACQUIRE(state.has_key))
        pthread_setspecific(state.key, &state);
}

static void record_entry(const struct event *event)
{
    bool is_quick =
        !state.next_enter && !state.next_exit && (process.setting.flags & HOOK_USES_COUNTER);

    if (SHARED_LOAD(state.is_quick) != is_quick)
        SHARED_STORE(state.is_quick, is_quick);
    if (!PATHS_OWN)
        prepare_thread();

    struct thread *thread = thread_begin(false);
    struct paths *paths = thread ? paths_of(thread) : NULL;

    if (paths)
        open_call(thread, paths, event);
    else if (thread)
        thread_count_drop(thread->buffer.slot, false);
    if (thread)
        thread_end(thread);
}

static __attribute__((noinline)) void enter_slowly(void *function, void *site, uintptr_t sp,
                                                   uintptr_t pc)
{
    if (process_wants(COLLECTED_CALLS)) {
        if (thread_is_interrupted())
            thread_defer(
                (struct hook_record){.type = HOOK_LONE_CALL, .address = (uintptr_t)function});
        else
            record_entry(&(struct event){(uintptr_t)function, (uintptr_t)site, sp, pc});
    }
    if (state.next_enter && (uintptr_t)function >= PATH_FIRST_FUNCTION)
        state.next_enter(function, site);
}

static __attribute__((noinline)) void exit_slowly(void *function, void *site, uintptr_t sp,
                                                  uintptr_t pc)
{
    struct event event = {(uintptr_t)function, (uintptr_t)site, sp, pc};
    struct thread *thread = begin_if_known();

    if (thread) {
        advance(PATHS_OWN, state.callee_cost);
        if (ends_top(PATHS_OWN->top, &event))
            close_top(PATHS_OWN);
        else
            close_by_searching(thread, PATHS_OWN, &event);
        paths_publish(PATHS_OWN);
        thread_end(thread);
    }
    if (state.next_exit && event.function >= PATH_FIRST_FUNCTION)
        state.next_exit(function, site);
}

/* As thread_begin, for the usual event, which needs no call. Any other gets NULL. */
static inline __attribute__((always_inline)) struct thread *begin_quickly(void)
{
    if (__builtin_expect(locals.busy_sp || !SHARED_LOAD(state.is_quick), 0))
        return NULL;
    thread_set_busy(true);

    struct thread *thread = locals.thread;

    if (__builtin_expect(thread->locals != &locals, 0)) {
        thread_set_busy(false);
        return NULL;
    }
    if (__builtin_expect(buffer_try_begin(&thread->buffer) && paths_are_current(thread), 1))
        return thread;
    thread_leave(thread);
    return NULL;
}

void __cyg_profile_func_enter(void *function, void *site)
{
    struct thread *thread = begin_quickly();
    struct event event = {(uintptr_t)function, (uintptr_t)site, ARCH_CALLER_STACK(function),
                          (uintptr_t)__builtin_return_address(0)};

    if (thread) {
        struct paths *paths = PATHS_OWN;
        const struct open_call *top = paths->top;
        const struct path *path = paths_search(paths, top->children_id, event.function);

        if (__builtin_expect(event.sp < top->sp && path->id > paths->first_id &&
                                 top < paths->calls + PATH_MAX_DEPTH - 1,
                             1)) {
            advance_to(paths, timestamp_read(true, false), state.caller_cost);
            SHARED_ADD(path->entry->count, 1);
            push(paths, &event, path);
            paths_publish(paths);
            thread_end(thread);
            return;
        }
        thread_leave(thread);
    }
    enter_slowly(function, site, event.sp, event.pc);
}

void __cyg_profile_func_exit(void *function, void *site)
{
    struct thread *thread = begin_quickly();
    struct event event = {(uintptr_t)function, (uintptr_t)site, ARCH_CALLER_STACK(function),
                          (uintptr_t)__builtin_return_address(0)};

    if (thread) {
        struct paths *paths = PATHS_OWN;

        if (__builtin_expect(ends_top(paths->top, &event), 1)) {
            advance_to(paths, timestamp_read(true, false), state.callee_cost);
            close_top(paths);
            paths_publish(paths);
            thread_end(thread);
            return;
        }
        thread_leave(thread);
    }
    exit_slowly(function, site, event.sp, event.pc);
}
