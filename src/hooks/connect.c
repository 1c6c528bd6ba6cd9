#include "hooks/connect.h"

#include <fcntl.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "hooks/buffer.h"
#include "hooks/kernel.h"

#define POOL_LINK "/memfd:" POOL_NAME
#define POOL_SEALS (F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL)

struct place {
    void *memory;
    size_t reserved_bytes;
    size_t size_bytes;
    struct pool pool;
};

static struct place places[2];
static struct place *latest = places;

static bool map_over(void *memory, size_t size_bytes, int fd)
{
    long flags = fd < 0 ? MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE : MAP_SHARED;

    return KERNEL_CALL(KERNEL_MMAP, memory, size_bytes, (long)(PROT_READ | PROT_WRITE),
                       flags | MAP_FIXED, (long)fd, 0L) != -1;
}

static bool map_pool(int fd, size_t size_bytes, struct connection *connection)
{
    struct place *place = &places[latest == places];

    if (place->reserved_bytes < size_bytes) {
        void *memory = kernel_map(size_bytes, fd);

        if (!memory)
            return false;
        place->memory = memory;
        place->reserved_bytes = size_bytes;
    } else if (!map_over(place->memory, size_bytes, fd)) {
        return false;
    }
    connection->size_bytes = place->size_bytes = size_bytes;
    place->pool = pool_view(place->memory, size_bytes);
    connection->pool = &place->pool;
    latest = place;
    return true;
}

void connect_leave(void)
{
    if (!latest->memory || !map_over(latest->memory, latest->size_bytes, -1))
        return;
    KERNEL_CALL(SYS_madvise, latest->memory, latest->size_bytes, MADV_NOHUGEPAGE);
    SHARED_STORE(latest->pool.header->keeper, POOL_STOPPED);
}

static bool link_starts_with(const char *path, const char *start, size_t length)
{
    char link[32] = "";

    return readlink(path, link, sizeof link - 1) > 0 && !memcmp(link, start, length);
}

static bool map_offered(int fd, uint64_t token, struct connection *connection)
{
    long size_bytes = syscall(SYS_lseek, fd, 0L, SEEK_END);
    long seals = syscall(SYS_fcntl, fd, F_GET_SEALS);
    struct pool_header header = {0};

    syscall(SYS_pread64, fd, &header, sizeof header, 0L, 0L);
    return size_bytes >= POOL_MIN_BYTES && size_bytes <= POOL_MAX_BYTES && seals >= 0 &&
           (seals & POOL_SEALS) == POOL_SEALS && header.token == token &&
           map_pool(fd, (size_t)size_bytes, connection);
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

    int fd = (int)syscall(SYS_openat, AT_FDCWD, path, O_RDWR | O_CLOEXEC);

    if (fd < 0)
        return false;

    bool has_joined = map_offered(fd, setting->token, connection);

    syscall(SYS_close, fd);
    /* That /proc is dprof's, so it gives the ids that dprof sees. */
    hook_setting_put_number(own_id, (uint64_t)getpid(), 10);
    connection->has_foreign_ids =
        has_joined && !link_starts_with("/proc/self", own_id, strlen(own_id) + 1);
    return has_joined;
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
    return syscall(SYS_sendmsg, socket_fd, &message, MSG_NOSIGNAL) == sizeof greeting;
}

/* Returns its descriptor, or -1. Growing a file past RLIMIT_FSIZE would raise a signal. */
static int make_pool(const struct hook_request *request, struct connection *connection)
{
    int fd = (int)syscall(SYS_memfd_create, POOL_NAME, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    uint64_t limit[2] = {0};

    if (fd < 0)
        return -1;
    if (syscall(SYS_prlimit64, 0, RLIMIT_FSIZE, NULL, limit) != 0 ||
        limit[0] < request->pool_bytes ||
        syscall(SYS_ftruncate, fd, (long)request->pool_bytes) != 0 ||
        syscall(SYS_fcntl, fd, F_ADD_SEALS, POOL_SEALS) != 0 ||
        !map_pool(fd, (size_t)request->pool_bytes, connection)) {
        syscall(SYS_close, fd);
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
    long fd = syscall(SYS_socket, AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

    if (fd < 0 || syscall(SYS_connect, fd, &address, length) == 0)
        return fd;
    syscall(SYS_close, fd);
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
        send_descriptor(socket_fd, fd, (struct hook_greeting){setting->token, (uint64_t)getpid()});

    if (socket_fd >= 0)
        syscall(SYS_close, socket_fd);
    if (fd < 0)
        return false;
    if (is_asked)
        buffer_expect_keeper(connection->pool->header);
    if (is_asked && !is_sent) {
        connection->unsent_fd = fd;
        return true;
    }
    syscall(SYS_close, fd);
    if (!is_sent)
        connect_leave();
    return is_sent;
}

void connect_rehearse(void)
{
    struct connection connection;

    if (!connect_to_dprof(&(struct hook_request){.pool_bytes = POOL_MIN_BYTES}, true, &connection))
        return;
    map_offered(connection.unsent_fd, 0, &connection);
    send_descriptor(connection.unsent_fd, connection.unsent_fd, (struct hook_greeting){0});
    connect_leave();
}
