/* Sends 10 bytes to one of its sockets, and 20 to another, in one call; and then the 10 alone. */
#include "../sites.h"

#include <arpa/inet.h>

int main(void)
{
    static char bytes[20];
    struct sockaddr_in addresses[2];
    struct iovec parts[] = {{bytes, 10}, {bytes, 20}};
    struct mmsghdr messages[2];
    int sender = socket(AF_INET, SOCK_DGRAM, 0);

    for (size_t i = 0; i < COUNT_OF(addresses); i++) {
        int receiver = socket(AF_INET, SOCK_DGRAM, 0);
        socklen_t length = sizeof *addresses;

        addresses[i] =
            (struct sockaddr_in){.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
        CHECK(bind(receiver, &addresses[i], length) == 0);
        CHECK(getsockname(receiver, &addresses[i], &length) == 0);
        messages[i].msg_hdr = (struct msghdr){.msg_name = &addresses[i],
                                              .msg_namelen = length,
                                              .msg_iov = &parts[i],
                                              .msg_iovlen = 1};
    }
    CHECK(sendmmsg(sender, messages, 2, 0) == 2);
    CHECK(sendmmsg(sender, messages, 1, 0) == 1);
    return 0;
}
