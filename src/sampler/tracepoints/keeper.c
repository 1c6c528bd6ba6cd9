#include "sampler/tracepoints/keeper.h"

#include <unistd.h>

#include "base/os/thread.h"
#include "sampler/perf/events.h"

int keeper_open(const struct tracepoint *point)
{
    struct perf_event_attr attributes = {.size = sizeof attributes,
                                         .type = PERF_TYPE_TRACEPOINT,
                                         .config = point->id,
                                         .sample_type = PERF_SAMPLE_RAW,
                                         .disabled = 1};

    return perf_events_open(&attributes, 0, -1);
}

static void *close_slowly(void *fd)
{
    close((int)(intptr_t)fd);
    return NULL;
}

void keeper_close(int *fd)
{
    pthread_t thread;

    if (*fd < 0)
        return;
    if (thread_start(&thread, close_slowly, (void *)(intptr_t)*fd))
        pthread_detach(thread);
    else
        close(*fd);
    *fd = -1;
}
