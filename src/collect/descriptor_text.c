#include "collect/descriptor_text.h"

#include <arpa/inet.h>
#include <sys/un.h>

#include "base/text.h"
#include "base/vec.h"

const char *descriptor_text_kind(const char *link)
{
    static const char *const kinds[][2] = {{"/dev/shm/", "file"}, {"/dev/", "device"},
                                           {"/", "file"},         {"pipe:", "pipe"},
                                           {"socket:", "socket"}, {"anon_inode:", "event"}};

    for (size_t i = 0; i < ARRAY_COUNT(kinds); i++)
        if (text_starts_with(link, kinds[i][0]))
            return kinds[i][1];
    return "other";
}

const char *descriptor_text_socket_kind(int domain, int type)
{
    if (domain == AF_UNIX)
        return "unix";
    if (domain != AF_INET && domain != AF_INET6)
        return "socket";
    return type == SOCK_STREAM ? "tcp" : type == SOCK_DGRAM ? "udp" : "socket";
}

char *descriptor_text_join(const char *folder, const char *path)
{
    if (path[0] != '/' && folder[0] != '/')
        return memory_copy_text(path);

    char *whole = memory_format("%s/%s", path[0] == '/' ? "" : folder, path);
    char *end = whole;

    for (const char *part = whole; *part;) {
        part += strspn(part, "/");

        size_t length = strcspn(part, "/");

        if (length == 2 && !strncmp(part, "..", length)) {
            while (end > whole && *--end != '/')
                continue;
        } else if (length > 1 || (length && *part != '.')) {
            *end++ = '/';
            end = (char *)memmove(end, part, length) + length;
        }
        part += length;
    }
    if (end == whole)
        *end++ = '/';
    *end = '\0';
    return whole;
}

union address {
    sa_family_t family;
    struct sockaddr_in ipv4;
    struct sockaddr_in6 ipv6;
    struct sockaddr_un local;
    struct sockaddr_storage room;
};

/* An abstract name starts with a zero byte, and is shown with an @. */
static char *format_local(const char *start, const struct sockaddr_un *address, bool is_peer)
{
    const char *path = address->sun_path;
    int room = (int)sizeof address->sun_path;

    if (path[0])
        return memory_format("%s%.*s", start, room, path);
    if (path[1])
        return memory_format("%s@%.*s", start, room - 1, path + 1);
    return is_peer ? memory_copy_text("unix pair") : NULL;
}

char *descriptor_text_address(const char *kind, bool is_peer, const void *address,
                              size_t size_bytes)
{
    char *start = memory_format("%s %s", kind, is_peer ? "-> " : "");
    char host[INET6_ADDRSTRLEN];
    char *name = NULL;
    union address copy;

    memset(&copy, 0, sizeof copy);
    memcpy(&copy, address, MIN(size_bytes, sizeof copy));
    if (copy.family == AF_UNIX)
        name = format_local(start, &copy.local, is_peer);
    else if (copy.family == AF_INET && copy.ipv4.sin_port)
        name = memory_format("%s%s:%u", start,
                             inet_ntop(AF_INET, &copy.ipv4.sin_addr, host, sizeof host),
                             ntohs(copy.ipv4.sin_port));
    else if (copy.family == AF_INET6 && copy.ipv6.sin6_port)
        name = memory_format("%s[%s]:%u", start,
                             inet_ntop(AF_INET6, &copy.ipv6.sin6_addr, host, sizeof host),
                             ntohs(copy.ipv6.sin6_port));
    free(start);
    return name;
}
