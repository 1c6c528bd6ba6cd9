#include "hooks/pool/connect.h"

#include <fcntl.h>
#include <string.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "hooks/pool/buffer.h"
#include "hooks/pool/pool_mapping.h"
#include "hooks/sys/kernel.h"
#include "hooks/sys/own_memory.h"

#define POOL_LINK "/memfd:" POOL_NAME
#define POOL_SEALS (F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL)

enum {
    MAX_OFFERS = 16, /* descriptors on their way count toward the user's limit for sending others */
    SHARE_DIVISOR = 4, /* under a limit, a pool takes at most this part of the hooks' room */
};

static uint64_t most_bytes(void)
{
    uint64_t size_bytes = own_memory_room() / SHARE_DIVISOR / POOL_MIN_BYTES * POOL_MIN_BYTES;

    return MIN(MAX(size_bytes, (uint64_t)POOL_MIN_BYTES), (uint64_t)POOL_MAX_BYTES);
}

static bool link_starts_with(const char *path, const char *start, size_t length)
{
    char link[32] = "";

    return KERNEL_CALL(SYS_readlinkat, AT_FDCWD, (long)path, (long)link, sizeof link - 1) > 0 &&
           !memcmp(link, start, length);
}

static const struct pool *map_offered(int fd, uint64_t token)
{
    long size_bytes = KERNEL_CALL(SYS_lseek, fd, 0, SEEK_END);
    long seals = KERNEL_CALL(SYS_fcntl, fd, F_GET_SEALS);
    struct pool_header header = {0};

    KERNEL_CALL(SYS_pread64, fd, (long)&header, sizeof header);
    if (size_bytes < POOL_MIN_BYTES || (uint64_t)size_bytes > most_bytes() || seals < 0 ||
        (seals & POOL_SEALS) != POOL_SEALS || header.token != token)
        return NULL;
    return pool_mapping_open(fd, (size_t)size_bytes);
}

/* If dprof is gone, its id may be a stranger's, whose files must not even be opened. */
static bool join_pool(const struct hook_setting *setting, struct connection *connection)
{
    char path[64];
    char own_id[24] = "";
    char *end = hook_setting_put_number(stpcpy(path, "/proc/"), setting->pid, 10);

    *hook_setting_put_number(stpcpy(end, "/fd/"), setting->fd, 10) = '\0';
    if (!link_starts_with(path, POOL_LINK, strlen(POOL_LINK)))
        return false;

    int fd = (int)KERNEL_CALL(SYS_openat, AT_FDCWD, (long)path, O_RDWR | O_CLOEXEC);

    if (fd < 0)
        return false;
    connection->pool = map_offered(fd, setting->token);
    KERNEL_CALL(SYS_close, fd);
    /* That /proc is dprof's, so it gives the ids that dprof sees. */
    hook_setting_put_number(own_id, (uint64_t)KERNEL_CALL(SYS_getpid), 10);
    connection->has_foreign_ids =
        connection->pool && !link_starts_with("/proc/self", own_id, strlen(own_id) + 1);
    return connection->pool != NULL;
}

static bool send_descriptor(long socket_fd, int fd, struct hook_greeting greeting)
{
    union {
        struct cmsghdr header;
        char bytes[CMSG_SPACE(sizeof fd)];
    } control = {.header = {CMSG_LEN(sizeof fd), SOL_SOCKET, SCM_RIGHTS}};
    struct msghdr message = {.msg_iov = &(struct iovec){&greeting, sizeof greeting},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof control};

    memcpy(CMSG_DATA(&control.header), &fd, sizeof fd);
    return KERNEL_CALL(SYS_sendmsg, socket_fd, (long)&message, MSG_NOSIGNAL) == sizeof greeting;
}

/* Returns its descriptor, or -1. Growing a file past RLIMIT_FSIZE would raise a signal. */
static int make_pool(const struct hook_request *request, struct connection *connection)
{
    int fd = (int)KERNEL_CALL(SYS_memfd_create, (long)POOL_NAME, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    uint64_t limit[2] = {0};
    size_t size_bytes = (size_t)MIN(request->pool_bytes, most_bytes());

    if (fd < 0)
        return -1;
    if (KERNEL_CALL(SYS_prlimit64, 0, RLIMIT_FSIZE, 0, (long)limit) != 0 || limit[0] < size_bytes ||
        KERNEL_CALL(SYS_ftruncate, fd, (long)size_bytes) != 0 ||
        KERNEL_CALL(SYS_fcntl, fd, F_ADD_SEALS, POOL_SEALS) != 0 ||
        !(connection->pool = pool_mapping_open(fd, size_bytes))) {
        KERNEL_CALL(SYS_close, fd);
        return -1;
    }
    pool_begin(connection->pool->header, request->setting.token);
    return fd;
}

/* Returns a connected socket, or -1. */
static long call_dprof(const struct hook_setting *setting)
{
    struct sockaddr_un address;
    unsigned length = hook_setting_address(setting, &address);
    long fd = KERNEL_CALL(SYS_socket, AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

    if (fd < 0 || KERNEL_CALL(SYS_connect, fd, (long)&address, (long)length) == 0)
        return fd;
    KERNEL_CALL(SYS_close, fd);
    return -1;
}

bool connect_to_dprof(const struct hook_request *request, bool is_asked,
                      struct connection *connection)
{
    const struct hook_setting *setting = &request->setting;

    *connection = (struct connection){.unsent_fd = -1};
    if (join_pool(setting, connection))
        return true;

    long socket_fd = call_dprof(setting);
    int fd = socket_fd >= 0 || is_asked ? make_pool(request, connection) : -1;
    bool is_sent =
        fd >= 0 && socket_fd >= 0 &&
        send_descriptor(socket_fd, fd,
                        (struct hook_greeting){setting->token, (uint64_t)KERNEL_CALL(SYS_getpid)});

    if (socket_fd >= 0)
        KERNEL_CALL(SYS_close, socket_fd);
    if (fd < 0)
        return false;
    if (is_asked)
        buffer_expect_reader(connection->pool->header);
    if (is_asked && !is_sent) {
        connection->unsent_fd = fd;
        return true;
    }
    KERNEL_CALL(SYS_close, fd);
    if (!is_sent)
        pool_mapping_close();
    return is_sent;
}

void connect_offer_library(const struct hook_setting *setting, struct pool_header *header,
                           const char *path)
{
    if (SHARED_LOAD(header->offer_count) >= MAX_OFFERS)
        return;
    __atomic_fetch_add(&header->offer_count, 1, __ATOMIC_RELAXED);

    long fd =
        KERNEL_CALL(SYS_openat, AT_FDCWD, (long)path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    long socket_fd = fd >= 0 ? call_dprof(setting) : -1;

    if (socket_fd >= 0) {
        send_descriptor(socket_fd, (int)fd, (struct hook_greeting){setting->token, 0});
        KERNEL_CALL(SYS_close, socket_fd);
    }
    if (fd >= 0)
        KERNEL_CALL(SYS_close, fd);
}
