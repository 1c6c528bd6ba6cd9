/* What the test programs share. Each knows its own right answer, which the tests compare with. */
#ifndef DPROF_TESTS_WORKLOAD_H
#define DPROF_TESTS_WORKLOAD_H

#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

/* Stays a frame of its own. The tests build with -fno-optimize-sibling-calls. */
#define FRAME static __attribute__((noinline))

static inline int64_t cpu_us(void)
{
    struct timespec now;

    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

/* A macro, so that the time is the enclosing function's own, with no inlined frame. */
#define SPIN(count)                                                                                \
    for (long spin_ = 0; spin_ < (count); spin_++)                                                 \
    __asm__ volatile("" ::: "memory")

#define BURN_US(length_us)                                                                         \
    for (int64_t end_ = cpu_us() + (length_us); cpu_us() < end_;)                                  \
    SPIN(300000)

#define BURN_MS(length_ms) BURN_US((int64_t)(length_ms)*1000)

static inline long number_argument(int count, char **arguments, int index, long otherwise)
{
    return index < count ? strtol(arguments[index], NULL, 10) : otherwise;
}

/* The CPU time of the process and of the children that it has reaped. */
static inline long long used_ns(void)
{
    int who[] = {RUSAGE_SELF, RUSAGE_CHILDREN};
    long long total_us = 0;
    struct rusage used;

    for (int i = 0; i < 2 && getrusage(who[i], &used) == 0; i++)
        total_us += (used.ru_utime.tv_sec + used.ru_stime.tv_sec) * 1000000LL +
                    used.ru_utime.tv_usec + used.ru_stime.tv_usec;
    return total_us * 1000;
}

static inline void say(const char *line)
{
    puts(line);
    fflush(stdout);
}

/* With WAIT_FOR_GO set, it says "ready" and waits for a line, so that a test can attach first. */
static inline void wait_for_go(void)
{
    char line[16];

    if (!getenv("WAIT_FOR_GO"))
        return;
    say("ready");
    if (!fgets(line, sizeof line, stdin))
        exit(3);
}

static inline pthread_t start_thread_or_die(void *(*run)(void *), void *argument)
{
    pthread_t thread;

    if (pthread_create(&thread, NULL, run, argument) != 0)
        abort();
    return thread;
}

#endif
