#include "hooks/io/naming.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>

#include "hooks/io/io_state.h"
#include "hooks/sys/kernel.h"
#include "hooks/sys/own_memory.h"

#define SOCKET_LINK "socket:"

enum {
    MAX_LINK_BYTES = 512,
    MAX_INHERITED_BATCHES = 16,
    KNOWN_BYTES = NAMING_MAX_KNOWN / CHAR_BIT,
};

uint32_t *naming_known;

bool naming_start(void)
{
    return process_map_once((void **)&naming_known, KNOWN_BYTES, false) != NULL;
}

void naming_reset(void)
{
    own_memory_wipe(naming_known, KNOWN_BYTES);
}

void naming_stop(void)
{
    naming_known = NULL;
}

void naming_forget(int64_t first, int64_t last)
{
    uint32_t *known = SHARED_ACQUIRE(naming_known);

    for (int64_t fd = first; known && fd >= 0 && fd <= last && fd < NAMING_MAX_KNOWN; fd++) {
        uint32_t *word = &known[fd / NAMING_WORD_BITS];

        if (!SHARED_LOAD(*word))
            fd |= NAMING_WORD_BITS - 1;
        else
            __atomic_fetch_and(word, ~(UINT32_C(1) << fd % NAMING_WORD_BITS), __ATOMIC_RELAXED);
    }
}

/* A lost name would leave an older one in force, so it may use the room for releases. */
static void note(int fd, enum naming how, int64_t other, uint64_t amount, const void *payload,
                 size_t payload_bytes)
{
    struct hook_record fields = {.type = HOOK_NAME,
                                 .kind = (uint8_t)how,
                                 .detail = (uint32_t)fd,
                                 .address = (uint64_t)other,
                                 .amount = amount};
    struct thread *thread = thread_begin(false);

    if (!thread)
        return;
    if (thread_write_payload(thread, fields, payload, payload_bytes, true) && !naming_is_known(fd))
        __atomic_fetch_or(&naming_known[fd / NAMING_WORD_BITS],
                          UINT32_C(1) << (unsigned)fd % NAMING_WORD_BITS, __ATOMIC_RELAXED);
    thread_end(thread);
}

static void note_text(int fd, enum naming how, int folder_fd, const char *text)
{
    size_t size_bytes = strlen(text) + 1;

    if (size_bytes <= HOOK_MAX_PAYLOAD_BYTES)
        note(fd, how, folder_fd, 0, text, size_bytes);
    else
        note(fd, NAMING_LINK, 0, 0, "", 1);
}

static void make_known(int fd)
{
    if (!naming_is_known(fd))
        naming_after_use(fd);
}

void naming_by_path(int fd, int folder_fd, const char *path)
{
    if (path[0] != '/')
        make_known(folder_fd);
    /* Such a path means another descriptor, or says nothing of the file. */
    if (!strncmp(path, "/dev/fd/", 8) || !strncmp(path, "/dev/std", 8) ||
        !strncmp(path, "/proc/self/fd/", 14))
        naming_by_asking(fd);
    else
        note_text(fd, NAMING_PATH, folder_fd, path);
}

void naming_as_copy(int fd, int original_fd)
{
    make_known(original_fd);
    note(fd, NAMING_COPY, original_fd, 0, NULL, 0);
}

void naming_as_socket(int fd, int domain, int type)
{
    if (thread_own())
        IO_STATE(locals.thread)->sent_key = 0;
    note(fd, NAMING_SOCKET, domain, (uint64_t)(type & ~(SOCK_NONBLOCK | SOCK_CLOEXEC)), NULL, 0);
}

void naming_by_address(int fd, enum naming how, const void *address, socklen_t length)
{
    if (address && length >= sizeof(sa_family_t) && length <= sizeof(struct sockaddr_storage))
        note(fd, how, 0, length, address, length);
}

static void ask_socket(int fd)
{
    struct sockaddr_storage address = {0};
    socklen_t length = sizeof address;
    struct sockaddr_storage peer = {0};
    socklen_t peer_length = sizeof peer;
    int type = 0;

    if (KERNEL_CALL(SYS_getsockopt, fd, SOL_SOCKET, SO_TYPE, (long)&type,
                    (long)&(socklen_t){sizeof type}) != 0 ||
        KERNEL_CALL(SYS_getsockname, fd, (long)&address, (long)&length) != 0)
        return;
    naming_as_socket(fd, address.ss_family, type);
    naming_by_address(fd, NAMING_BOUND, &address, length);
    if (KERNEL_CALL(SYS_getpeername, fd, (long)&peer, (long)&peer_length) != 0)
        return;
    /* An accepted Unix socket has its listener's name, and its peer hardly ever has one. */
    if (peer_length > sizeof(sa_family_t) || length <= sizeof(sa_family_t))
        naming_by_address(fd, NAMING_CONNECTED, &peer, peer_length);
    if (type == SOCK_STREAM && address.ss_family != AF_UNIX)
        naming_by_address(fd, NAMING_LOCAL, &address, length);
}

void naming_put_link(char path[NAMING_LINK_PATH_BYTES], int fd)
{
    *hook_setting_put_number(stpcpy(path, "/proc/self/fd/"), (uint64_t)fd, 10) = '\0';
}

static void ask(int fd, bool is_late)
{
    char path[NAMING_LINK_PATH_BYTES] = "/proc/self/cwd";
    char link[MAX_LINK_BYTES];

    if (fd != AT_FDCWD)
        naming_put_link(path, fd);

    long length = KERNEL_CALL(SYS_readlinkat, AT_FDCWD, (long)path, (long)link, sizeof link);

    link[length > 0 && length < MAX_LINK_BYTES ? length : 0] = '\0';
    note_text(fd, NAMING_LINK, is_late, link);
    if (!strncmp(link, SOCKET_LINK, strlen(SOCKET_LINK)))
        ask_socket(fd);
}

bool naming_can_ask(void)
{
    return kernel_allows(SYS_readlinkat);
}

void naming_by_asking(int fd)
{
    ask(fd, false);
}

void naming_after_use(int fd)
{
    if (process_wants(COLLECTED_IO) && !thread_is_interrupted() && !thread_is_vfork_child())
        ask(fd, true);
}

/* After a link, ".." leads elsewhere than it seems to. */
void naming_of_new_folder(const char *path)
{
    if (!naming_can_ask())
        naming_by_path(AT_FDCWD, AT_FDCWD, path);
    else
        naming_by_asking(AT_FDCWD);
}

void naming_of_inherited(void)
{
    long folder_fd =
        KERNEL_CALL(SYS_openat, AT_FDCWD, (long)"/proc/self/fd", O_DIRECTORY | O_CLOEXEC);
    char entries[2048] __attribute__((aligned(8)));

    if (folder_fd < 0)
        return;
    for (int batch = 0; batch < MAX_INHERITED_BATCHES; batch++) {
        long size_bytes = KERNEL_CALL(SYS_getdents64, folder_fd, (long)entries, sizeof entries);

        for (long at = 0; at < size_bytes;) {
            const struct dirent64 *entry = (const struct dirent64 *)(const void *)(entries + at);
            const char *name = entry->d_name;
            long fd = name[0] == '.' ? folder_fd : (long)hook_setting_take_number(&name, 10);

            if (fd != folder_fd)
                naming_by_asking((int)fd);
            at += entry->d_reclen;
        }
        if (size_bytes <= 0)
            break;
    }
    KERNEL_CALL(SYS_close, folder_fd);
}
