/* heavy ROUNDS THREADS: allocates too fast for a stack each time, in a strict rhythm that would
 * mislead a sampler with a fixed stride. It states all that each site allocates; the sites named
 * kept free nothing. With no threads, the first does the work, and then the program is killed. */
#include "../sites.h"

#include <signal.h>

static long round_count;

#define ALLOCATOR(name, bytes, is_kept)                                                            \
    SITE void name(void)                                                                           \
    {                                                                                              \
        void *block = used(malloc(bytes));                                                         \
                                                                                                   \
        if (!(is_kept))                                                                            \
            free(block);                                                                           \
    }                                                                                              \
    enum {                                                                                         \
        name##_bytes = (bytes)                                                                     \
    };

ALLOCATOR(site_tiny, 24, 0)
ALLOCATOR(site_medium, 200, 0)
ALLOCATOR(site_large, 3000, 0)
ALLOCATOR(site_kept_small, 56, 1)
ALLOCATOR(site_kept_large, 600, 1)

static const struct {
    const char *name;
    void (*run)(void);
    long long bytes, per_round;
} sites[] = {
    {"site_tiny", site_tiny, site_tiny_bytes, 60},
    {"site_medium", site_medium, site_medium_bytes, 20},
    {"site_large", site_large, site_large_bytes, 1},
    {"site_kept_small", site_kept_small, site_kept_small_bytes, 12},
    {"site_kept_large", site_kept_large, site_kept_large_bytes, 2},
};

static void *work(void *unused)
{
    for (long round = 0; round < round_count; round++) {
        for (size_t i = 0; i < COUNT_OF(sites); i++)
            for (int j = 0; j < sites[i].per_round; j++)
                sites[i].run();
        SPIN(10000);
    }
    return unused;
}

int main(int count, char **arguments)
{
    int thread_count = (int)number_argument(count, arguments, 2, 0);

    setvbuf(stdout, NULL, _IONBF, 0);
    round_count = number_argument(count, arguments, 1, 0);
    for (size_t i = 0; i < COUNT_OF(sites); i++) {
        long long made = sites[i].per_round * round_count * (thread_count ? thread_count : 1);

        state(sites[i].name, made, made * sites[i].bytes);
    }
    if (thread_count == 0) {
        work(NULL);
        raise(SIGKILL);
    }
    run_threads(thread_count, work);
    return 0;
}
