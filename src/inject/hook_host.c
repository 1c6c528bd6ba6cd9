#include "inject/hook_host.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "abi/pool.h"
#include "arch/timestamp.h"
#include "base/clock.h"
#include "base/os/io.h"
#include "loading/hook_library.h"

#define CLOCK_SOURCE_PATH "/sys/devices/system/clocksource/clocksource0/current_clocksource"
#define POOL_SEALS (F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL)
#define CALIBRATION_NS (100 * NS_PER_US)

enum {
    MAX_CLIENTS = 64,
};

static bool make_pool(struct hook_host *host, struct error *error)
{
    host->pool_fd = memfd_create(POOL_NAME, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (host->pool_fd >= 0 && ftruncate(host->pool_fd, (off_t)host->pool_bytes) == 0 &&
        fcntl(host->pool_fd, F_ADD_SEALS, POOL_SEALS) == 0)
        host->memory = robust_pools_map(&host->pools, host->pool_fd, host->pool_bytes);
    if (!host->memory)
        return error_set(error,
                         "the hooks' shared memory can't be made: %s; try a smaller --buffer",
                         strerror(errno));
    pool_begin(host->memory, host->setting.token);
    return true;
}

/* Without it, only processes that change their user go unseen. */
static void open_socket(struct hook_host *host)
{
    struct sockaddr_un address;
    unsigned length = hook_setting_address(&host->setting, &address);

    host->socket_fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (bind(host->socket_fd, (const struct sockaddr *)&address, length) != 0 ||
        listen(host->socket_fd, SOMAXCONN) != 0)
        io_close(&host->socket_fd);
}

/* An interruption can only make the counter seem faster, so the lowest of a few rates is taken. */
static void choose_clock(struct hook_setting *setting)
{
    char source[32];

    setting->cycles_per_us = NS_PER_US;
    if (io_read_text(CLOCK_SOURCE_PATH, source, sizeof source) < 0 ||
        strcmp(source, ARCH_COUNTER_CLOCK_SOURCE "\n") != 0)
        return;
    setting->flags |= HOOK_USES_COUNTER;
    setting->cycles_per_us = UINT32_MAX;
    for (int i = 0; i < 3; i++) {
        uint64_t timestamp = timestamp_read(true, true);
        uint64_t start_ns = clock_now_ns();
        uint64_t elapsed_ns = 0;

        while (elapsed_ns < CALIBRATION_NS)
            elapsed_ns = clock_now_ns() - start_ns;

        uint64_t rate = (timestamp_read(true, true) - timestamp) * NS_PER_US / elapsed_ns;

        setting->cycles_per_us = MIN(setting->cycles_per_us, MAX(rate, 1));
    }
}

void hook_host_init(struct hook_host *host, const struct hook_config *config)
{
    *host = (struct hook_host){
        .flags = config->flags, .pool_fd = -1, .socket_fd = -1, .pool_bytes = config->pool_bytes};
    robust_pools_start(&host->pools);
}

void hook_host_free(struct hook_host *host)
{
    if (!host->pools.tid)
        return;
    hook_host_close(host);
    robust_pools_end(&host->pools);
    free(host->environment_room);
}

bool hook_host_open(struct hook_host *host, struct error *error)
{
    uint64_t random[2];

    if (getrandom(random, sizeof random, 0) != sizeof random)
        return error_set(error, "the kernel gives no random numbers: %s", strerror(errno));
    host->setting =
        (struct hook_setting){.version = POOL_VERSION,
                              .flags = host->flags | (geteuid() ? 0 : HOOK_TRACES_RINGS),
                              .pid = (uint64_t)getpid(),
                              .socket = random[0],
                              .token = random[1]};
    if (!make_pool(host, error)) {
        hook_host_close(host);
        return false;
    }
    host->setting.fd = (uint64_t)host->pool_fd;
    open_socket(host);
    choose_clock(&host->setting);
    hook_setting_format(&host->setting, host->setting_text);
    return true;
}

/* A pool that has come too late is stopped as it is dropped. */
void hook_host_stop_listening(struct hook_host *host)
{
    struct received_pool pool;

    for (size_t i = 0; (i < SOMAXCONN || host->taken.count) && hook_host_receive(host, &pool); i++)
        hook_host_drop(host, &pool);
    while (host->clients.count)
        io_close(&host->clients.items[--host->clients.count]);
    vec_free(&host->taken);
    vec_free(&host->clients);
    io_close(&host->pool_fd);
    io_close(&host->socket_fd);
}

void hook_host_close(struct hook_host *host)
{
    hook_host_stop_listening(host);
    offered_files_free(&host->libraries);
    if (host->memory)
        robust_pools_unmap(&host->pools, host->memory, host->pool_bytes);
    host->memory = NULL;
}

/* A setting that dprof has inherited is another dprof's. */
char *const *hook_host_open_for(struct hook_host *host, char *const *command, struct error *error)
{
    AUTO_FREE char *library = hook_library_choose(command, error);
    struct hook_environment environment = {.library = library, .setting = host->setting_text};
    char *const *variables = NULL;

    if (library && hook_host_open(host, error)) {
        unsetenv(HOOK_VARIABLE);
        environment.original = environ;
        host->environment_room = memory_zeroed(hook_environment_measure(&environment), 1);
        variables = hook_environment_build(&environment, host->environment_room);
    }
    return variables;
}

/* Only sealed memory of the ordinary kind can't be made to raise SIGBUS. */
static bool map_received(struct hook_host *host, int fd, struct received_pool *pool)
{
    struct stat status;
    struct statfs system;
    int seals = fcntl(fd, F_GET_SEALS);
    uint64_t token = 0;

    if (seals < 0 || (seals & POOL_SEALS) != POOL_SEALS || fstatfs(fd, &system) != 0 ||
        system.f_type != TMPFS_MAGIC || fstat(fd, &status) != 0 ||
        status.st_size < POOL_MIN_BYTES ||
        (size_t)status.st_size > MAX(host->pool_bytes, (size_t)POOL_DEFAULT_BYTES) ||
        !io_read_at(fd, &token, sizeof token, offsetof(struct pool_header, token)) ||
        token != host->setting.token)
        return false;
    pool->size_bytes = (size_t)status.st_size;
    pool->memory = robust_pools_map(&host->pools, fd, pool->size_bytes);
    return pool->memory != NULL;
}

bool hook_host_take(struct hook_host *host, int fd, pid_t pid, bool has_foreign_ids)
{
    struct received_pool pool = {.pid = pid, .has_foreign_ids = has_foreign_ids};

    if (!map_received(host, fd, &pool))
        return false;
    vec_push(&host->taken, pool);
    return true;
}

void hook_host_drop(struct hook_host *host, const struct received_pool *pool)
{
    robust_pools_unmap(&host->pools, pool->memory, pool->size_bytes);
}

/* Anyone can connect, but only the target's processes know the token. */
static bool read_greeting(struct hook_host *host, int client, struct received_pool *pool)
{
    struct hook_greeting greeting;
    struct ucred sender = {0};
    socklen_t sender_bytes = sizeof sender;
    union {
        struct cmsghdr header;
        char bytes[CMSG_SPACE(sizeof(int))];
    } control = {0};
    struct msghdr message = {.msg_iov = &(struct iovec){&greeting, sizeof greeting},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = CMSG_LEN(sizeof(int))};
    ssize_t size_bytes = recvmsg(client, &message, MSG_CMSG_CLOEXEC);
    int fd = -1;

    if (size_bytes >= 0 && control.header.cmsg_type == SCM_RIGHTS)
        memcpy(&fd, CMSG_DATA(&control.header), sizeof fd);

    bool is_known = size_bytes == sizeof greeting && greeting.token == host->setting.token;

    if (is_known && !greeting.pid && fd >= 0) {
        offered_files_add(&host->libraries, fd);
        return false;
    }

    bool is_pool = is_known &&
                   getsockopt(client, SOL_SOCKET, SO_PEERCRED, &sender, &sender_bytes) == 0 &&
                   map_received(host, fd, pool);

    pool->pid = sender.pid;
    pool->user = (struct account){sender.uid, sender.gid};
    pool->has_foreign_ids = is_pool && greeting.pid != (uint64_t)sender.pid;
    io_close(&fd);
    return is_pool;
}

void hook_host_listen(void *context)
{
    struct hook_host *host = context;
    struct received_pool pool;

    while (host->socket_fd >= 0 && host->clients.count < MAX_CLIENTS) {
        int client = accept4(host->socket_fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);

        if (client < 0)
            break;
        vec_push(&host->clients, client);
    }
    for (size_t i = 0; i < host->clients.count;) {
        int client = host->clients.items[i];

        /* Clients that send nothing are dropped when there are too many. */
        if (poll(&(struct pollfd){.fd = client, .events = POLLIN}, 1, 0) <= 0 &&
            host->clients.count < MAX_CLIENTS) {
            i++;
            continue;
        }

        if (read_greeting(host, client, &pool))
            vec_push(&host->taken, pool);
        io_close(&client);
        host->clients.items[i] = host->clients.items[--host->clients.count];
    }
    offered_files_expire(&host->libraries);
}

bool hook_host_receive(struct hook_host *host, struct received_pool *pool)
{
    if (!host->taken.count)
        hook_host_listen(host);
    if (!host->taken.count)
        return false;
    *pool = host->taken.items[--host->taken.count];
    return true;
}
