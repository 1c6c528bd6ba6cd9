/* For the programs that time themselves. */
#ifndef DPROF_BENCH_RATES_H
#define DPROF_BENCH_RATES_H

#include <stdatomic.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

static inline double now_s(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

/* For each line on standard input, prints the units a second by which the counter then rises. */
static inline void answer_with_rates(atomic_uint *counter, unsigned counts_per_unit,
                                     useconds_t length_us)
{
    char line[16];

    while (fgets(line, sizeof line, stdin)) {
        double start_s = now_s();
        unsigned first = atomic_load(counter);

        usleep(length_us);
        printf("%.0f\n",
               (double)(atomic_load(counter) - first) / counts_per_unit / (now_s() - start_s));
        fflush(stdout);
    }
}

#endif
