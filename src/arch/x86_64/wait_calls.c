#include "arch/wait_calls.h"

#include <linux/futex.h>
#include <linux/net.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "arch/x86_64/numbers.h"

static const struct {
    enum call_class class;
    int16_t number;
    int16_t compat_numbers[2]; /* i386 has a second form for wider times or offsets */
} calls[] = {
    {CLASS_TRANSFER, SYS_read, {3}},
    {CLASS_TRANSFER, SYS_write, {4}},
    {CLASS_TRANSFER, SYS_readv, {145}},
    {CLASS_TRANSFER, SYS_writev, {146}},
    {CLASS_TRANSFER, SYS_pread64, {180}},
    {CLASS_TRANSFER, SYS_pwrite64, {181}},
    {CLASS_TRANSFER, SYS_preadv, {333}},
    {CLASS_TRANSFER, SYS_pwritev, {334}},
    {CLASS_TRANSFER, SYS_preadv2, {378}},
    {CLASS_TRANSFER, SYS_pwritev2, {379}},
    {CLASS_TRANSFER, SYS_recvfrom, {371}},
    {CLASS_TRANSFER, SYS_recvmsg, {372}},
    {CLASS_TRANSFER, SYS_recvmmsg, {337, 417}},
    {CLASS_TRANSFER, SYS_sendto, {369}},
    {CLASS_TRANSFER, SYS_sendmsg, {370}},
    {CLASS_TRANSFER, SYS_sendmmsg, {345}},
    {CLASS_TRANSFER, SYS_connect, {362}},
    {CLASS_TRANSFER, SYS_sendfile, {187, 239}},
    {CLASS_TRANSFER, SYS_splice, {313}},
    {CLASS_TRANSFER, SYS_tee, {315}},
    {CLASS_TRANSFER, SYS_vmsplice, {316}},
    {CLASS_TRANSFER, SYS_copy_file_range, {377}},
    {CLASS_TRANSFER, SYS_fsync, {118}},
    {CLASS_TRANSFER, SYS_fdatasync, {148}},
    {CLASS_TRANSFER, SYS_syncfs, {344}},
    {CLASS_TRANSFER, SYS_sync_file_range, {314}},
    {CLASS_TRANSFER, SYS_fallocate, {324}},
    {CLASS_TRANSFER, SYS_ftruncate, {93, 194}},
    {CLASS_TRANSFER, SYS_getdents64, {220}},
    {CLASS_TRANSFER, SYS_ioctl, {54}},
    {CLASS_ACCEPT, SYS_accept, {364}},
    {CLASS_ACCEPT, SYS_accept4, {364}},
    {CLASS_FILE_LOCK, SYS_flock, {143}},
    {CLASS_FILE_LOCK, SYS_fcntl, {55, 221}},
    {CLASS_ASYNC_IO, SYS_io_getevents, {247}},
    {CLASS_ASYNC_IO, SYS_io_pgetevents, {385, 416}},
    {CLASS_POLL, SYS_poll, {168}},
    {CLASS_POLL, SYS_ppoll, {309, 414}},
    {CLASS_EVENTS, SYS_select, {82, 142}},
    {CLASS_EVENTS, SYS_pselect6, {308, 413}},
    {CLASS_EVENTS, SYS_epoll_wait, {256}},
    {CLASS_EVENTS, SYS_epoll_pwait, {319}},
    {CLASS_EVENTS, SYSCALL_EPOLL_PWAIT2, {441}},
    {CLASS_EVENTS, SYSCALL_IO_URING_ENTER, {426}},
    {CLASS_FUTEX, SYS_futex, {240, 422}},
    {CLASS_SEMAPHORE, SYS_semop, {420}},
    {CLASS_SEMAPHORE, SYS_semtimedop, {420}},
    {CLASS_TIMER, SYS_nanosleep, {162}},
    {CLASS_TIMER, SYS_clock_nanosleep, {267, 407}},
    {CLASS_SIGNAL, SYS_pause, {29}},
    {CLASS_SIGNAL, SYS_rt_sigsuspend, {179}},
    {CLASS_SIGNAL, SYS_rt_sigtimedwait, {177, 421}},
    {CLASS_CHILD, SYS_wait4, {7, 114}},
    {CLASS_CHILD, SYS_waitid, {284}},
    {CLASS_SOCKET_CALL, -1, {102}},
};

enum call_class arch_call_class(long number, bool is_compat)
{
    if (number < 0 || (is_compat && !number))
        return CLASS_OTHER;
    for (size_t i = 0; i < ARRAY_COUNT(calls); i++)
        if (is_compat ? calls[i].compat_numbers[0] == number || calls[i].compat_numbers[1] == number
                      : calls[i].number == number)
            return calls[i].class;
    return CLASS_OTHER;
}

static bool is_call(const struct blocked_call *call, bool is_compat, long number,
                    long compat_number)
{
    return call->number == (is_compat ? compat_number : number);
}

/* Only sleeps, polls and timed futex waits go on as restart_syscall. */
bool arch_call_is_plain_wait(const struct blocked_call *call, bool is_compat)
{
    const uint64_t *arguments = call->arguments;

    switch (arch_call_class(call->number, is_compat)) {
    case CLASS_TRANSFER:
        return is_call(call, is_compat, SYS_read, 3) || is_call(call, is_compat, SYS_readv, 145) ||
               (is_call(call, is_compat, SYS_recvfrom, 371) && !(arguments[3] & MSG_WAITALL)) ||
               (is_call(call, is_compat, SYS_recvmsg, 372) && !(arguments[2] & MSG_WAITALL));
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
        return is_call(call, is_compat, SYS_restart_syscall, 0);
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
