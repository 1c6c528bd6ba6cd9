#include "arch/system_call.h"

#include <linux/futex.h>
#include <linux/net.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "procfs/remote_memory.h"

enum {
    /* Two 32-bit calls that stand for several, chosen by their first argument. */
    COMPAT_SOCKETCALL = 102,
    COMPAT_IPC = 117,
    IPC_CALL_MASK = 0xffff,
    IPC_SEMTIMEDOP = 4,
    FIRST_COMPAT_TIME64_CALL = 403,
    /* Older headers lack these two. */
    SYSCALL_IO_URING_ENTER = 426,
    SYSCALL_EPOLL_PWAIT2 = 441,
    NONE = -1,
};

/* The 32-bit header can't be included beside the other, whose names it has. */
static const struct known_call {
    int16_t number;
    int16_t compat_numbers[2]; /* 0 for none; i386 has a second form for wider times or offsets */
    enum call_class class;
    enum call_name name;
} calls[] = {
    {SYS_read, {3}, CLASS_TRANSFER, NAME_READ},
    {SYS_write, {4}, CLASS_TRANSFER, NAME_WRITE},
    {SYS_readv, {145}, CLASS_TRANSFER, NAME_READV},
    {SYS_writev, {146}, CLASS_TRANSFER, NAME_WRITEV},
    {SYS_pread64, {180}, CLASS_TRANSFER, NAME_READ},
    {SYS_pwrite64, {181}, CLASS_TRANSFER, NAME_WRITE},
    {SYS_preadv, {333}, CLASS_TRANSFER, NAME_READV},
    {SYS_pwritev, {334}, CLASS_TRANSFER, NAME_WRITEV},
    {SYS_preadv2, {378}, CLASS_TRANSFER, NAME_READV},
    {SYS_pwritev2, {379}, CLASS_TRANSFER, NAME_WRITEV},
    {SYS_recvfrom, {371}, CLASS_TRANSFER, NAME_RECVFROM},
    {SYS_recvmsg, {372}, CLASS_TRANSFER, NAME_RECVMSG},
    {SYS_recvmmsg, {337, 417}, CLASS_TRANSFER, NAME_RECVMMSG},
    {SYS_sendto, {369}, CLASS_TRANSFER, NAME_SENDTO},
    {SYS_sendmsg, {370}, CLASS_TRANSFER, NAME_SENDMSG},
    {SYS_sendmmsg, {345}, CLASS_TRANSFER, NAME_SENDMMSG},
    {SYS_connect, {362}, CLASS_TRANSFER, NAME_CONNECT},
    {SYS_sendfile, {187, 239}, CLASS_TRANSFER, NAME_SENDFILE},
    {SYS_splice, {313}, CLASS_TRANSFER, NAME_SPLICE},
    {SYS_tee, {315}, CLASS_TRANSFER, NAME_OTHER},
    {SYS_vmsplice, {316}, CLASS_TRANSFER, NAME_OTHER},
    {SYS_copy_file_range, {377}, CLASS_TRANSFER, NAME_COPY_FILE_RANGE},
    {SYS_fsync, {118}, CLASS_TRANSFER, NAME_OTHER},
    {SYS_fdatasync, {148}, CLASS_TRANSFER, NAME_OTHER},
    {SYS_syncfs, {344}, CLASS_TRANSFER, NAME_OTHER},
    {SYS_sync_file_range, {314}, CLASS_TRANSFER, NAME_OTHER},
    {SYS_fallocate, {324}, CLASS_TRANSFER, NAME_FALLOCATE},
    {SYS_ftruncate, {93, 194}, CLASS_TRANSFER, NAME_OTHER},
    {SYS_getdents64, {220}, CLASS_TRANSFER, NAME_OTHER},
    {SYS_ioctl, {54}, CLASS_TRANSFER, NAME_OTHER},
    {SYS_accept, {0}, CLASS_ACCEPT, NAME_ACCEPT},
    {SYS_accept4, {364}, CLASS_ACCEPT, NAME_ACCEPT},
    {SYS_flock, {143}, CLASS_FILE_LOCK, NAME_OTHER},
    {SYS_fcntl, {55, 221}, CLASS_FILE_LOCK, NAME_OTHER},
    {SYS_io_getevents, {247}, CLASS_ASYNC_IO, NAME_IO_GETEVENTS},
    {SYS_io_pgetevents, {385, 416}, CLASS_ASYNC_IO, NAME_IO_GETEVENTS},
    {SYS_poll, {168}, CLASS_POLL, NAME_OTHER},
    {SYS_ppoll, {309, 414}, CLASS_POLL, NAME_OTHER},
    {SYS_select, {82, 142}, CLASS_EVENTS, NAME_OTHER},
    {SYS_pselect6, {308, 413}, CLASS_EVENTS, NAME_OTHER},
    {SYS_epoll_wait, {256}, CLASS_EVENTS, NAME_EPOLL_WAIT},
    {SYS_epoll_pwait, {319}, CLASS_EVENTS, NAME_EPOLL_WAIT},
    {SYSCALL_EPOLL_PWAIT2, {441}, CLASS_EVENTS, NAME_EPOLL_PWAIT2},
    {SYSCALL_IO_URING_ENTER, {426}, CLASS_EVENTS, NAME_IO_URING_ENTER},
    {SYS_futex, {240, 422}, CLASS_FUTEX, NAME_OTHER},
    {SYS_semop, {0}, CLASS_SEMAPHORE, NAME_OTHER},
    {SYS_semtimedop, {420}, CLASS_SEMAPHORE, NAME_SEMTIMEDOP},
    {SYS_nanosleep, {162}, CLASS_TIMER, NAME_OTHER},
    {SYS_clock_nanosleep, {267, 407}, CLASS_TIMER, NAME_OTHER},
    {SYS_pause, {29}, CLASS_SIGNAL, NAME_OTHER},
    {SYS_rt_sigsuspend, {179}, CLASS_SIGNAL, NAME_OTHER},
    {SYS_rt_sigtimedwait, {177, 421}, CLASS_SIGNAL, NAME_SIGTIMEDWAIT},
    {SYS_wait4, {7, 114}, CLASS_CHILD, NAME_OTHER},
    {SYS_waitid, {284}, CLASS_CHILD, NAME_OTHER},
    {NONE, {COMPAT_SOCKETCALL}, CLASS_SOCKET_CALL, NAME_OTHER},
    {SYS_getrandom, {355}, CLASS_OTHER, NAME_GETRANDOM},
    {SYS_close, {6}, CLASS_OTHER, NAME_CLOSE},
};

static struct known_call find_call(long number, bool is_compat)
{
    for (size_t i = 0; number >= (is_compat ? 1 : 0) && i < ARRAY_COUNT(calls); i++)
        if (is_compat ? calls[i].compat_numbers[0] == number || calls[i].compat_numbers[1] == number
                      : calls[i].number == number)
            return calls[i];
    return (struct known_call){NONE, {0}, CLASS_OTHER, NAME_OTHER};
}

enum call_class arch_call_class(long number, bool is_compat)
{
    return find_call(number, is_compat).class;
}

static bool has_offset(long number, const uint64_t *arguments)
{
    if (number == SYS_preadv2 || number == SYS_pwritev2)
        return (int32_t)arguments[3] != -1;
    return number == SYS_pread64 || number == SYS_pwrite64 || number == SYS_preadv ||
           number == SYS_pwritev;
}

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
    struct known_call known = find_call(call->number, is_compat);
    struct system_call decoded = {.pid = pid,
                                  .tid = tid,
                                  .name = known.name,
                                  .word_bytes = is_compat ? sizeof(uint32_t) : sizeof(uint64_t),
                                  .time_bytes = is_compat && call->number < FIRST_COMPAT_TIME64_CALL
                                                    ? sizeof(uint32_t)
                                                    : sizeof(uint64_t),
                                  .is_positioned = has_offset(known.number, call->arguments)};

    memcpy(decoded.arguments, call->arguments, sizeof decoded.arguments);
    if (known.class == CLASS_SOCKET_CALL)
        decode_socket_call(&decoded);
    if (is_compat && call->number == COMPAT_IPC &&
        (call->arguments[0] & IPC_CALL_MASK) == IPC_SEMTIMEDOP) {
        decoded.name = NAME_SEMTIMEDOP;
        decoded.arguments[3] = call->arguments[5];
    }
    return decoded;
}

static bool is_restart(long number, bool is_compat)
{
    return number == (is_compat ? ARCH_COMPAT_RESTART_SYSCALL : SYS_restart_syscall);
}

/* The kernel leaves the scheduler's own functions, such as a sleep's, out of a wait channel. */
long arch_call_before_restart(pid_t pid, pid_t tid, long number, bool is_compat)
{
    char channel[64];

    if (!is_restart(number, is_compat) ||
        !procfs_read_wait_channel(pid, tid, channel, sizeof channel))
        return number;

    long old = strstr(channel, "futex")  ? SYS_futex
               : strstr(channel, "poll") ? SYS_poll
                                         : SYS_clock_nanosleep;

    return is_compat ? find_call(old, false).compat_numbers[0] : old;
}

/* Only sleeps, polls and timed futex waits go on as restart_syscall. */
bool arch_call_is_plain_wait(const struct blocked_call *call, bool is_compat)
{
    const uint64_t *arguments = call->arguments;
    struct known_call known = find_call(call->number, is_compat);

    switch (known.class) {
    case CLASS_TRANSFER:
        return known.number == SYS_read || known.number == SYS_readv ||
               (known.number == SYS_recvfrom && !(arguments[3] & MSG_WAITALL)) ||
               (known.number == SYS_recvmsg && !(arguments[2] & MSG_WAITALL));
    case CLASS_SOCKET_CALL:
        return arguments[0] == SYS_ACCEPT || arguments[0] == SYS_ACCEPT4;
    case CLASS_EVENTS:
        return call->number != SYSCALL_IO_URING_ENTER;
    case CLASS_FUTEX:
        return (arguments[1] & FUTEX_CMD_MASK) == FUTEX_WAIT ||
               (arguments[1] & FUTEX_CMD_MASK) == FUTEX_WAIT_BITSET;
    case CLASS_ACCEPT:
    case CLASS_POLL:
    case CLASS_TIMER:
    case CLASS_SIGNAL:
    case CLASS_CHILD:
        return true;
    default:
        return is_restart(call->number, is_compat);
    }
}

/* Each puts the number of sigreturn or rt_sigreturn in a register, and makes that call. */
bool arch_is_signal_return(const uint8_t code[ARCH_SIGNAL_RETURN_BYTES])
{
    static const uint8_t endings[][6] = {
        {0x0f, 0, 0, 0, 0x0f, 0x05}, {0x77, 0, 0, 0, 0xcd, 0x80}, {0xad, 0, 0, 0, 0xcd, 0x80}};

    for (size_t i = 0; i < ARRAY_COUNT(endings); i++)
        if (memmem(code, ARCH_SIGNAL_RETURN_BYTES, endings[i], sizeof endings[i]))
            return true;
    return false;
}
