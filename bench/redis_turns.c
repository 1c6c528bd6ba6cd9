/* redis_turns PORT...: sends single SET commands to each server on loopback in turn, a few
 * milliseconds at a time, so that changes in the machine's speed affect all alike. After two
 * seconds it prints each one's requests a second. */
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "rates.h"

enum {
    MAX_SERVERS = 4,
    REQUESTS_PER_TURN = 100,
    LENGTH_S = 2,
};

static int connect_to(const char *port)
{
    struct sockaddr_in address = {.sin_family = AF_INET,
                                  .sin_port = htons((uint16_t)strtoul(port, NULL, 10)),
                                  .sin_addr = {htonl(INADDR_LOOPBACK)}};
    int fd = socket(AF_INET, SOCK_STREAM, 0);

    if (fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof address) != 0)
        exit(1);
    return fd;
}

/* Returns how long it took. */
static double take_turn(int fd)
{
    static const char request[] = "SET key value\r\n";
    double start_s = now_s();
    char reply[64];

    for (int i = 0; i < REQUESTS_PER_TURN; i++)
        if (write(fd, request, sizeof request - 1) < 0 || read(fd, reply, sizeof reply) <= 0 ||
            reply[0] != '+')
            exit(1);
    return now_s() - start_s;
}

int main(int count, char **arguments)
{
    int server_count = count - 1;
    int fds[MAX_SERVERS];
    double times_s[MAX_SERVERS] = {0};
    double request_count = 0;
    double end_s = now_s() + LENGTH_S;

    if (server_count < 1 || server_count > MAX_SERVERS)
        return 2;
    for (int i = 0; i < server_count; i++)
        fds[i] = connect_to(arguments[i + 1]);
    while (now_s() < end_s) {
        for (int i = 0; i < server_count; i++)
            times_s[i] += take_turn(fds[i]);
        request_count += REQUESTS_PER_TURN;
    }
    for (int i = 0; i < server_count; i++)
        printf("%.0f\n", request_count / times_s[i]);
    return 0;
}
