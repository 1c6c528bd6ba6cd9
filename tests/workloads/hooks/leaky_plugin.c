/* A library for plugin_host. It leaks from the site that -DLEAKER=name gives, under a frame of
 * -DFRAME_BYTES=size; with -DINNER='"name"', it opens and runs that library as well. It holds a
 * block from its constructor to its destructor, and has thread-local data. */
#include "../sites.h"

#include <dlfcn.h>

#ifndef LEAKER
#define LEAKER site_plugin
#endif
#ifndef FRAME_BYTES
#define FRAME_BYTES 200
#endif

void plugin_run(long bytes);

static __thread char per_thread[256];
static void *held;

__attribute__((constructor)) SITE void site_library_constructor(void)
{
    held = used(malloc(900));
}

__attribute__((destructor)) static void release(void)
{
    free(held);
}

SITE void LEAKER(long bytes)
{
    char frame[FRAME_BYTES];

    used(memset(frame, 0, sizeof frame));
    LEAK(bytes);
}

void plugin_run(long bytes)
{
    used(per_thread);
    LEAKER(bytes);
#ifdef INNER
    ((void (*)(long))used(dlsym(used(dlopen(INNER, RTLD_NOW)), "plugin_run")))(bytes);
#endif
}
