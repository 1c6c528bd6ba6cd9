#include "collect/io/descriptor_text.h"

#include <arpa/inet.h>
#include <sys/un.h>

#include "abi/hook_record.h"
#include "base/text.h"
#include "base/vec.h"

const char *descriptor_text_socket_kind(int domain, int type)
{
    if (domain == AF_UNIX)
        return "unix";
    if (domain != AF_INET && domain != AF_INET6)
        return "socket";
    return type == SOCK_STREAM ? "tcp" : type == SOCK_DGRAM ? "udp" : "socket";
}

/* Adds the parts of `path` to what lies from `start` to `end`, and returns the new end. */
static char *append_parts(const char *start, char *end, const char *path)
{
    while (*path) {
        char *slash = end;

        for (*end++ = '/'; *path && *path != '/'; path++)
            *end++ = *path;
        path += *path == '/';

        size_t length = (size_t)(end - slash - 1);

        if (length == 2 && slash[1] == '.' && slash[2] == '.') {
            for (end = slash; end > start && *--end != '/';)
                continue;
        } else if (!length || (length == 1 && slash[1] == '.')) {
            end = slash;
        }
    }
    return end;
}

char *descriptor_text_join(const char *folder, const char *path)
{
    if (path[0] != '/' && folder[0] != '/')
        return memory_copy_text(path);
    folder = path[0] == '/' ? "" : folder;

    char *whole = memory_zeroed(strlen(folder) + strlen(path) + sizeof "//", 1);
    char *end = append_parts(whole, append_parts(whole, whole, folder), path);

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
    AUTO_FREE char *start = memory_format("%s %s", kind, is_peer ? "-> " : "");
    char host[INET6_ADDRSTRLEN];
    char *name = NULL;
    union address copy;

    memset(&copy, 0, sizeof copy);
    memcpy(&copy, address, MIN(size_bytes, sizeof copy));
    if (copy.family == HOOK_SEVERAL_PEERS)
        name = memory_format("%sseveral peers", start);
    else if (copy.family == AF_UNIX)
        name = format_local(start, &copy.local, is_peer);
    else if (copy.family == AF_INET && copy.ipv4.sin_port)
        name = memory_format("%s%s:%u", start,
                             inet_ntop(AF_INET, &copy.ipv4.sin_addr, host, sizeof host),
                             ntohs(copy.ipv4.sin_port));
    else if (copy.family == AF_INET6 && copy.ipv6.sin6_port)
        name = memory_format("%s[%s]:%u", start,
                             inet_ntop(AF_INET6, &copy.ipv6.sin6_addr, host, sizeof host),
                             ntohs(copy.ipv6.sin6_port));
    return name;
}
