/* limited MODE: uses memory up to a limit. */
#include "../sites.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>

enum {
    MIB = 1 << 20,
};

SITE void site_limited(void)
{
    LEAK(1234);
}

static long status_kib(const char *key)
{
    static char text[8192];
    int fd = open("/proc/self/status", O_RDONLY);

    CHECK(read(fd, text, sizeof text - 1) > 0);
    CHECK(close(fd) == 0);
    return number((char *)used(strstr(text, key)) + strlen(key));
}

static void map_briefly(size_t size_bytes)
{
    void *memory = mmap(NULL, size_bytes, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    CHECK(memory != MAP_FAILED);
    CHECK(munmap(memory, size_bytes) == 0);
}

/* Locks everything, and prints how many KiB that is. Until its input ends, it then keeps mapping
 * all but a fiftieth of what the limit leaves. */
static void run_lock(char **unused)
{
    struct rlimit limit;
    char byte;

    (void)unused;
    CHECK(mlockall(MCL_CURRENT | MCL_FUTURE) == 0);
    CHECK(getrlimit(RLIMIT_MEMLOCK, &limit) == 0);
    churn(1);
    CHECK(fcntl(STDIN_FILENO, F_SETFL, O_NONBLOCK) == 0);

    long locked_kib = status_kib("VmLck:");

    printf("%ld\n", locked_kib);
    do {
        map_briefly(limit.rlim_cur / 50 * 49 - (size_t)locked_kib * 1024);
        churn(10);
        usleep(1000);
    } while (read(STDIN_FILENO, &byte, 1) != 0);
    site_limited();
}

/* Prints how many MiB it can allocate; with an argument, after limiting itself to that many. */
static void run_fill(char **arguments)
{
    rlim_t limit_bytes = (rlim_t)number(arguments[0]) * MIB;
    long count = 0;

    site_limited();
    CHECK(!limit_bytes || setrlimit(RLIMIT_AS, &(struct rlimit){limit_bytes, limit_bytes}) == 0);
    while (count < 3000 && malloc(MIB - PAGE))
        count++;
    CHECK(close(open("/dev/null", O_RDONLY)) == 0);
    printf("%ld\n", count);
}

static void run_size(char **unused)
{
    (void)unused;
    churn(1000);
    printf("%ld\n", status_kib("VmSize:"));
}

/* Unmaps each page of data that it finds in other files than its own and libc's, and all that lies
 * far from its own mappings. */
static void run_unmap(char **unused)
{
    static char text[65536];
    int fd = open("/proc/self/maps", O_RDONLY);
    size_t length = 0;

    (void)unused;
    for (ssize_t got; (got = read(fd, text + length, sizeof text - 1 - length)) > 0;)
        length += (size_t)got;
    for (char *line = strtok(text, "\n"); line; line = strtok(NULL, "\n")) {
        uintptr_t start = strtoul(line, &line, 16);
        uintptr_t end = strtoul(line + 1, &line, 16);

        if (strchr(line, '/') && !strstr(line, "limited") && !strstr(line, "/libc.") &&
            !strstr(line, "/ld-"))
            munmap((void *)start, end - start);
    }
#ifdef __x86_64__
    CHECK(munmap((void *)(UINT64_C(0x60) << 40),
                 (uintptr_t)stdout / PAGE * PAGE - (UINT64_C(0x60) << 40) - (1 << 30)) == 0);
#endif
    site_limited();
}

int main(int count, char **arguments)
{
    static const struct mode modes[] = {
        {"lock", run_lock}, {"fill", run_fill}, {"size", run_size}, {"unmap", run_unmap}};

    (void)count;
    return run_mode(arguments, modes, COUNT_OF(modes));
}
