/* The stub is copied elsewhere, so it may use no variable, constant or function of the library.
 * That is why its helpers are macros, or always inlined. */
#include "arch/stub.h"

#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "arch/machine.h"

enum {
    NAP_NS = 50000,
    MAX_NAPS = 4000,
};

#ifdef __x86_64__
#define SYSTEM_CALL(number, first, second, third, fourth)                                          \
    __extension__({                                                                                \
        long result_ = (number);                                                                   \
                                                                                                   \
        __asm__ volatile("mov $" #fourth ", %%r10d\nsyscall"                                       \
                         : "+a"(result_)                                                           \
                         : "D"((long)(first)), "S"((long)(second)), "d"((long)(third))             \
                         : "rcx", "r10", "r11", "memory", "cc");                                   \
        result_;                                                                                   \
    })

#define WIDE "64"
#define RESULT_WORD 14 /* of `registers`; the pc is two further on */
#define RESUME(call)                                                                               \
    __asm__ volatile("mov $8, %%r10d\n"                                                            \
                     "syscall\n"                                                                   \
                     "mov %%rbx, %%rsp\n"                                                          \
                     ".irp name, r15, r14, r13, r12, r11, r10, r9, r8, rdi, rsi, rbp, rbx, rdx, "  \
                     "rcx, rax\n"                                                                  \
                     "pop %%\\name\n"                                                              \
                     ".endr\n"                                                                     \
                     "popf\n"                                                                      \
                     "ret %0"                                                                      \
                     :                                                                             \
                     : "i"(ARCH_RED_ZONE_BYTES), "a"(SYS_rt_sigprocmask), "D"(SIG_SETMASK),        \
                       "S"(&(call)->signal_mask), "d"(0L), "b"((call)->registers)                  \
                     : "memory")
#else
#define SYSTEM_CALL(number, first, second, third, fourth)                                          \
    __extension__({                                                                                \
        long result_ = (number);                                                                   \
                                                                                                   \
        __asm__ volatile("int $0x80"                                                               \
                         : "+a"(result_)                                                           \
                         : "b"((long)(first)), "c"((long)(second)), "d"((long)(third)),            \
                           "S"(fourth)                                                             \
                         : "memory");                                                              \
        result_;                                                                                   \
    })

#define WIDE ""
#define RESULT_WORD 6
#define RESUME(call)                                                                               \
    __asm__ volatile("mov $8, %%esi\n"                                                             \
                     "int $0x80\n"                                                                 \
                     "mov %%edi, %%esp\n"                                                          \
                     ".irp name, edi, esi, ebp, ebx, edx, ecx, eax\n"                              \
                     "pop %%\\name\n"                                                              \
                     ".endr\n"                                                                     \
                     "popf\n"                                                                      \
                     "ret"                                                                         \
                     :                                                                             \
                     : "a"(SYS_rt_sigprocmask), "b"(SIG_SETMASK), "c"(&(call)->signal_mask),       \
                       "d"(0L), "D"((uintptr_t)(call)->registers)                                  \
                     : "memory")
#endif

#define MOVE_VECTORS(call, instruction)                                                            \
    __asm__ volatile(instruction WIDE " (%0)"                                                      \
                     :                                                                             \
                     : "r"((uintptr_t)(call)->vector_area), "a"((uint32_t)(call)->vector_mask),    \
                       "d"((uint32_t)((call)->vector_mask >> 32))                                  \
                     : "memory")

/* Unlike a sleep, ppoll leaves alone what the kernel has noted for restarting the thread's wait. */
#define TELL(call, naps, new_step, new_value)                                                      \
    do {                                                                                           \
        (call)->value = (uint64_t)(intptr_t)(new_value);                                           \
        SHARED_RELEASE((call)->step, new_step);                                                    \
        for (; SHARED_LOAD((call)->step) && (naps); (naps)--) {                                    \
            volatile long length_[2];                                                              \
                                                                                                   \
            length_[0] = 0;                                                                        \
            length_[1] = NAP_NS;                                                                   \
            SYSTEM_CALL(SYS_ppoll, 0, 0, length_, 0);                                              \
        }                                                                                          \
        if ((new_step) != STUB_DONE)                                                               \
            SHARED_STORE((call)->step, 0);                                                         \
    } while (0)
#define FUNCTION(name, address) ((__typeof__(name) *)(uintptr_t)(address))

#define STUB_CODE __attribute__((target("general-regs-only")))

/* A signal that has come while the stub ran must end the thread's wait, as it would have. */
STUB_CODE __attribute__((always_inline)) static inline void
heed_signals(const struct stub_call *call)
{
    uintptr_t *words = (uintptr_t *)(uintptr_t)call->registers;
    volatile uint64_t pending = 0;
    volatile uintptr_t action[5]; /* the kernel's: the handler and the flags come first */

    SYSTEM_CALL(SYS_rt_sigpending, &pending, sizeof pending, 0, 0);
    for (uint64_t rest = pending & ~call->signal_mask, number = 1; rest; rest >>= 1, number++) {
        action[0] = action[1] = 0;
        if ((rest & 1) && SYSTEM_CALL(SYS_rt_sigaction, number, 0, action, 8) == 0 &&
            action[0] > (uintptr_t)SIG_IGN &&
            (call->restart == STUB_ENDED_BY_ALL || !(action[1] & SA_RESTART))) {
            words[RESULT_WORD] = (uintptr_t)-EINTR;
            words[RESULT_WORD + 2] += ARCH_SYSTEM_CALL_BYTES;
            return;
        }
    }
}

/* The loader's lock keeps every module as it is. It is taken with a time limit, since its holder
 * may be waiting for a lock that this thread has. */
STUB_CODE __attribute__((section(STUB_SECTION), used, noreturn)) static void
run(struct stub_call *call)
{
    if (call->vector_mask)
        MOVE_VECTORS(call, "xsave");
    else
        MOVE_VECTORS(call, "fxsave");

    pthread_mutex_t *lock = (pthread_mutex_t *)(uintptr_t)call->loader_lock;
    int *error = FUNCTION(__errno_location, call->errno_location)();
    void **message = (void **)((uintptr_t)error + (uintptr_t)call->dlerror_offset);
    struct hook_control *found = (struct hook_control *)(uintptr_t)call->control;
    void *old_message = *message;
    int old_errno = *error;
    unsigned naps = MAX_NAPS;

    if (FUNCTION(pthread_mutex_timedlock, call->timedlock)(lock, (void *)call->deadline) == 0) {
        if (!found) {
            long fd = SYSTEM_CALL(SYS_memfd_create, call->file_name, MFD_CLOEXEC, 0, 0);
            void *handle = NULL;

            *message = NULL;
            TELL(call, naps, STUB_MADE_FILE, fd);
            for (size_t i = 0; i < 2 && !handle && call->paths[i][0]; i++) {
                handle = FUNCTION(dlopen, call->dlopen)(call->paths[i], RTLD_NOW | RTLD_NODELETE);
                if (!handle)
                    TELL(call, naps, STUB_FAILED, FUNCTION(dlerror, call->dlerror)());
            }
            SYSTEM_CALL(SYS_close, fd, 0, 0, 0);
            found = handle ? FUNCTION(dlsym, call->dlsym)(handle, call->symbol) : NULL;
            while (FUNCTION(dlerror, call->dlerror)())
                continue;
            *message = old_message;
        }
        if (found && found->serve) {
            int fd = FUNCTION(stub_server, found->serve)(&call->request, lock);

            if (fd >= 0)
                TELL(call, naps, STUB_MADE_POOL, fd);
            SYSTEM_CALL(SYS_close, fd, 0, 0, 0);
        }
        FUNCTION(pthread_mutex_unlock, call->unlock)(lock);
    }
    *error = old_errno;
    if (call->vector_mask)
        MOVE_VECTORS(call, "xrstor");
    else
        MOVE_VECTORS(call, "fxrstor");
    TELL(call, naps, STUB_DONE, found != NULL);
    if (call->restart != STUB_ENDED_BY_NONE)
        heed_signals(call);
    RESUME(call);
    __builtin_unreachable();
}
