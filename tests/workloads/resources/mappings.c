/* Maps, cuts, replaces and moves ranges. Each site maps a file that has its name, so the program
 * can state from /proc/self/maps how many bytes of each are left. */
#include "../sites.h"

#include <sys/mman.h>

static char *map_as(const char *name, void *address, size_t bytes)
{
    int file = memfd_create(name, 0);
    char *start = mmap(address, bytes, PROT_READ, MAP_SHARED | (address ? MAP_FIXED : 0), file, 0);

    CHECK(start != MAP_FAILED);
    CHECK(close(file) == 0);
    return start;
}

#define MAP(address, bytes) map_as(__func__, address, bytes)

SITE void site_odd_length(void)
{
    MAP(NULL, 2 * PAGE + 1);
    CHECK(munmap(MAP(NULL, 3 * PAGE), PAGE + 1) == 0);
}

SITE void site_large_offsets(void)
{
    int file = memfd_create(__func__, 0);

    CHECK(mmap64(NULL, 5 * PAGE, PROT_READ, MAP_SHARED, file, 1LL << 33) != MAP_FAILED);
}

SITE void site_cut(void)
{
    char *start = MAP(NULL, 20 * PAGE);

    CHECK(munmap(start + 8 * PAGE, 3 * PAGE) == 0);
    CHECK(munmap(start, PAGE) == 0);
    CHECK(munmap(start + 18 * PAGE, 2 * PAGE) == 0);
    CHECK(munmap(start + 7 * PAGE, 5 * PAGE) == 0);
}

SITE char *site_under(void)
{
    return MAP(NULL, 40 * PAGE);
}

SITE void site_over(char *under)
{
    MAP(under + 2 * PAGE, 6 * PAGE);
}

SITE void site_gone(char *under)
{
    MAP(under + 10 * PAGE, 2 * PAGE);
    CHECK(munmap(under + 7 * PAGE, 7 * PAGE) == 0);
}

SITE void site_moved_onto(char *under)
{
    CHECK(mremap(MAP(NULL, 2 * PAGE), 2 * PAGE, 4 * PAGE, MREMAP_MAYMOVE | MREMAP_FIXED,
                 under + 20 * PAGE) == under + 20 * PAGE);
}

SITE void site_grown(void)
{
    CHECK(mremap(MAP(NULL, 2 * PAGE), 2 * PAGE, 300 * PAGE, MREMAP_MAYMOVE) != MAP_FAILED);
}

SITE void site_shrunk(void)
{
    CHECK(mremap(MAP(NULL, 30 * PAGE), 30 * PAGE, 7 * PAGE, 0) != MAP_FAILED);
}

SITE void site_failures(void)
{
    char *start = MAP(NULL, 9 * PAGE);

    CHECK(munmap(start + 1, PAGE) != 0);
    CHECK(mremap(start, 2 * PAGE, 4 * PAGE, 0) == MAP_FAILED);
    CHECK(mmap(start, PAGE, PROT_READ, MAP_SHARED | MAP_FIXED, 999, 0) == MAP_FAILED);
    CHECK(mmap(start, PAGE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) ==
          MAP_FAILED);
}

/* The same site may have several lines. */
static void state_the_kernels_ranges(void)
{
    FILE *maps = used(fopen("/proc/self/maps", "r"));
    char line[512];

    while (fgets(line, sizeof line, maps)) {
        char *name = strstr(line, "memfd:site_"), *dash;
        unsigned long start = strtoul(line, &dash, 16), end = strtoul(dash + 1, NULL, 16);

        if (name)
            state(strtok(name + strlen("memfd:"), " \n"), 1, (long long)(end - start));
    }
    fclose(maps);
}

int main(void)
{
    char *under = site_under();

    site_over(under);
    site_moved_onto(under);
    site_odd_length();
    site_large_offsets();
    site_grown();
    site_shrunk();
    site_failures();
    site_cut();
    site_gone(under);
    used(malloc(4 << 20));
    state_the_kernels_ranges();
    return 0;
}
