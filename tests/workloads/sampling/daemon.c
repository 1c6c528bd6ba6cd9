/* daemon MILLISECONDS [PID_FILE]: detaches itself with two forks, and exits with status 7.
 *
 * The daemon leaks 1,000,000 bytes, and uses that much CPU time in `serve`. With a file, it writes
 * its own id and its parent's there once the command is gone, and then stays for a minute. */
#include "../workload.h"

#include <fcntl.h>
#include <signal.h>

static void *volatile kept;

FRAME void serve(long length_ms)
{
    kept = malloc(1000000);
    BURN_MS(length_ms);
}

static void write_ids(const char *path, pid_t command)
{
    while (kill(command, 0) == 0)
        usleep(1000);

    FILE *file = fopen(path, "w");

    fprintf(file, "%d %d\n", getpid(), getppid());
    fclose(file);
}

int main(int count, char **arguments)
{
    pid_t command = getpid();

    if (fork() != 0)
        return 7;
    setsid();
    if (fork() != 0)
        _exit(0);
    for (int fd = 0, null = open("/dev/null", O_RDWR); fd < 3; fd++)
        dup2(null, fd);
    if (count > 2)
        write_ids(arguments[2], command);
    serve(number_argument(count, arguments, 1, 300));
    if (count > 2)
        sleep(60);
    return 0;
}
