/* The hooks for sockets: their addresses, connections, and what is sent and received. */
#include <netinet/in.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>

#include "hooks/bind/next.h"
#include "hooks/io/descriptors.h"
#include "hooks/io/io_record.h"
#include "hooks/io/io_state.h"

/* Both families have their port in the same place. The kernel chooses one for 0. */
HOOK int bind(int fd, __CONST_SOCKADDR_ARG address, socklen_t length)
{
    int result = NEXT(bind)(fd, address, length);
    const struct sockaddr_in *internet = address.__sockaddr_in__;

    if (result != 0 || !descriptors_want_names())
        return result;
    if ((internet->sin_family == AF_INET || internet->sin_family == AF_INET6) &&
        !internet->sin_port && naming_can_ask())
        naming_by_asking(fd);
    else
        naming_by_address(fd, NAMING_BOUND, internet, length);
    return result;
}

static bool has_read_address(int cause)
{
    return cause == EINPROGRESS || cause == ECONNREFUSED || cause == ETIMEDOUT || cause == ENOENT ||
           cause == EINTR || cause == EAGAIN || cause == ENETUNREACH || cause == EHOSTUNREACH;
}

HOOK int connect(int fd, __CONST_SOCKADDR_ARG address, socklen_t length)
{
    uint64_t start = io_record_begin();
    int result = NEXT(connect)(fd, address, length);

    if (!start)
        return result;
    if ((result == 0 || has_read_address(errno)) && descriptors_want_names())
        naming_by_address(fd, NAMING_CONNECTED, address.__sockaddr__, length);
    io_record_end(ARCH_OWN_FRAME(), start, fd, HOOK_IO_CONNECT, result < 0 ? -errno : 0);
    return result;
}

HOOK int accept(int fd, __SOCKADDR_ARG address, socklen_t *length)
{
    return DESCRIPTORS_OPENED(IO_RECORD(NEXT(accept)(fd, address, length), fd, HOOK_IO_ACCEPT, 0),
                              naming_as_copy(opened, fd));
}

HOOK int accept4(int fd, __SOCKADDR_ARG address, socklen_t *length, int flags)
{
    return DESCRIPTORS_OPENED(
        IO_RECORD(NEXT(accept4)(fd, address, length, flags), fd, HOOK_IO_ACCEPT, 0),
        naming_as_copy(opened, fd));
}

/* A peek takes nothing from the socket. */
#define RECEIVING_HOOK(name, parameters, arguments)                                                \
    IO_RECORD_HOOK(ssize_t, name, HOOK_IO_READ, (flags & MSG_PEEK) ? 0 : result, parameters,       \
                   arguments)

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the fortified names */
ssize_t __recv_chk(int fd, void *bytes, size_t size, size_t room, int flags);
ssize_t __recvfrom_chk(int fd, void *bytes, size_t size, size_t room, int flags,
                       __SOCKADDR_ARG address, socklen_t *length);
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

RECEIVING_HOOK(recv, (int fd, void *bytes, size_t size, int flags), (fd, bytes, size, flags))
RECEIVING_HOOK(__recv_chk, (int fd, void *bytes, size_t size, size_t room, int flags),
               (fd, bytes, size, room, flags))
RECEIVING_HOOK(recvfrom,
               (int fd, void *bytes, size_t size, int flags, __SOCKADDR_ARG address,
                socklen_t *length),
               (fd, bytes, size, flags, address, length))
RECEIVING_HOOK(__recvfrom_chk,
               (int fd, void *bytes, size_t size, size_t room, int flags, __SOCKADDR_ARG address,
                socklen_t *length),
               (fd, bytes, size, room, flags, address, length))

static void note_received_descriptors(const struct arch_frame *frame, struct msghdr *message)
{
    int fd;

    for (struct cmsghdr *part = message->msg_control ? CMSG_FIRSTHDR(message) : NULL; part;
         part = CMSG_NXTHDR(message, part)) {
        if (part->cmsg_level != SOL_SOCKET || part->cmsg_type != SCM_RIGHTS)
            continue;
        for (size_t at = 0; CMSG_LEN(at + sizeof fd) <= part->cmsg_len; at += sizeof fd) {
            memcpy(&fd, CMSG_DATA(part) + at, sizeof fd);
            if (descriptors_note_open(frame, fd))
                naming_by_asking(fd);
        }
    }
}

HOOK ssize_t recvmsg(int fd, struct msghdr *message, int flags)
{
    ssize_t size = IO_RECORD(NEXT(recvmsg)(fd, message, flags), fd, HOOK_IO_READ,
                             flags & MSG_PEEK ? 0 : result);

    if (size >= 0)
        note_received_descriptors(ARCH_OWN_FRAME(), message);
    return size;
}

static long sum_lengths(const struct mmsghdr *messages, int count)
{
    long size = 0;

    while (count--)
        size += (long)messages[count].msg_len;
    return size;
}

HOOK int recvmmsg(int fd, struct mmsghdr *messages, unsigned count, int flags,
                  struct timespec *limit)
{
    int received = IO_RECORD(NEXT(recvmmsg)(fd, messages, count, flags, limit), fd, HOOK_IO_READ,
                             flags & MSG_PEEK ? 0 : sum_lengths(messages, result));

    for (int i = 0; i < received; i++)
        note_received_descriptors(ARCH_OWN_FRAME(), &messages[i].msg_hdr);
    return received;
}

/* Names an unconnected socket, when it sends elsewhere than last time. Returns `size`. */
static long note_sent(int fd, const void *address, socklen_t length, long size)
{
    uint32_t key = (uint32_t)fd;

    if (!address || length > sizeof(struct sockaddr_storage) || !thread_own())
        return size;
    for (socklen_t i = 0; i < length; i++)
        key = key * 31 + ((const uint8_t *)address)[i];
    if (key != IO_STATE(locals.thread)->sent_key && descriptors_want_names())
        naming_by_address(fd, NAMING_SENT, address, length);
    IO_STATE(locals.thread)->sent_key = key;
    return size;
}

IO_RECORD_HOOK(ssize_t, send, HOOK_IO_WRITE, result,
               (int fd, const void *bytes, size_t size, int flags), (fd, bytes, size, flags))
IO_RECORD_HOOK(ssize_t, sendto, HOOK_IO_WRITE, note_sent(fd, address.__sockaddr__, length, result),
               (int fd, const void *bytes, size_t size, int flags, __CONST_SOCKADDR_ARG address,
                socklen_t length),
               (fd, bytes, size, flags, address, length))
IO_RECORD_HOOK(ssize_t, sendmsg, HOOK_IO_WRITE,
               note_sent(fd, message->msg_name, message->msg_namelen, result),
               (int fd, const struct msghdr *message, int flags), (fd, message, flags))

static long note_all_sent(int fd, const struct mmsghdr *messages, int count)
{
    static const sa_family_t several = HOOK_SEVERAL_PEERS;
    const struct msghdr *first = &messages->msg_hdr;

    for (int i = 1; first->msg_name && i < count; i++) {
        const struct msghdr *other = &messages[i].msg_hdr;

        if (!other->msg_name || other->msg_namelen != first->msg_namelen ||
            memcmp(other->msg_name, first->msg_name,
                   MIN(first->msg_namelen, sizeof(struct sockaddr_storage))) != 0)
            return note_sent(fd, &several, sizeof several, sum_lengths(messages, count));
    }
    return note_sent(fd, first->msg_name, first->msg_namelen, sum_lengths(messages, count));
}

IO_RECORD_HOOK(int, sendmmsg, HOOK_IO_WRITE, result ? note_all_sent(fd, messages, result) : 0,
               (int fd, struct mmsghdr *messages, unsigned count, int flags),
               (fd, messages, count, flags))
