/* Maps 16 MiB, touches each page and unmaps them, for good. For each line on standard input it
 * prints the page faults a second over the next two seconds. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

enum {
    PAGE_BYTES = 4096,
    AREA_BYTES = 16 << 20,
};

static atomic_ulong touched;

static void *touch(void *unused)
{
    for (;;) {
        volatile char *area =
            mmap(NULL, AREA_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

        if (area == MAP_FAILED)
            abort();
        madvise((void *)area, AREA_BYTES, MADV_NOHUGEPAGE);
        for (size_t offset = 0; offset < AREA_BYTES; offset += PAGE_BYTES) {
            area[offset] = 1;
            atomic_fetch_add_explicit(&touched, 1, memory_order_relaxed);
        }
        munmap((void *)area, AREA_BYTES);
    }
    return unused;
}

static double now_s(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

int main(void)
{
    pthread_t thread;
    char line[16];

    if (pthread_create(&thread, NULL, touch, NULL))
        return 1;
    while (fgets(line, sizeof line, stdin)) {
        double start_s = now_s();
        unsigned long first = atomic_load(&touched);

        sleep(2);
        printf("%.0f\n", (double)(atomic_load(&touched) - first) / (now_s() - start_s));
        fflush(stdout);
    }
    return 0;
}
