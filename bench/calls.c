/* calls MODE COUNT: prints the nanoseconds that a pair of calls takes, as the median of 20 runs.
 *
 *   file, pipe  a write and a read of 64 bytes, in the current folder or through a pipe
 *   lock        a lock and an unlock that nobody contends, in a process that has two threads */
#include "../tests/workloads/sites.h"

#include <fcntl.h>

enum {
    RUN_COUNT = 20,
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static int ends[2];
static char bytes[64];

static void use_file(long count)
{
    while (count--)
        CHECK(pwrite(ends[0], bytes, sizeof bytes, 0) + pread(ends[0], bytes, sizeof bytes, 0) ==
              128);
}

static void use_pipe(long count)
{
    while (count--)
        CHECK(write(ends[1], bytes, sizeof bytes) + read(ends[0], bytes, sizeof bytes) == 128);
}

static void use_lock(long count)
{
    while (count--) {
        pthread_mutex_lock(&mutex);
        pthread_mutex_unlock(&mutex);
    }
}

static void *idle(void *unused)
{
    pause();
    return unused;
}

static int compare_times(const void *left, const void *right)
{
    return (*(const double *)left > *(const double *)right) -
           (*(const double *)left < *(const double *)right);
}

static void time_runs(void (*use)(long), char **arguments)
{
    long count = number(arguments[0]) / RUN_COUNT;
    double times_ns[RUN_COUNT];

    for (size_t i = 0; i < RUN_COUNT; i++) {
        int64_t start_ns = now_ns();

        use(count);
        times_ns[i] = (double)(now_ns() - start_ns) / (double)count;
    }
    qsort(times_ns, RUN_COUNT, sizeof *times_ns, compare_times);
    printf("result %f\n", times_ns[RUN_COUNT / 2]);
}

static void run_file(char **arguments)
{
    ends[0] = open("data", O_RDWR | O_CREAT, 0600);
    time_runs(use_file, arguments);
}

static void run_pipe(char **arguments)
{
    CHECK(pipe(ends) == 0);
    time_runs(use_pipe, arguments);
}

static void run_lock(char **arguments)
{
    start_thread_or_die(idle, NULL);
    time_runs(use_lock, arguments);
}

int main(int count, char **arguments)
{
    static const struct mode modes[] = {{"file", run_file}, {"pipe", run_pipe}, {"lock", run_lock}};

    (void)count;
    return run_mode(arguments, modes, COUNT_OF(modes));
}
