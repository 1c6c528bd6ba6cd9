/* The hooks for calls by number. They watch for a program that confines itself or limits its
 * memory, for one that opens what libc can't, releases what libc acquired or runs another, and for
 * asynchronous I/O. Like libc's, they pass on all the arguments that there could be. */
#include <errno.h>
#include <linux/seccomp.h>
#include <stdarg.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "hooks/bind/next.h"
#include "hooks/core/sandbox.h"
#include "hooks/io/descriptors.h"
#include "hooks/io/native_aio.h"
#include "hooks/io/uring.h"
#include "hooks/lifecycle/waking.h"

static void enter_strict_mode(void)
{
    sandbox_lose_clock();
    sandbox_lose_calls();
}

/* Both come before the call, and return whether it installs a filter. libseccomp asks for strict
 * mode with flags, which fails, to learn whether the call exists. */
static bool watch_seccomp(long operation, long flags)
{
    if ((unsigned)operation == SECCOMP_SET_MODE_STRICT && !(unsigned)flags)
        enter_strict_mode();
    return (unsigned)operation == SECCOMP_SET_MODE_FILTER;
}

static bool watch_prctl(int option, long value)
{
    if (option == PR_SET_NO_NEW_PRIVS)
        sandbox_expect();
    else if (option == PR_SET_SECCOMP && (unsigned)value == SECCOMP_MODE_STRICT)
        enter_strict_mode();
    else if (option == PR_SET_TSC && (unsigned)value == PR_TSC_SIGSEGV)
        sandbox_lose_clock();
    else if (option == PR_SET_SYSCALL_USER_DISPATCH && value != PR_SYS_DISPATCH_OFF)
        sandbox_lose_calls();
    return option == PR_SET_SECCOMP && (unsigned)value == SECCOMP_MODE_FILTER;
}

static long pass_on(long number, const long *values)
{
    return NEXT(syscall)(number, values[0], values[1], values[2], values[3], values[4], values[5]);
}

/* Once the kernel has taken the filter, it is known to be readable. A result above 0 is a listener,
 * or else a thread that has refused it, in which case believing in it does no harm. */
static long install_filter(long number, const long *values)
{
    sandbox_before_filter(number == SYS_seccomp && (values[1] & SECCOMP_FILTER_FLAG_TSYNC));

    long result = pass_on(number, values);

    sandbox_after_filter(result >= 0 ? (const struct sock_fprog *)values[2] : NULL);
    return result;
}

static void take_arguments(va_list rest, long *values, size_t count)
{
    for (size_t i = 0; i < count; i++)
        values[i] = va_arg(rest, long);
}

HOOK int prctl(int option, ...)
{
    long values[4];
    va_list rest;

    va_start(rest, option);
    take_arguments(rest, values, sizeof values / sizeof *values);
    va_end(rest);
    if (watch_prctl(option, values[0]))
        return (int)install_filter(SYS_prctl,
                                   (long[6]){option, values[0], values[1], values[2], values[3]});
    return NEXT(prctl)(option, values[0], values[1], values[2], values[3]);
}

/* It has a frame of its own, since a 32-bit compiler realigns that of `syscall`. */
static __attribute__((noinline)) long call_aio(long number, const long *values)
{
    long noted = number == SYS_io_submit
                     ? native_aio_note_requests(ARCH_OWN_FRAME(), (void *)values[2], values[1])
                     : 0;
    long result = pass_on(number, values);

    if (number == SYS_io_submit)
        native_aio_note_taken((void *)values[2], noted, result < 0 ? -errno : result);
    else
        native_aio_note_events((void *)values[3], result);
    return result;
}

static __attribute__((noinline)) long open_by_number(long number, const long *values)
{
    return DESCRIPTORS_OPENED((int)pass_on(number, values), naming_by_asking(opened));
}

static __attribute__((noinline)) long copy_by_number(long number, const long *values)
{
    int fd = (int)values[0];
    int copy = (int)pass_on(number, values);

    return copy == fd ? copy : DESCRIPTORS_OPENED(copy, naming_as_copy(opened, fd));
}

static long set_limit(long number, const long *values)
{
    long result = pass_on(number, values);

    if (result == 0 && (number == SYS_setrlimit || values[2]))
        waking_check_limit((int)values[number == SYS_prlimit64]);
    return result;
}

HOOK long syscall(long number, ...)
{
    long values[6];
    va_list rest;

    va_start(rest, number);
    take_arguments(rest, values, sizeof values / sizeof *values);
    va_end(rest);
    if ((number == SYS_seccomp && watch_seccomp(values[0], values[1])) ||
        (number == SYS_prctl && watch_prctl((int)values[0], values[1])))
        return install_filter(number, values);
    if (number == SYS_close)
        descriptors_note_close(0, (int)values[0], (int)values[0]);
    if (number == SYS_close_range && !((unsigned)values[2] & CLOSE_RANGE_CLOEXEC))
        descriptors_note_close(0, (unsigned)values[0], (unsigned)values[1]);
    if (number == SYS_io_uring_setup)
        uring_announce();
    switch (number) {
    case SYS_io_submit:
    case SYS_io_getevents:
    case SYS_io_pgetevents:
        return NATIVE_AIO_IS_IN_LIBRARY ? pass_on(number, values) : call_aio(number, values);
    case SYS_execve:
        return execve((const char *)values[0], (char **)values[1], (char **)values[2]);
    case SYS_execveat:
        return execveat((int)values[0], (const char *)values[1], (char **)values[2],
                        (char **)values[3], (int)values[4]);
    case SYS_openat2:
    case SYS_pidfd_open:
        return open_by_number(number, values);
#ifdef SYS_dup2
    case SYS_dup2:
#endif
    case SYS_dup3:
        return copy_by_number(number, values);
    case SYS_munmap:
        return munmap((void *)values[0], (size_t)values[1]);
    case SYS_mlockall:
        return mlockall((int)values[0]);
    case SYS_setrlimit:
    case SYS_prlimit64:
        return set_limit(number, values);
    default:
        return pass_on(number, values);
    }
}
