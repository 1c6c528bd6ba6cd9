#include "hooks/connect.h"

#include <fcntl.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "hooks/kernel.h"

#define POOL_LINK "/memfd:" POOL_NAME
#define POOL_SEALS (F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL)

enum {
    OWN_POOL_BYTES = 16 << 20,
};

static bool link_starts_with(const char *path, const char *start, size_t length)
{
    char link[32] = "";

    return readlink(path, link, sizeof link - 1) > 0 && !memcmp(link, start, length);
}

/* If dprof is gone, its id may be a stranger's, whose files must not even be opened. */
static bool join_pool(const struct hook_setting *setting, struct pool *pool)
{
    char path[64];
    char *end = hook_setting_put_number(stpcpy(path, "/proc/"), setting->pid, 10);

    *hook_setting_put_number(stpcpy(end, "/fd/"), setting->fd, 10) = '\0';
    if (!link_starts_with(path, POOL_LINK, strlen(POOL_LINK)))
        return false;

    long fd = syscall(SYS_openat, AT_FDCWD, path, O_RDWR | O_CLOEXEC);
    long size_bytes = fd < 0 ? 0 : syscall(SYS_lseek, fd, 0L, SEEK_END);
    bool is_fit = size_bytes >= POOL_MIN_BYTES && size_bytes <= POOL_MAX_BYTES &&
                  (syscall(SYS_fcntl, fd, F_GET_SEALS) & POOL_SEALS) == POOL_SEALS;
    struct pool_header *header = is_fit ? kernel_map((size_t)size_bytes, (int)fd) : NULL;

    if (fd >= 0)
        syscall(SYS_close, fd);
    if (!header)
        return false;
    *pool = pool_view(header, (size_t)size_bytes);
    if (header->token == setting->token)
        return true;
    syscall(SYS_munmap, header, size_bytes);
    return false;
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

/* Growing a file past RLIMIT_FSIZE would raise a signal. */
static void *make_pool(int fd)
{
    uint64_t limit[2] = {0};

    if (syscall(SYS_prlimit64, 0, RLIMIT_FSIZE, NULL, limit) != 0 || limit[0] < OWN_POOL_BYTES ||
        syscall(SYS_ftruncate, fd, (long)OWN_POOL_BYTES) != 0 ||
        syscall(SYS_fcntl, fd, F_ADD_SEALS, POOL_SEALS) != 0)
        return NULL;
    return kernel_map(OWN_POOL_BYTES, fd);
}

static bool offer_pool(long socket_fd, const struct hook_setting *setting, struct pool *pool)
{
    int fd = (int)syscall(SYS_memfd_create, POOL_NAME, MFD_CLOEXEC | MFD_ALLOW_SEALING);

    if (fd < 0)
        return false;

    void *memory = make_pool(fd);
    bool is_sent =
        memory &&
        send_descriptor(socket_fd, fd, (struct hook_greeting){setting->token, (uint64_t)getpid()});

    syscall(SYS_close, fd);
    if (is_sent)
        *pool = pool_view(memory, OWN_POOL_BYTES);
    else if (memory)
        syscall(SYS_munmap, memory, OWN_POOL_BYTES);
    return is_sent;
}

static bool send_pool(const struct hook_setting *setting, struct pool *pool)
{
    struct sockaddr_un address;
    unsigned length = hook_setting_address(setting, &address);
    long fd = syscall(SYS_socket, AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

    if (fd < 0)
        return false;

    bool is_sent = syscall(SYS_connect, fd, &address, length) == 0 && offer_pool(fd, setting, pool);

    syscall(SYS_close, fd);
    return is_sent;
}

bool connect_to_dprof(const struct hook_setting *setting, struct pool *pool, bool *has_foreign_ids)
{
    char own_id[24] = "";

    if (!join_pool(setting, pool))
        return send_pool(setting, pool);
    /* That /proc is dprof's, so it gives the ids that dprof sees. */
    hook_setting_put_number(own_id, (uint64_t)getpid(), 10);
    *has_foreign_ids = !link_starts_with("/proc/self", own_id, strlen(own_id) + 1);
    return true;
}
