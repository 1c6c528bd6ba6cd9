#include "hooks/filters.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "hooks/connect.h"
#include "hooks/kernel.h"

#define COUNT_KEY "\nSeccomp_filters:"

static uint32_t count_filters(void)
{
    char text[KERNEL_PAGE_BYTES] = "";
    long fd = syscall(SYS_openat, AT_FDCWD, "/proc/self/status", O_RDONLY | O_CLOEXEC);

    if (fd < 0)
        return 0;
    syscall(SYS_read, fd, text, sizeof text - 1);
    syscall(SYS_close, fd);

    const char *line = strstr(text, COUNT_KEY);

    return line ? (uint32_t)strtoul(line + strlen(COUNT_KEY), NULL, 10) : 0;
}

/* With arguments of 0, these fail or do nothing. */
static _Noreturn void rehearse(void)
{
    static const long others[] = {SYS_getpid,         SYS_gettid,         SYS_getppid,
                                  SYS_tgkill,         SYS_readlinkat,     SYS_getsockopt,
                                  SYS_getsockname,    SYS_getpeername,    SYS_sigaltstack,
                                  SYS_rt_sigprocmask, SYS_clock_nanosleep};

    syscall(SYS_prctl, PR_SET_DUMPABLE, 0L, 0L, 0L, 0L);
    connect_rehearse();
    for (size_t i = 0; i < sizeof others / sizeof *others; i++)
        syscall(others[i], 0L, 0L, 0L, 0L, 0L, 0L);
    _exit(0);
}

/* The child sends no signal when it ends, so the program never hears of it. */
uint32_t filters_count_harmless(void)
{
    uint32_t count = count_filters();
    long child = count ? syscall(SYS_clone, 0L, 0L, 0L, 0L, 0L) : -1;
    int status = -1;

    if (child == 0)
        rehearse();
    while (child > 0 && syscall(SYS_wait4, child, &status, __WCLONE, NULL) < 0 && errno == EINTR)
        continue;
    return status == 0 ? count : 0;
}
