/* What a system call waits for, and which ones a stop can disturb, for every word size. */
#ifndef DPROF_ARCH_SYSTEM_CALL_H
#define DPROF_ARCH_SYSTEM_CALL_H

#include "arch/machine.h"
#include "procfs/task.h"

enum {
    SYSTEM_CALL_NUMBERS = 1024, /* every valid one is lower */
};

enum call_class {
    CLASS_OTHER,
    CLASS_TRANSFER,    /* data, on the descriptor in its first argument */
    CLASS_ACCEPT,      /* a connection to that descriptor */
    CLASS_FILE_LOCK,   /* a lock on that descriptor */
    CLASS_SOCKET_CALL, /* the first argument picks a call, and the second points to its own */
    CLASS_ASYNC_IO,    /* requests that were submitted earlier */
    CLASS_POLL,        /* an array of struct pollfd, and its length */
    CLASS_EVENTS,      /* any of many descriptors */
    CLASS_FUTEX,
    CLASS_SEMAPHORE,
    CLASS_TIMER,
    CLASS_SIGNAL,
    CLASS_CHILD,
};

/* Each stands for the calls whose first arguments are laid out as its own. */
enum call_name {
    NAME_OTHER,
    NAME_READ,
    NAME_WRITE,
    NAME_READV,
    NAME_WRITEV,
    NAME_RECVFROM,
    NAME_SENDTO,
    NAME_RECVMSG,
    NAME_SENDMSG,
    NAME_RECVMMSG,
    NAME_SENDMMSG,
    NAME_ACCEPT,
    NAME_CONNECT,
    NAME_SENDFILE,
    NAME_SPLICE,
    NAME_COPY_FILE_RANGE,
    NAME_GETRANDOM,
    NAME_IO_GETEVENTS,
    NAME_IO_URING_ENTER,
    NAME_EPOLL_WAIT,
    NAME_EPOLL_PWAIT2,
    NAME_SIGTIMEDWAIT,
    NAME_SEMTIMEDOP,
    NAME_FALLOCATE,
    NAME_CLOSE,
};

struct system_call {
    pid_t pid;
    pid_t tid;
    enum call_name name;
    uint64_t arguments[PROCFS_CALL_ARGUMENTS];
    size_t word_bytes;
    size_t time_bytes;       /* of each member of its struct timespec */
    bool is_positioned;      /* it has an offset, as pread does */
    bool has_argument_block; /* they are in memory, to which its second register points */
};

struct system_call system_call_decode(pid_t pid, pid_t tid, const struct blocked_call *call,
                                      bool is_compat);
/* `is_compat` picks the numbers of 32-bit code. A name lasts for ever, and is "syscall_N" for a
 * call that the kernel's headers lacked when dprof was built. One thread asks for names. */
const char *system_call_name(long number, bool is_compat);
enum call_class arch_call_class(long number, bool is_compat);
/* After a stop, some waits go on as restart_syscall, with their old arguments. For a thread that is
 * blocked in that, this gives the number of the old call, or of its like. Any other number stays.
 */
long arch_call_before_restart(pid_t pid, pid_t tid, long number, bool is_compat);
/* Whether it is a wait that has done nothing yet, so that a stop can't cut it short. */
bool arch_call_is_plain_wait(const struct blocked_call *call, bool is_compat);
/* Whether the code at a caller's frame is what a signal handler returns to. */
bool arch_is_signal_return(const uint8_t code[ARCH_SIGNAL_RETURN_BYTES]);

#endif
