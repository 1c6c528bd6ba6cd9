/* Measures how much time is taken from a busy thread. For each line on standard input it watches
 * the clock for half a second, under 16 KiB of stack, and prints the percentage of that time which
 * passed in jumps. Interrupts and other tasks show as such jumps; a slower machine doesn't. */
#include <stdint.h>
#include <stdio.h>
#include <time.h>

enum {
    SLICE_NS = 500000000,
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

int main(void)
{
    char line[16];

    while (fgets(line, sizeof line, stdin)) {
        printf("%.4f\n", watch(DEPTH));
        fflush(stdout);
    }
    return 0;
}
