/* heap MODE [ARGUMENT...]: heaps whose totals, peak, growth and lifetimes are known. */
#include "../sites.h"

#include <malloc.h>
#include <sys/mman.h>

/* These state all that they allocate, freed or not. */
SITE void site_pairs(void)
{
    for (int i = 0; i < 40000; i++)
        free(used(malloc(24)));
    STATE(40000, 40000LL * 24);
}

SITE void site_doubling(void)
{
    void *block = NULL;

    for (size_t bytes = 1024; bytes <= 8192; bytes *= 2)
        block = used(realloc(block, bytes));
    /* NOLINTNEXTLINE(clang-analyzer-optin.portability.UnixAPI): in glibc this frees the block */
    CHECK(!realloc(block, 0));
    STATE(4, 1024 + 2048 + 4096 + 8192);
}

SITE void site_oddities(void)
{
    free(NULL);
    free(used(malloc(0))); /* NOLINT(clang-analyzer-optin.portability.UnixAPI) */
    free(used(pvalloc(PAGE)));
    STATE(2, PAGE);
}

static void run_small(char **unused)
{
    (void)unused;
    site_pairs();
    site_doubling();
    site_oddities();
}

SITE void site_brief(void)
{
    for (int i = 0; i < 1000; i++)
        free(used(malloc(32)));
}

SITE void site_long_lived(void)
{
    void *blocks[100];

    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        blocks[i] = used(malloc(5000));
    usleep(5000);
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        free(blocks[i]);
}

static void run_lifetimes(char **unused)
{
    (void)unused;
    site_brief();
    site_long_lived();
}

/* The peak lasts for microseconds, between two lower ones. Only its sites are stated. */
SITE void site_base(void)
{
    LEAK(1000000);
}

SITE void site_before_peak(void)
{
    free(used(malloc(4000000)));
}

SITE void site_peak(void)
{
    void *first = used(malloc(3000000)), *second = used(malloc(2000000));

    free(first);
    free(second);
    STATE(2, 5000000);
}

SITE void site_after_peak(void)
{
    used(malloc(4500000));
}

static void run_peak(char **unused)
{
    (void)unused;
    site_base();
    site_before_peak();
    site_peak();
    site_after_peak();
}

/* It exits after so many milliseconds, with enough pages to keep the kernel busy for a few more. */
static void run_slow_exit(char **arguments)
{
    struct timespec start, now;
    const size_t step_bytes = 1 << 20;

    clock_gettime(CLOCK_MONOTONIC, &start);
    site_base();
    do {
        CHECK(mmap(NULL, step_bytes, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1,
                   0) != MAP_FAILED);
        clock_gettime(CLOCK_MONOTONIC, &now);
    } while ((now.tv_sec - start.tv_sec) * 1000 + (now.tv_nsec - start.tv_nsec) / 1000000 <
             strtol(arguments[0], NULL, 10));
}

/* Every site of the growing program shares these. The name of `obtain` doesn't give it away. */
static long wrapper_count;

SITE void *checked_malloc(size_t bytes)
{
    return used(malloc(bytes));
}

SITE void *obtain(size_t bytes)
{
    return memset(wrapper_count > 1 ? checked_malloc(bytes) : used(malloc(bytes)), 1, bytes);
}

SITE void site_cache(void)
{
    for (int i = 0; i < 5000; i++)
        obtain(4000);
}

/* It holds much more than the leak, but no more as time passes. */
SITE void site_sessions(int request)
{
    static void *sessions[32];
    void **session = &sessions[request % COUNT_OF(sessions)];

    free(*session);
    *session = obtain(30000);
}

SITE void site_slow_leak(void)
{
    obtain(100);
}

/* growing WRAPPERS: one or two. */
static void run_growing(char **arguments)
{
    wrapper_count = number(arguments[0]);
    site_cache();
    for (int request = 0; request < 12000; request++) {
        site_sessions(request);
        site_slow_leak();
        usleep(5000);
    }
}

SITE void *site_parent(void)
{
    STATE(1, 700);
    return used(malloc(700));
}

SITE void site_child(void)
{
    LEAK(300);
}

/* The child frees its copy of one of the parent's blocks, and ends with a copy of another. */
static void run_family(char **unused)
{
    void *inherited = site_parent();

    (void)unused;
    site_base();
    pid_t child = fork();

    if (child == 0) {
        free(inherited);
        site_child();
        exit(0);
    }
    expect_success(child);
}

int main(int count, char **arguments)
{
    static const struct mode modes[] = {
        {"small", run_small},     {"lifetimes", run_lifetimes}, {"peak", run_peak},
        {"growing", run_growing}, {"family", run_family},       {"slow-exit", run_slow_exit},
    };

    (void)count;
    return run_mode(arguments, modes, COUNT_OF(modes));
}
