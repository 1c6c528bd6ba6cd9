/* Preloaded into a program, it crashes whichever thread gets SIGRTMIN, in the way that CRASH names.
 */
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

static const char *way = "";

static int recurse(volatile char *above, size_t depth)
{
    volatile char frame[1024];

    frame[0] = above[0];
    return depth ? recurse(frame, depth - 1) + frame[0] : 0;
}

static void crash(int number)
{
    volatile char *page = mmap(NULL, 1, strcmp(way, "bus") ? PROT_NONE : PROT_READ, MAP_SHARED,
                               memfd_create("empty", 0), 0);

    if (!strcmp(way, "overflow"))
        recurse(&(char){0}, SIZE_MAX);
    if (!strcmp(way, "abort"))
        abort();
    exit(number + *page);
}

__attribute__((constructor)) static void start(void)
{
    const char *named = getenv("CRASH");

    if (named)
        way = named;
    sigaction(SIGRTMIN, &(struct sigaction){.sa_handler = crash}, NULL);
}
