/* The system calls that a stop can disturb, told apart in the same way for every word size. */
#ifndef DPROF_ARCH_SYSTEM_CALL_H
#define DPROF_ARCH_SYSTEM_CALL_H

#include "procfs/task.h"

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

#endif
