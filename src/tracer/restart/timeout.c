#include "tracer/restart/timeout.h"

#include <errno.h>
#include <sys/socket.h>
#include <termios.h>

#include "base/clock.h"
#include "base/os/io.h"
#include "procfs/remote_memory.h"
#include "tracer/restart/open_file.h"

enum {
    MAX_SECONDS = INT32_MAX,
};

#define TERMINAL_STEP_NS (100 * NS_PER_MS)

static struct timeout of_length(uint64_t seconds, uint64_t rest_ns, int64_t result)
{
    if (seconds > MAX_SECONDS)
        return (struct timeout){.kind = TIMEOUT_NONE};
    return (struct timeout){TIMEOUT_KNOWN, seconds * NS_PER_S + rest_ns, result};
}

/* 32-bit code leaves the upper half of a wide count of nanoseconds undefined. */
static struct timeout of_argument(const struct system_call *call, size_t index, int64_t result)
{
    uint64_t words[2];

    if (!call->arguments[index])
        return (struct timeout){.kind = TIMEOUT_NONE};
    if (!remote_memory_read_words(call->tid, call->arguments[index], call->time_bytes, words, 2))
        return (struct timeout){.kind = TIMEOUT_UNKNOWN};
    return of_length(words[0], (uint32_t)words[1], result);
}

static struct timeout of_socket(int fd, int option)
{
    struct timeval length;

    if (getsockopt(fd, SOL_SOCKET, option, &length, &(socklen_t){sizeof length}) != 0)
        return (struct timeout){.kind = TIMEOUT_UNKNOWN};
    if (!length.tv_sec && !length.tv_usec)
        return (struct timeout){.kind = TIMEOUT_NONE};
    return of_length((uint64_t)length.tv_sec, (uint64_t)length.tv_usec * NS_PER_US, -EAGAIN);
}

static struct timeout of_terminal(int fd)
{
    struct termios modes;

    if (tcgetattr(fd, &modes) != 0 || (modes.c_lflag & ICANON) || modes.c_cc[VMIN] == 1 ||
        !modes.c_cc[VTIME])
        return (struct timeout){.kind = TIMEOUT_NONE};
    if (modes.c_cc[VMIN])
        return (struct timeout){.kind = TIMEOUT_UNKNOWN};
    return of_length(0, modes.c_cc[VTIME] * TERMINAL_STEP_NS, 0);
}

static struct timeout of_descriptor(const struct system_call *call, int option)
{
    struct open_file file = open_file_find(call->tid, call->arguments[0]);
    bool is_socket = S_ISSOCK(file.status.st_mode);

    if (!is_socket && (option != SO_RCVTIMEO || !open_file_is_terminal(&file)))
        return (struct timeout){.kind = TIMEOUT_NONE};

    int fd = open_file_duplicate(&file, call->pid);
    struct timeout timeout = fd < 0      ? (struct timeout){.kind = TIMEOUT_UNKNOWN}
                             : is_socket ? of_socket(fd, option)
                                         : of_terminal(fd);

    io_close(&fd);
    if (call->name == NAME_CONNECT && !open_file_is_unix_socket(&file))
        timeout.result = -EINPROGRESS;
    return timeout;
}

struct timeout timeout_find(const struct system_call *call)
{
    int32_t length_ms = (int32_t)call->arguments[TIMEOUT_EPOLL_ARGUMENT];

    switch (call->name) {
    case NAME_EPOLL_WAIT:
        return length_ms < 0 ? (struct timeout){.kind = TIMEOUT_NONE}
                             : of_length(0, (uint64_t)length_ms * NS_PER_MS, 0);
    case NAME_EPOLL_PWAIT2:
        return of_argument(call, 3, 0);
    case NAME_SIGTIMEDWAIT:
        return of_argument(call, 2, -EAGAIN);
    case NAME_SEMTIMEDOP:
        return of_argument(call, 3, -EAGAIN);
    case NAME_IO_GETEVENTS:
        return of_argument(call, 4, 0);
    case NAME_READ:
    case NAME_READV:
    case NAME_RECVFROM:
    case NAME_RECVMSG:
    case NAME_RECVMMSG:
    case NAME_ACCEPT:
        return of_descriptor(call, SO_RCVTIMEO);
    case NAME_WRITE:
    case NAME_WRITEV:
    case NAME_SENDTO:
    case NAME_SENDMSG:
    case NAME_SENDMMSG:
    case NAME_SENDFILE:
    case NAME_CONNECT:
        return of_descriptor(call, SO_SNDTIMEO);
    default:
        return (struct timeout){.kind = TIMEOUT_NONE};
    }
}
