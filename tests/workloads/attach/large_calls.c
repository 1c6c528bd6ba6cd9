/* large_calls KIND...: computes, and makes large blocking calls of those kinds in turn, or of
 * `all`, until its input ends. It has no signal handler, so each call has to move all that it was
 * asked to, and every byte has to arrive once. It then prints how many rounds it has made. */
#include "../sites.h"

#include <fcntl.h>
#include <linux/errqueue.h>
#include <netinet/in.h>
#include <poll.h>
#include <pty.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>

enum {
    SIZE = 1 << 20,
    PERIOD = 65521, /* of the pattern; a prime, so that no loss or repeat keeps in step with it */
    PEER_BYTES = 50000,
    PARTS = 7,
    DATAGRAMS = 64,
};

enum channel_kind {
    CHANNEL_NONE,
    CHANNEL_PIPE,
    CHANNEL_UNIX,
    CHANNEL_TCP,
    CHANNEL_TERMINAL,
    CHANNEL_DATAGRAMS,
};

struct channel {
    int fd;
    int peer_fd;
    uint64_t position;
    uint64_t peer_position;
    long sent_fds;
    long received_fds;
    pthread_t peer;
};

static uint8_t pattern[SIZE + PERIOD];
static uint8_t buffer[SIZE];
static int pattern_fd;

static uint8_t *bytes_at(uint64_t position)
{
    return pattern + position % PERIOD;
}

/* Parts of uneven sizes, one of them empty. */
static struct iovec *split(uint8_t *bytes, struct iovec parts[PARTS])
{
    static const size_t ends[PARTS] = {10, 70000, 70000, 131072, 500001, SIZE - 1, SIZE};

    for (size_t i = 0, start = 0; i < PARTS; start = ends[i++])
        parts[i] = (struct iovec){bytes + start, ends[i] - start};
    return parts;
}

static void *drain(void *argument)
{
    struct channel *channel = argument;
    uint8_t bytes[PEER_BYTES];
    int control[8];

    for (;;) {
        struct msghdr message = {.msg_iov = &(struct iovec){bytes, sizeof bytes},
                                 .msg_iovlen = 1,
                                 .msg_control = control,
                                 .msg_controllen = sizeof control};
        ssize_t got = recvmsg(channel->peer_fd, &message, 0);

        if (got < 0 && errno == ENOTSOCK)
            got = read(channel->peer_fd, bytes, sizeof bytes);
        else if (got > 0 && message.msg_controllen)
            channel->received_fds += !close(control[CMSG_LEN(0) / sizeof(int)]);
        if (got == 0 || (got < 0 && errno == EIO))
            return NULL;
        CHECK(got > 0);
        CHECK(!memcmp(bytes, bytes_at(channel->peer_position), (size_t)got));
        channel->peer_position += (uint64_t)got;
    }
}

static void *feed(void *argument)
{
    struct channel *channel = argument;
    ssize_t size = channel->peer_position ? SIZE / DATAGRAMS : PEER_BYTES;

    for (uint64_t at = 0;; at += (uint64_t)size)
        if (send(channel->peer_fd, bytes_at(at), (size_t)size, MSG_NOSIGNAL) != size)
            break;
    CHECK(__atomic_load_n(&channel->fd, __ATOMIC_SEQ_CST) < 0);
    return NULL;
}

/* The kernel changes no register but that of the result, and callers may rely on that. */
static long write_bytes(struct channel *channel)
{
#ifdef __x86_64__
    const uint8_t *bytes = bytes_at(channel->position);
    long result = SYS_write;
    long size = SIZE;

    __asm__ volatile("syscall"
                     : "+a"(result), "+S"(bytes), "+d"(size)
                     : "D"((long)channel->fd)
                     : "rcx", "r11", "memory");
    CHECK(bytes == bytes_at(channel->position));
    CHECK(size == SIZE);
    return result;
#else
    return write(channel->fd, bytes_at(channel->position), SIZE);
#endif
}

static long write_vectors(struct channel *channel)
{
    struct iovec parts[PARTS];
    struct iovec same[PARTS];
    long result = writev(channel->fd, split(bytes_at(channel->position), parts), PARTS);

    CHECK(!memcmp(parts, split(bytes_at(channel->position), same), sizeof parts));
    return result;
}

static long send_bytes(struct channel *channel)
{
    return send(channel->fd, bytes_at(channel->position), SIZE, 0);
}

static long send_urgently(struct channel *channel)
{
    CHECK(setsockopt(channel->peer_fd, SOL_SOCKET, SO_OOBINLINE, &(int){1}, sizeof(int)) == 0);
    return send(channel->fd, bytes_at(channel->position), SIZE, MSG_OOB);
}

static long send_with_descriptor(struct channel *channel)
{
    struct iovec parts[PARTS];
    union {
        struct cmsghdr header;
        char bytes[CMSG_SPACE(sizeof(int))];
    } control = {.header = {CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS}};
    struct msghdr message = {.msg_iov = split(bytes_at(channel->position), parts),
                             .msg_iovlen = PARTS,
                             .msg_control = &control,
                             .msg_controllen = sizeof control};

    memcpy(CMSG_DATA(&control.header), &pattern_fd, sizeof pattern_fd);
    channel->sent_fds++;
    return sendmsg(channel->fd, &message, 0);
}

static long send_messages(struct channel *channel)
{
    struct iovec parts[PARTS];
    struct mmsghdr messages[] = {{.msg_hdr = {.msg_iov = parts, .msg_iovlen = 4}},
                                 {.msg_hdr = {.msg_iov = parts + 4, .msg_iovlen = 1}},
                                 {.msg_hdr = {.msg_iov = parts + 5, .msg_iovlen = 2}}};

    split(bytes_at(channel->position), parts);
    CHECK(sendmmsg(channel->fd, messages, 3, 0) == 3);
    return (long)messages[0].msg_len + (long)messages[1].msg_len + (long)messages[2].msg_len;
}

static long send_file(struct channel *channel)
{
    off_t start = (off_t)(channel->position % PERIOD);
    off_t offset = start;
    long result = sendfile(channel->fd, pattern_fd, &offset, SIZE);

    CHECK(offset == start + result);
    return result;
}

static long splice_from_pipe(struct channel *channel)
{
    static int ends[2];

    if (!ends[1]) {
        CHECK(pipe(ends) == 0);
        CHECK(fcntl(ends[1], F_SETPIPE_SZ, SIZE) >= SIZE);
    }
    CHECK(write(ends[1], bytes_at(channel->position), SIZE) == SIZE);
    /* It asks for more than the pipe has, and must not wait for that. */
    return splice(ends[0], NULL, channel->fd, NULL, (size_t)2 * SIZE, 0);
}

static long compare(const struct channel *channel, long result)
{
    CHECK(result != SIZE || !memcmp(buffer, bytes_at(channel->position), SIZE));
    return result;
}

static long receive_all(struct channel *channel)
{
    return compare(channel, recv(channel->fd, buffer, SIZE, MSG_WAITALL));
}

static long receive_message(struct channel *channel)
{
    struct iovec parts[PARTS];
    struct msghdr message = {.msg_iov = split(buffer, parts), .msg_iovlen = PARTS};

    CHECK(recv(channel->fd, buffer, 60000, MSG_WAITALL | MSG_PEEK) == 60000);
    return compare(channel, recvmsg(channel->fd, &message, MSG_WAITALL));
}

/* It has room for descriptors, and none come. */
static long receive_with_room(struct channel *channel)
{
    struct iovec parts[PARTS];
    long control[16];
    struct msghdr message = {.msg_iov = split(buffer, parts),
                             .msg_iovlen = PARTS,
                             .msg_control = control,
                             .msg_controllen = sizeof control};

    return compare(channel, recvmsg(channel->fd, &message, MSG_WAITALL));
}

static long read_to_mark(struct channel *channel)
{
    CHECK(setsockopt(channel->fd, SOL_SOCKET, SO_RCVLOWAT, &(int){SIZE}, sizeof(int)) == 0);
    return compare(channel, read(channel->fd, buffer, SIZE));
}

/* The kernel gives each such call the next number, and tells when it is done with the bytes. */
static long send_in_place(struct channel *channel)
{
    long control[16];
    struct msghdr message = {.msg_control = control, .msg_controllen = sizeof control};
    struct sock_extended_err news;

    CHECK(setsockopt(channel->fd, SOL_SOCKET, SO_ZEROCOPY, &(int){1}, sizeof(int)) == 0);

    long result = send(channel->fd, bytes_at(channel->position), SIZE, MSG_ZEROCOPY);

    CHECK(poll(&(struct pollfd){.fd = channel->fd}, 1, -1) == 1);
    CHECK(recvmsg(channel->fd, &message, MSG_ERRQUEUE) == 0);
    memcpy(&news, (char *)control + CMSG_LEN(0), sizeof news);
    CHECK(news.ee_info == (uint32_t)(channel->position / SIZE));
    CHECK(news.ee_data == news.ee_info);
    return result;
}

static long receive_datagrams(struct channel *channel)
{
    struct iovec parts[DATAGRAMS];
    struct mmsghdr messages[DATAGRAMS];

    for (size_t i = 0; i < DATAGRAMS; i++) {
        parts[i] = (struct iovec){buffer + i * (SIZE / DATAGRAMS), SIZE / DATAGRAMS};
        messages[i] = (struct mmsghdr){.msg_hdr = {.msg_iov = &parts[i], .msg_iovlen = 1}};
    }
    return compare(channel,
                   (long)recvmmsg(channel->fd, messages, DATAGRAMS, 0, NULL) * (SIZE / DATAGRAMS));
}

static long copy_between_files(struct channel *channel)
{
    int copy = memfd_create("copy", 0);
    off64_t offset = (off64_t)(channel->position % PERIOD);
    long result = channel->position / SIZE % 2
                      ? sendfile64(copy, pattern_fd, &offset, SIZE)
                      : copy_file_range(pattern_fd, &offset, copy, NULL, SIZE, 0);

    CHECK(pread(copy, buffer, SIZE, 0) == result);
    CHECK(close(copy) == 0);
    return compare(channel, result);
}

static long check_random(long result)
{
    static const uint8_t zeroes[16];

    for (size_t at = 0; result == SIZE && at < SIZE; at += PAGE)
        CHECK(memcmp(buffer + at, zeroes, sizeof zeroes) != 0);
    return result;
}

static long get_random(struct channel *channel)
{
    (void)channel;
    return check_random(syscall(SYS_getrandom, memset(buffer, 0, SIZE), SIZE, 0));
}

static long read_devices(struct channel *channel)
{
    struct iovec parts[PARTS];
    int zero = open("/dev/zero", O_RDONLY);
    int random = open("/dev/urandom", O_RDONLY);

    (void)channel;
    CHECK(pread(zero, memset(buffer, 1, SIZE), SIZE, 0) == SIZE);
    CHECK(!memchr(buffer, 1, SIZE));

    long result = check_random(readv(random, split(buffer, parts), PARTS));

    CHECK(close(zero) == 0);
    CHECK(close(random) == 0);
    return result;
}

static const struct kind {
    const char *name;
    long (*call)(struct channel *channel);
    enum channel_kind channel;
    void *(*peer)(void *channel);
} kinds[] = {
    {"pipe", write_bytes, CHANNEL_PIPE, drain},
    {"terminal", write_bytes, CHANNEL_TERMINAL, drain},
    {"writev", write_vectors, CHANNEL_PIPE, drain},
    {"send", send_bytes, CHANNEL_TCP, drain},
    {"urgent", send_urgently, CHANNEL_TCP, drain},
    {"sendmsg", send_with_descriptor, CHANNEL_UNIX, drain},
    {"sendmmsg", send_messages, CHANNEL_UNIX, drain},
    {"sendfile", send_file, CHANNEL_UNIX, drain},
    {"splice", splice_from_pipe, CHANNEL_UNIX, drain},
    {"recv", receive_all, CHANNEL_UNIX, feed},
    {"recvmsg", receive_message, CHANNEL_TCP, feed},
    {"control", receive_with_room, CHANNEL_UNIX, feed},
    {"mark", read_to_mark, CHANNEL_UNIX, feed},
    {"zerocopy", send_in_place, CHANNEL_TCP, drain},
    {"recvmmsg", receive_datagrams, CHANNEL_DATAGRAMS, feed},
    {"copy", copy_between_files, CHANNEL_NONE, NULL},
    {"getrandom", get_random, CHANNEL_NONE, NULL},
    {"devices", read_devices, CHANNEL_NONE, NULL},
};

static void connect_tcp(int ends[2])
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t length = sizeof address;
    int listener = socket(AF_INET, SOCK_STREAM, 0);

    ends[0] = socket(AF_INET, SOCK_STREAM, 0);
    CHECK(bind(listener, (struct sockaddr *)&address, length) == 0);
    CHECK(listen(listener, 1) == 0);
    CHECK(getsockname(listener, (struct sockaddr *)&address, &length) == 0);
    CHECK(connect(ends[0], (struct sockaddr *)&address, length) == 0);
    CHECK((ends[1] = accept(listener, NULL, NULL)) >= 0);
    CHECK(close(listener) == 0);
    CHECK(setsockopt(ends[1], SOL_SOCKET, SO_SNDBUF, &(int){SIZE / 8}, sizeof(int)) == 0);
}

static void open_channel(const struct kind *kind, struct channel *channel)
{
    struct termios raw = {0};
    int ends[2] = {-1, -1};

    cfmakeraw(&raw);
    if (kind->channel == CHANNEL_PIPE)
        CHECK(pipe(ends) == 0);
    else if (kind->channel == CHANNEL_TCP)
        connect_tcp(ends);
    else if (kind->channel == CHANNEL_TERMINAL)
        CHECK(openpty(&ends[0], &ends[1], NULL, &raw, NULL) == 0);
    else if (kind->channel != CHANNEL_NONE)
        CHECK(socketpair(AF_UNIX, kind->channel == CHANNEL_DATAGRAMS ? SOCK_SEQPACKET : SOCK_STREAM,
                         0, ends) == 0);
    *channel = (struct channel){
        .fd = ends[1], .peer_fd = ends[0], .peer_position = kind->channel == CHANNEL_DATAGRAMS};
    if (kind->peer)
        channel->peer = start_thread_or_die(kind->peer, channel);
}

static void close_channel(const struct kind *kind, struct channel *channel)
{
    if (!kind->peer)
        return;
    CHECK(close(__atomic_exchange_n(&channel->fd, -1, __ATOMIC_SEQ_CST)) == 0);
    join(channel->peer);
    CHECK(kind->peer == feed || channel->peer_position == channel->position);
    CHECK(channel->received_fds == channel->sent_fds);
}

static bool is_chosen(char **arguments, const struct kind *kind)
{
    while (*++arguments)
        if (!strcmp(*arguments, kind->name) || !strcmp(*arguments, "all"))
            return true;
    return false;
}

SITE void make_call(const struct kind *kind, struct channel *channel)
{
    long result = kind->call(channel);

    if (result != SIZE) {
        fprintf(stderr, "%s gave %ld (errno %d)\n", kind->name, result, errno);
        _exit(1);
    }
    channel->position += SIZE;
}

int main(int count, char **arguments)
{
    static struct channel channels[COUNT_OF(kinds)];
    uint32_t seed = 1;
    long rounds = 0;

    (void)count;
    for (size_t i = 0; i < sizeof pattern; i++)
        pattern[i] = i < PERIOD ? (uint8_t)next_random(&seed) : pattern[i - PERIOD];
    pattern_fd = memfd_create("pattern", 0);
    CHECK(write(pattern_fd, pattern, sizeof pattern) == sizeof pattern);
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (is_chosen(arguments, &kinds[i]))
            open_channel(&kinds[i], &channels[i]);
    say("ready");
    for (; poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, 0) == 0; rounds++) {
        for (size_t i = 0; i < COUNT_OF(kinds); i++) {
            if (!is_chosen(arguments, &kinds[i]))
                continue;
            SPIN(500000);
            make_call(&kinds[i], &channels[i]);
        }
    }
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (is_chosen(arguments, &kinds[i]))
            close_channel(&kinds[i], &channels[i]);
    printf("%ld\n", rounds);
    return 0;
}
