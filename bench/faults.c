/* Maps 16 MiB, touches each page and unmaps them, for good. For each line on standard input it
 * prints the page faults a second over the next two seconds. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "rates.h"

enum {
    PAGE_BYTES = 4096,
    AREA_BYTES = 16 << 20,
};

static atomic_uint touched;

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

int main(void)
{
    pthread_t thread;

    if (pthread_create(&thread, NULL, touch, NULL))
        return 1;
    answer_with_rates(&touched, 1, 2000000);
    return 0;
}
