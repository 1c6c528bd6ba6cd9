/* The hooks for calls by number. They watch for a program that confines itself, after which a
 * system call or a reading of the processor's counter could end it, for one that closes what libc
 * opened, and for asynchronous I/O. Like libc's, they pass on all the arguments that there could
 * be. */
#include <linux/seccomp.h>
#include <stdarg.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "hooks/descriptors.h"
#include "hooks/native_aio.h"
#include "hooks/next.h"
#include "hooks/rings.h"

static void confine(bool loses_counter)
{
    thread_announce();
    process.is_confined = true;
    control.request.check = 0;
    if (loses_counter) {
        thread_note_program(process.program_path, PROGRAM_CONFINED, true);
        process_fall_asleep();
        SHARED_STORE(control.state, HOOKS_BARRED);
    }
}

static void watch_control(long option, long value)
{
    if (option == PR_SET_SECCOMP || option == PR_SET_NO_NEW_PRIVS)
        confine(option == PR_SET_SECCOMP && (unsigned)value == SECCOMP_MODE_STRICT);
    else if (option == PR_SET_TSC && (unsigned)value == PR_TSC_SIGSEGV)
        confine(true);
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
    watch_control(option, values[0]);
    return NEXT(prctl)(option, values[0], values[1], values[2], values[3]);
}

/* It has a frame of its own, since a 32-bit compiler realigns that of `syscall`. */
static __attribute__((noinline)) long call_aio(long number, const long *values)
{
    if (number == SYS_io_submit)
        native_aio_note_requests(ARCH_OWN_FRAME(), (void *)values[2], values[1]);

    long result =
        NEXT(syscall)(number, values[0], values[1], values[2], values[3], values[4], values[5]);

    if (number == SYS_io_submit)
        native_aio_note_taken((void *)values[2], values[1], result < 0 ? -errno : result);
    else
        native_aio_note_events((void *)values[3], result);
    return result;
}

/* libseccomp asks for strict mode with flags, which fails, to learn whether the call exists. */
HOOK long syscall(long number, ...)
{
    long values[6];
    va_list rest;

    va_start(rest, number);
    take_arguments(rest, values, sizeof values / sizeof *values);
    va_end(rest);
    if (number == SYS_close)
        descriptors_note_close(0, (int)values[0], (int)values[0]);
    else if (number == SYS_close_range && !((unsigned)values[2] & CLOSE_RANGE_CLOEXEC))
        descriptors_note_close(0, (unsigned)values[0], (unsigned)values[1]);
    else if ((number == SYS_dup2 || number == SYS_dup3) && !thread_is_vfork_child())
        naming_forget((int)values[1], (int)values[1]);
    else if (number == SYS_seccomp && (unsigned)values[0] <= SECCOMP_SET_MODE_FILTER)
        confine((unsigned)values[0] == SECCOMP_SET_MODE_STRICT && !(unsigned)values[1]);
    else if (number == SYS_prctl)
        watch_control((int)values[0], values[1]);
    else if (number == SYS_io_uring_setup)
        rings_announce();
    else if ((number == SYS_io_submit || number == SYS_io_getevents ||
              number == SYS_io_pgetevents) &&
             !locals.is_in_libaio)
        return call_aio(number, values);
    return NEXT(syscall)(number, values[0], values[1], values[2], values[3], values[4], values[5]);
}
