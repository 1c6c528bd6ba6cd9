#include "arch/system_call.h"

#include <linux/net.h>
#include <sys/syscall.h>

#include "arch/x86_64/numbers.h"
#include "procfs/remote_memory.h"

enum {
    /* Two 32-bit calls that stand for several, chosen by their first argument. */
    COMPAT_SOCKETCALL = 102,
    COMPAT_IPC = 117,
    IPC_CALL_MASK = 0xffff,
    IPC_SEMTIMEDOP = 4,
    FIRST_COMPAT_TIME64_CALL = 403,
    NONE = -1,
};

enum offset_use {
    HAS_NO_OFFSET,
    HAS_OFFSET,
    MAY_HAVE_OFFSET, /* unless it is -1 */
};

static const struct {
    enum call_name name;
    int16_t number;
    int16_t compat_number; /* its header can't be included beside the other, whose names it has */
    enum offset_use offset_use;
} calls[] = {
    {NAME_READ, SYS_read, 3, HAS_NO_OFFSET},
    {NAME_WRITE, SYS_write, 4, HAS_NO_OFFSET},
    {NAME_READ, SYS_pread64, 180, HAS_OFFSET},
    {NAME_WRITE, SYS_pwrite64, 181, HAS_OFFSET},
    {NAME_READV, SYS_readv, 145, HAS_NO_OFFSET},
    {NAME_WRITEV, SYS_writev, 146, HAS_NO_OFFSET},
    {NAME_READV, SYS_preadv, 333, HAS_OFFSET},
    {NAME_WRITEV, SYS_pwritev, 334, HAS_OFFSET},
    {NAME_READV, SYS_preadv2, 378, MAY_HAVE_OFFSET},
    {NAME_WRITEV, SYS_pwritev2, 379, MAY_HAVE_OFFSET},
    {NAME_RECVFROM, SYS_recvfrom, 371, HAS_NO_OFFSET},
    {NAME_SENDTO, SYS_sendto, 369, HAS_NO_OFFSET},
    {NAME_RECVMSG, SYS_recvmsg, 372, HAS_NO_OFFSET},
    {NAME_SENDMSG, SYS_sendmsg, 370, HAS_NO_OFFSET},
    {NAME_RECVMMSG, SYS_recvmmsg, 337, HAS_NO_OFFSET},
    {NAME_RECVMMSG, NONE, 417, HAS_NO_OFFSET},
    {NAME_SENDMMSG, SYS_sendmmsg, 345, HAS_NO_OFFSET},
    {NAME_ACCEPT, SYS_accept, NONE, HAS_NO_OFFSET},
    {NAME_ACCEPT, SYS_accept4, 364, HAS_NO_OFFSET},
    {NAME_CONNECT, SYS_connect, 362, HAS_NO_OFFSET},
    {NAME_SENDFILE, SYS_sendfile, 187, HAS_NO_OFFSET},
    {NAME_SENDFILE, NONE, 239, HAS_NO_OFFSET},
    {NAME_SPLICE, SYS_splice, 313, HAS_NO_OFFSET},
    {NAME_COPY_FILE_RANGE, SYS_copy_file_range, 377, HAS_NO_OFFSET},
    {NAME_GETRANDOM, SYS_getrandom, 355, HAS_NO_OFFSET},
    {NAME_IO_GETEVENTS, SYS_io_getevents, 247, HAS_NO_OFFSET},
    {NAME_IO_GETEVENTS, SYS_io_pgetevents, 385, HAS_NO_OFFSET},
    {NAME_IO_GETEVENTS, NONE, 416, HAS_NO_OFFSET},
    {NAME_IO_URING_ENTER, SYSCALL_IO_URING_ENTER, 426, HAS_NO_OFFSET},
    {NAME_EPOLL_WAIT, SYS_epoll_wait, 256, HAS_NO_OFFSET},
    {NAME_EPOLL_WAIT, SYS_epoll_pwait, 319, HAS_NO_OFFSET},
    {NAME_EPOLL_PWAIT2, SYSCALL_EPOLL_PWAIT2, 441, HAS_NO_OFFSET},
    {NAME_SIGTIMEDWAIT, SYS_rt_sigtimedwait, 177, HAS_NO_OFFSET},
    {NAME_SIGTIMEDWAIT, NONE, 421, HAS_NO_OFFSET},
    {NAME_SEMTIMEDOP, SYS_semtimedop, 420, HAS_NO_OFFSET},
    {NAME_FALLOCATE, SYS_fallocate, 324, HAS_NO_OFFSET},
    {NAME_CLOSE, SYS_close, 6, HAS_NO_OFFSET},
};

static void decode_socket_call(struct system_call *decoded)
{
    static const enum call_name names[SYS_SENDMMSG + 1] = {
        [SYS_RECV] = NAME_RECVFROM,     [SYS_RECVFROM] = NAME_RECVFROM,
        [SYS_SEND] = NAME_SENDTO,       [SYS_SENDTO] = NAME_SENDTO,
        [SYS_RECVMSG] = NAME_RECVMSG,   [SYS_SENDMSG] = NAME_SENDMSG,
        [SYS_RECVMMSG] = NAME_RECVMMSG, [SYS_SENDMMSG] = NAME_SENDMMSG,
        [SYS_ACCEPT] = NAME_ACCEPT,     [SYS_ACCEPT4] = NAME_ACCEPT,
        [SYS_CONNECT] = NAME_CONNECT};
    uint32_t block[PROCFS_CALL_ARGUMENTS] = {0};

    if (decoded->arguments[0] >= ARRAY_COUNT(names) ||
        !remote_memory_read(decoded->tid, decoded->arguments[1], block, sizeof block))
        return;
    decoded->name = names[decoded->arguments[0]];
    decoded->has_argument_block = true;
    for (size_t i = 0; i < PROCFS_CALL_ARGUMENTS; i++)
        decoded->arguments[i] = block[i];
}

struct system_call system_call_decode(pid_t pid, pid_t tid, const struct blocked_call *call,
                                      bool is_compat)
{
    struct system_call decoded = {.pid = pid,
                                  .tid = tid,
                                  .word_bytes = is_compat ? sizeof(uint32_t) : sizeof(uint64_t),
                                  .time_bytes = is_compat && call->number < FIRST_COMPAT_TIME64_CALL
                                                    ? sizeof(uint32_t)
                                                    : sizeof(uint64_t)};

    memcpy(decoded.arguments, call->arguments, sizeof decoded.arguments);
    for (size_t i = 0; call->number >= 0 && i < ARRAY_COUNT(calls); i++) {
        if (call->number != (is_compat ? calls[i].compat_number : calls[i].number))
            continue;
        decoded.name = calls[i].name;
        decoded.is_positioned =
            calls[i].offset_use == HAS_OFFSET ||
            (calls[i].offset_use == MAY_HAVE_OFFSET && (int32_t)call->arguments[3] != -1);
    }
    if (is_compat && call->number == COMPAT_SOCKETCALL)
        decode_socket_call(&decoded);
    if (is_compat && call->number == COMPAT_IPC &&
        (call->arguments[0] & IPC_CALL_MASK) == IPC_SEMTIMEDOP) {
        decoded.name = NAME_SEMTIMEDOP;
        decoded.arguments[3] = call->arguments[5];
    }
    return decoded;
}
