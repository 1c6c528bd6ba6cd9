/* instrumented COUNT: makes that many calls of small functions, three deep, and prints the
 * nanoseconds for each. Build it with -finstrument-functions. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum {
    CALLS_PER_ROUND = 5,
};

static volatile long sink;

static __attribute__((noinline)) void scan(long number)
{
    sink += number;
}

static __attribute__((noinline)) void store(long number)
{
    sink ^= number;
}

static __attribute__((noinline)) void parse(long number)
{
    scan(number);
    scan(number + 1);
    sink++;
}

static __attribute__((noinline)) void handle(long number)
{
    parse(number);
    store(number);
    sink++;
}

static double now_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

int main(int count, char **arguments)
{
    long call_count = count > 1 ? strtol(arguments[1], NULL, 10) : CALLS_PER_ROUND;
    double start_ns = now_ns();

    for (long i = 0; i < call_count / CALLS_PER_ROUND; i++)
        handle(i);
    printf("%.2f\n", (now_ns() - start_ns) / (double)call_count);
    return 0;
}
