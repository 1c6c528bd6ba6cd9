/* Usage: unpacker LIBRARY memfd|deleted KEPT MS. Loads a copy of the library that has no name, runs
 * it for that long, and unloads it. KEPT is the descriptor that stays open: copy, source or none.
 * With USE_DLMOPEN set, it loads it by a call at which the hooks send no file.
 * With -DLIBRARY this is that library, which leaks a block and works in a static function. */
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/sendfile.h>

#include "../workload.h"

#ifdef LIBRARY

void *volatile leaked;

FRAME void hidden(long length_ms)
{
    leaked = malloc(1000000);
    BURN_MS(length_ms);
}

void exported(long length_ms)
{
    hidden(length_ms);
}

#else

int main(int count, char **arguments)
{
    char path[32] = "./unpackedXXXXXX";
    int is_memfd = !strcmp(arguments[2], "memfd");
    int source = open(arguments[1], O_RDONLY);
    int copy = is_memfd ? memfd_create("unpacked", 0) : mkstemp(path);

    sendfile(copy, source, NULL, 1 << 24);
    if (is_memfd)
        snprintf(path, sizeof path, "/proc/self/fd/%d", copy);

    wait_for_go();

    void *library =
        getenv("USE_DLMOPEN") ? dlmopen(LM_ID_BASE, path, RTLD_NOW) : dlopen(path, RTLD_NOW);

    if (!is_memfd)
        unlink(path);
    if (strcmp(arguments[3], "copy") != 0)
        close(copy);
    if (strcmp(arguments[3], "source") != 0)
        close(source);
    ((void (*)(long))dlsym(library, "exported"))(number_argument(count, arguments, 4, 0));
    dlclose(library);
    wait_for_go();
    return usleep(500000);
}

#endif
