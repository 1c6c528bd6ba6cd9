/* The hook for the calls after which a system call, or reading the processor's counter, could end
 * the program. */
#include <linux/seccomp.h>
#include <stdarg.h>
#include <sys/prctl.h>

#include "hooks/next.h"
#include "hooks/thread.h"

/* Like libc's, it passes on four arguments, however many there are. */
HOOK int prctl(int option, ...)
{
    unsigned long values[4];
    va_list rest;

    va_start(rest, option);
    for (size_t i = 0; i < sizeof values / sizeof *values; i++)
        values[i] = va_arg(rest, unsigned long);
    va_end(rest);
    if (((option == PR_SET_SECCOMP && (unsigned)values[0] == SECCOMP_MODE_STRICT) ||
         (option == PR_SET_TSC && (unsigned)values[0] == PR_TSC_SIGSEGV)) &&
        process_is_awake()) {
        thread_note_unhooked(process.program_path, PROGRAM_CONFINED, true);
        process_fall_asleep();
    }
    process.is_confined |= option == PR_SET_SECCOMP || option == PR_SET_NO_NEW_PRIVS;
    return NEXT(prctl)(option, values[0], values[1], values[2], values[3]);
}
