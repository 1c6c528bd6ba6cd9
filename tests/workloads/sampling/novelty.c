/* novelty: starts thread after thread, each with a name, a stack and a lock that no other has had,
 * until its input ends. */
#include "../workload.h"

#include <fcntl.h>
#include <poll.h>

enum {
    DEPTH = 24,
};

static void descend(unsigned path, int depth);

FRAME void turn_left(unsigned path, int depth)
{
    descend(path, depth);
    SPIN(1);
}

FRAME void turn_right(unsigned path, int depth)
{
    descend(path, depth);
    SPIN(2);
}

FRAME void arrive(void)
{
    pthread_mutex_t *lock = malloc(sizeof(pthread_mutex_t));
    int fd = open("/dev/null", O_WRONLY);

    pthread_mutex_init(lock, NULL);
    pthread_mutex_lock(lock);
    BURN_MS(2);
    pthread_mutex_unlock(lock);
    pthread_mutex_destroy(lock);
    free(lock);
    if (write(fd, "x", 1) != 1 || close(fd) != 0)
        abort();
}

static void descend(unsigned path, int depth)
{
    if (!depth)
        arrive();
    else
        (path & 1 ? turn_left : turn_right)(path >> 1, depth - 1);
}

static void *work(void *argument)
{
    unsigned number = *(unsigned *)argument;
    char name[16];

    snprintf(name, sizeof name, "t%u", number);
    pthread_setname_np(pthread_self(), name);
    descend(number, DEPTH);
    return NULL;
}

int main(void)
{
    for (unsigned number = 0; !poll(&(struct pollfd){.events = POLLIN}, 1, 8); number++)
        pthread_join(start_thread_or_die(work, &number), NULL);
    return 0;
}
