/* Measures how much time is taken from a busy thread. For each line on standard input it watches
 * the clock for 9 slices of 20 ms, under 16 KiB of stack, and prints the median percentage of a
 * slice that passed in jumps. Interrupts show as such jumps; a slower machine doesn't, and the
 * median leaves out the hypervisor's occasional long ones. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum {
    SLICE_NS = 20000000,
    SLICE_COUNT = 9,
    JUMP_NS = 500,
    DEPTH = 32,
    FRAME_BYTES = 512,
};

static int64_t now_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

static __attribute__((noinline)) double watch(int depth)
{
    volatile char padding[FRAME_BYTES] = {0};
    int64_t start_ns = now_ns();
    int64_t last_ns = start_ns;
    int64_t stolen_ns = 0;

    if (depth)
        return watch(depth - 1) + padding[0];
    while (last_ns < start_ns + SLICE_NS) {
        int64_t time_ns = now_ns();

        stolen_ns += time_ns - last_ns > JUMP_NS ? time_ns - last_ns : 0;
        last_ns = time_ns;
    }
    return 100.0 * (double)stolen_ns / (double)(last_ns - start_ns);
}

static int compare(const void *left, const void *right)
{
    return (*(const double *)left > *(const double *)right) -
           (*(const double *)left < *(const double *)right);
}

int main(void)
{
    double shares[SLICE_COUNT];
    char line[16];

    while (fgets(line, sizeof line, stdin)) {
        for (int i = 0; i < SLICE_COUNT; i++)
            shares[i] = watch(DEPTH);
        qsort(shares, SLICE_COUNT, sizeof *shares, compare);
        printf("%.4f\n", shares[SLICE_COUNT / 2]);
        fflush(stdout);
    }
    return 0;
}
