#include "preflight/own_calls.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>

#define FIXED(index) (1U << (index))
#define READ_WRITE (PROT_READ | PROT_WRITE)
#define PRIVATE_PAGES (MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE)

const struct own_call own_calls[] = {
    /* Memory. */
    {ARCH_SYS_MMAP, {0, 0, READ_WRITE, PRIVATE_PAGES, -1}, FIXED(2) | FIXED(3) | FIXED(4), true},
    {ARCH_SYS_MMAP, {0, 0, READ_WRITE, PRIVATE_PAGES | MAP_FIXED}, FIXED(2) | FIXED(3), true},
    {ARCH_SYS_MMAP, {0, 0, READ_WRITE, MAP_SHARED}, FIXED(2) | FIXED(3), false},
    {ARCH_SYS_MMAP, {0, 0, READ_WRITE, MAP_SHARED | MAP_FIXED}, FIXED(2) | FIXED(3), false},
    {SYS_munmap, {0}, 0, true},
    {SYS_mremap, {0}, 0, false},
    {SYS_mprotect, {0, 0, PROT_READ}, FIXED(2), true},
    {SYS_mprotect, {0, 0, READ_WRITE}, FIXED(2), true},
    {SYS_mprotect, {0, 0, PROT_READ | PROT_EXEC}, FIXED(2), true},
    {SYS_mprotect, {0, 0, READ_WRITE | PROT_EXEC}, FIXED(2), false},
    {SYS_madvise, {0, 0, MADV_DONTNEED}, FIXED(2), true},
    {SYS_madvise, {0, 0, MADV_NOHUGEPAGE}, FIXED(2), true},
    {SYS_madvise, {0, 0, MADV_WIPEONFORK}, FIXED(2), true},
    {SYS_madvise, {0, 0, MADV_KEEPONFORK}, FIXED(2), true},
    {SYS_mlockall, {0}, 0, true},
    {SYS_mlock2, {0}, 0, true},
    {SYS_munlock, {0}, 0, true},
    {SYS_prlimit64, {0}, FIXED(0) | FIXED(2), true},
    /* Files. */
    {SYS_openat, {AT_FDCWD, 0, O_RDONLY | O_CLOEXEC}, FIXED(0) | FIXED(2), true},
    {SYS_openat, {0}, 0, false},
    {SYS_read, {0}, 0, true},
    {SYS_pread64, {0}, 0, true},
    {SYS_close, {0}, 0, true},
    {ARCH_SYS_ACCESS, {0}, 0, true},
    {ARCH_SYS_STAT, {0}, 0, true},
    {SYS_readlinkat, {0}, 0, false},
    {SYS_getdents64, {0}, 0, false},
    {SYS_getsockopt, {0, SOL_SOCKET, SO_TYPE}, FIXED(1) | FIXED(2), false},
    {SYS_getsockname, {0}, 0, false},
    {SYS_getpeername, {0}, 0, false},
    /* Reaching dprof. */
    {SYS_lseek, {0}, 0, false},
    {SYS_fcntl, {0, F_GET_SEALS}, FIXED(1), false},
    {SYS_fcntl, {0, F_ADD_SEALS}, FIXED(1), false},
    {SYS_memfd_create, {0}, 0, false},
    {SYS_ftruncate, {0}, 0, false},
    {SYS_socket, {AF_UNIX}, FIXED(0), false},
    {SYS_connect, {0}, 0, false},
    {SYS_sendmsg, {0}, 0, false},
    /* Threads and time. */
    {SYS_getpid, {0}, 0, false},
    {SYS_gettid, {0}, 0, false},
    {SYS_getppid, {0}, 0, false},
    {SYS_tgkill, {0}, FIXED(2), false},
    {SYS_sigaltstack, {0}, FIXED(0), false},
    {SYS_rt_sigprocmask, {0}, 0, true},
    {SYS_clock_nanosleep, {CLOCK_MONOTONIC}, FIXED(0) | FIXED(1), false},
    {SYS_clock_gettime, {CLOCK_MONOTONIC}, FIXED(0), true},
    /* The rehearsal itself. */
    {SYS_clone, {0}, FIXED(0), false},
    {SYS_wait4, {0}, 0, false},
    {SYS_prctl, {PR_SET_DUMPABLE}, FIXED(0) | FIXED(1), false},
};

const size_t own_call_count = sizeof own_calls / sizeof *own_calls;

_Static_assert(sizeof own_calls / sizeof *own_calls < 64, "a word has a bit for each");

size_t own_calls_find(long number, const long arguments[OWN_CALL_ARGUMENTS])
{
    for (size_t i = 0; i < own_call_count; i++) {
        bool matches = own_calls[i].number == number;

        for (size_t j = 0; matches && j < OWN_CALL_ARGUMENTS; j++)
            matches = !(own_calls[i].fixed & FIXED(j)) || own_calls[i].arguments[j] == arguments[j];
        if (matches)
            return i;
    }
    return own_call_count;
}

static bool has_lived(long child)
{
    int status = -1;

    while (child > 0 && RAW_CALL(SYS_wait4, child, (long)&status, (long)__WCLONE) == -EINTR)
        continue;
    return status == 0;
}

/* With -1 for whatever isn't fixed, each call but clone fails or does nothing. */
static void make_all(void)
{
    for (size_t i = 0; i < own_call_count; i++) {
        long arguments[OWN_CALL_ARGUMENTS];

        for (size_t j = 0; j < OWN_CALL_ARGUMENTS; j++)
            arguments[j] = own_calls[i].fixed & FIXED(j) ? own_calls[i].arguments[j] : -1;
        if (own_calls[i].number != SYS_clone)
            raw_call(own_calls[i].number, arguments);
    }
}

bool own_calls_rehearse(void)
{
    long child = RAW_CALL(SYS_clone, 0);

    if (child == 0) {
        RAW_CALL(SYS_prctl, PR_SET_DUMPABLE);
        make_all();
        RAW_CALL(SYS_exit_group, 0);
    }
    return has_lived(child);
}
