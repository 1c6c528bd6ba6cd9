/* split MILLISECONDS: three threads share that much CPU time 60/30/10, the last inside a qsort
 * callback. It prints the CPU time that it used from the start signal on, in nanoseconds. */
#include "../workload.h"

static long total_ms;
static pthread_barrier_t start_line;

FRAME void sixty(void)
{
    BURN_MS(total_ms * 6 / 10);
}
FRAME void call_sixty(void)
{
    sixty();
}
FRAME void thirty(void)
{
    BURN_MS(total_ms * 3 / 10);
}
FRAME void call_thirty(void)
{
    thirty();
}

FRAME int ten(const void *left, const void *right)
{
    SPIN(100000);
    return *(const int *)left - *(const int *)right;
}

FRAME void call_ten(void)
{
    for (int64_t end_us = cpu_us() + total_ms * 100; cpu_us() < end_us;) {
        int numbers[] = {5, 3, 8, 1, 9, 2};

        qsort(numbers, 6, sizeof *numbers, ten);
    }
}

struct worker {
    const char *name;
    void (*run)(void);
};

static void *work(void *argument)
{
    const struct worker *worker = argument;

    pthread_setname_np(pthread_self(), worker->name);
    pthread_barrier_wait(&start_line);
    worker->run();
    return NULL;
}

static long long process_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

int main(int count, char **arguments)
{
    static struct worker workers[] = {{"t60", call_sixty}, {"t30", call_thirty}, {"t10", call_ten}};
    pthread_t threads[3];

    total_ms = number_argument(count, arguments, 1, 2000);
    pthread_barrier_init(&start_line, NULL, 4);
    /* Two threads exist before a test attaches, and one starts afterwards. */
    threads[0] = start_thread_or_die(work, &workers[0]);
    threads[2] = start_thread_or_die(work, &workers[2]);
    wait_for_go();

    long long start_ns = process_ns();

    threads[1] = start_thread_or_die(work, &workers[1]);
    pthread_barrier_wait(&start_line);
    for (int i = 0; i < 3; i++)
        pthread_join(threads[i], NULL);
    printf("%lld\n", process_ns() - start_ns);
    return 0;
}
