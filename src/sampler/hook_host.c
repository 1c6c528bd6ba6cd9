#include "sampler/hook_host.h"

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
#include "abi/stamp_x86_64.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/text.h"

#define CLOCK_SOURCE_PATH "/sys/devices/system/clocksource/clocksource0/current_clocksource"
#define POOL_SEALS (F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL)
#define CALIBRATION_NS (100 * NS_PER_US)

enum {
    MAX_CALLERS = 64,
};

void hook_host_explain(enum program_kind kind, const char *name, struct error *error)
{
    static const char *const reasons[PROGRAM_KIND_COUNT] = {
        [PROGRAM_STATIC] = "is linked statically, so it can't load the hooks",
        [PROGRAM_PRIVILEGED] = "is setuid or setgid, so it isn't given the hooks",
        [PROGRAM_FOREIGN] = "uses another libc or loader, such as musl, so it can't load the hooks",
        [PROGRAM_SANITIZED] = "is built with a sanitizer, which the hooks would break",
        [PROGRAM_UNREADABLE] = "can't be read, so it isn't known to be fit for the hooks",
        [PROGRAM_CONFINED] =
            "has forbidden itself the clock, as strict seccomp does, so its hooks sleep",
        [PROGRAM_SILENT] = ("has hooks that never reported, as when its environment was cleared or "
                            "it is cut off in other namespaces"),
        [PROGRAM_LACKS_LIBRARY] =
            ("has no access to " HOOK_LIBRARY "; install dprof where its user can read it"),
        [PROGRAM_LACKS_NARROW_LIBRARY] = ("is a 32-bit program, and " HOOK_NARROW_LIBRARY
                                          " is out of reach; build dprof with gcc-multilib")};

    error_format(error, "%s %s", name,
                 kind < PROGRAM_KIND_COUNT && reasons[kind] ? reasons[kind] : "has no hooks");
}

/* Beside dprof in a build tree, near it in a tree that was moved, or where it was installed. */
static char *find_library(const char *name)
{
    char *program = realpath("/proc/self/exe", NULL);
    int length = program ? (int)(text_base_name(program) - program) : 0;
    char *places[] = {memory_format("%.*s%s", length, program ? program : "", name),
                      memory_format("%.*s../lib/dprof/%s", length, program ? program : "", name),
                      memory_format("%s/%s", HOOKS_FOLDER, name)};
    char *found = NULL;

    for (size_t i = 0; i < ARRAY_COUNT(places); i++) {
        if (!found && places[i][0] == '/' && access(places[i], R_OK) == 0)
            found = realpath(places[i], NULL);
        free(places[i]);
    }
    free(program);
    return found;
}

static bool choose_library(struct hook_host *host, const char *command, struct error *error)
{
    enum program_kind kind =
        program_kind_search(&(struct program_request){.environment = environ}, command);
    bool is_narrow = kind == PROGRAM_NARROW;

    if (kind <= PROGRAM_NARROW) {
        host->library = find_library(is_narrow ? HOOK_NARROW_LIBRARY : HOOK_LIBRARY);
        kind = is_narrow ? PROGRAM_LACKS_NARROW_LIBRARY : PROGRAM_LACKS_LIBRARY;
    }
    if (!host->library) {
        hook_host_explain(kind, text_base_name(command), error);
        return false;
    }
    return !strpbrk(host->library, " :$") ||
           error_set(error,
                     "LD_PRELOAD can't name %s; move dprof to a path without a space, : or $",
                     host->library);
}

static bool make_pool(struct hook_host *host, struct error *error)
{
    host->pool_fd = memfd_create(POOL_NAME, MFD_CLOEXEC | MFD_ALLOW_SEALING);

    void *memory = MAP_FAILED;

    if (host->pool_fd >= 0 && ftruncate(host->pool_fd, (off_t)host->pool_bytes) == 0 &&
        fcntl(host->pool_fd, F_ADD_SEALS, POOL_SEALS) == 0)
        memory = mmap(NULL, host->pool_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, host->pool_fd, 0);
    if (memory == MAP_FAILED)
        return error_set(error,
                         "the hooks' shared memory can't be made: %s; try a smaller --buffer",
                         strerror(errno));
    host->memory = memory;
    pool_view(memory, host->pool_bytes).header->token = host->setting.token;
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

    setting->stamps_per_us = NS_PER_US;
    if (io_read_text(CLOCK_SOURCE_PATH, source, sizeof source) < 0 ||
        strcmp(source, STAMP_CLOCK_SOURCE "\n") != 0)
        return;
    setting->flags |= HOOK_USES_COUNTER;
    setting->stamps_per_us = UINT32_MAX;
    for (int i = 0; i < 3; i++) {
        uint64_t stamp = stamp_read(true, true);
        uint64_t start_ns = clock_now_ns();
        uint64_t elapsed_ns = 0;

        while (elapsed_ns < CALIBRATION_NS)
            elapsed_ns = clock_now_ns() - start_ns;

        uint64_t rate = (stamp_read(true, true) - stamp) * NS_PER_US / elapsed_ns;

        setting->stamps_per_us = MIN(setting->stamps_per_us, MAX(rate, 1));
    }
}

bool hook_host_open(struct hook_host *host, const struct hook_config *config, const char *command,
                    struct error *error)
{
    uint64_t random[2];

    *host = (struct hook_host){.pool_fd = -1, .socket_fd = -1, .pool_bytes = config->pool_bytes};
    if (getrandom(random, sizeof random, 0) != sizeof random)
        return error_set(error, "the kernel gives no random numbers: %s", strerror(errno));
    host->setting =
        (struct hook_setting){.version = POOL_VERSION,
                              .flags = config->flags | (geteuid() ? 0 : HOOK_TRACES_RINGS),
                              .pid = (uint64_t)getpid(),
                              .socket = random[0],
                              .token = random[1]};
    if (!choose_library(host, command, error) || !make_pool(host, error)) {
        hook_host_close(host);
        return false;
    }
    host->setting.fd = (uint64_t)host->pool_fd;
    open_socket(host);
    choose_clock(&host->setting);
    hook_setting_format(&host->setting, host->setting_text);
    return true;
}

void hook_host_close(struct hook_host *host)
{
    if (host->memory)
        munmap(host->memory, host->pool_bytes);
    while (host->callers.count)
        io_close(&host->callers.items[--host->callers.count]);
    vec_free(&host->callers);
    io_close(&host->pool_fd);
    io_close(&host->socket_fd);
    free(host->library);
    free(host->environment_room);
    *host = (struct hook_host){.pool_fd = -1, .socket_fd = -1};
}

/* A setting that dprof has inherited is another dprof's. */
char *const *hook_host_environment(struct hook_host *host)
{
    struct hook_environment environment = {environ, host->library, host->setting_text};

    unsetenv(HOOK_VARIABLE);
    host->environment_room = memory_zeroed(hook_environment_measure(&environment), 1);
    return hook_environment_build(&environment, host->environment_room);
}

/* Only sealed memory of the ordinary kind can't be made to raise SIGBUS. */
static bool map_received(int fd, struct received_pool *pool)
{
    struct stat status;
    struct statfs system;
    int seals = fcntl(fd, F_GET_SEALS);

    if (seals < 0 || (seals & POOL_SEALS) != POOL_SEALS || fstatfs(fd, &system) != 0 ||
        system.f_type != TMPFS_MAGIC || fstat(fd, &status) != 0 ||
        status.st_size < POOL_MIN_BYTES || status.st_size > POOL_DEFAULT_BYTES)
        return false;
    pool->size_bytes = (size_t)status.st_size;
    pool->memory = mmap(NULL, pool->size_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    return pool->memory != MAP_FAILED;
}

/* Anyone can connect, but only the command's processes know the token. */
static bool read_greeting(const struct hook_host *host, int caller, struct received_pool *pool)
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
    ssize_t size_bytes = recvmsg(caller, &message, MSG_CMSG_CLOEXEC);
    int fd = -1;

    if (size_bytes >= 0 && control.header.cmsg_type == SCM_RIGHTS)
        memcpy(&fd, CMSG_DATA(&control.header), sizeof fd);

    bool is_pool = size_bytes == sizeof greeting && greeting.token == host->setting.token &&
                   getsockopt(caller, SOL_SOCKET, SO_PEERCRED, &sender, &sender_bytes) == 0 &&
                   map_received(fd, pool);

    pool->has_foreign_ids = is_pool && greeting.pid != (uint64_t)sender.pid;
    io_close(&fd);
    return is_pool;
}

bool hook_host_receive(struct hook_host *host, struct received_pool *pool)
{
    while (host->socket_fd >= 0 && host->callers.count < MAX_CALLERS) {
        int caller = accept4(host->socket_fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);

        if (caller < 0)
            break;
        vec_push(&host->callers, caller);
    }
    for (size_t i = 0; i < host->callers.count;) {
        int caller = host->callers.items[i];

        /* Callers that never speak make way when there are too many. */
        if (poll(&(struct pollfd){.fd = caller, .events = POLLIN}, 1, 0) <= 0 &&
            host->callers.count < MAX_CALLERS) {
            i++;
            continue;
        }

        bool is_pool = read_greeting(host, caller, pool);

        io_close(&caller);
        host->callers.items[i] = host->callers.items[--host->callers.count];
        if (is_pool)
            return true;
    }
    return false;
}
