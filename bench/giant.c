/* giant threads|processes|blocks COUNT: makes so many, and keeps them for 15 s. Each thread or
 * process allocates, locks and writes once a second. */
#include "../tests/workloads/workload.h"

#include <fcntl.h>
#include <sys/wait.h>

enum {
    SECONDS = 15,
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int sink_fd;
static void *volatile last_block;

static void *work(void *unused)
{
    for (int second = 0; second < SECONDS; second++) {
        char *block = calloc(1, 100);

        pthread_mutex_lock(&lock);
        SPIN(20000);
        pthread_mutex_unlock(&lock);
        if (write(sink_fd, block, 100) != 100)
            abort();
        free(block);
        sleep(1);
    }
    return unused;
}

static void chain_blocks(long count)
{
    for (long i = 0; i < count; i++) {
        void **block = malloc(24);

        *block = last_block;
        last_block = block;
    }
}

int main(int count, char **arguments)
{
    long size = number_argument(count, arguments, 2, 0);
    const char *kind = count > 1 ? arguments[1] : "";

    sink_fd = open("/dev/null", O_WRONLY);
    if (!strcmp(kind, "blocks"))
        chain_blocks(size);
    for (long i = 1; !strcmp(kind, "threads") && i < size; i++)
        pthread_detach(start_thread_or_die(work, NULL));
    for (long i = 1; !strcmp(kind, "processes") && i < size; i++)
        if (fork() == 0)
            break;
    work(NULL);
    while (wait(NULL) > 0)
        continue;
    return 0;
}
