#include "sampler/perf/source.h"

#include <errno.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/os/io.h"

enum {
    ALL_RINGS_BYTES = 64 << 20, /* of one stream */
};

struct perf_event_attr perf_source_describe(const struct perf_source *source, uint32_t type,
                                            uint64_t config)
{
    return (struct perf_event_attr){.size = sizeof(struct perf_event_attr),
                                    .type = type,
                                    .config = config,
                                    .sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME,
                                    .exclude_kernel = !source->events->sees_kernel,
                                    .exclude_hv = 1,
                                    .exclude_callchain_user = 1,
                                    .sample_id_all = 1,
                                    .use_clockid = 1,
                                    .clockid = CLOCK_MONOTONIC};
}

static bool map_ring(const struct perf_source *source, struct perf_ring *ring, size_t size_bytes)
{
    struct perf_event_attr attributes =
        perf_source_describe(source, PERF_TYPE_SOFTWARE, PERF_COUNT_SW_DUMMY);

    attributes.disabled = attributes.watermark = 1;
    attributes.wakeup_watermark = UINT32_MAX;
    ring->fd = perf_events_open(&attributes, 0, ring->cpu);
    if (ring->fd >= 0 && !perf_ring_map(ring, size_bytes))
        io_close(&ring->fd);
    return ring->control != NULL;
}

/* Maps all or none, so that the first CPUs don't take the room of the last. */
static bool map_rings(struct perf_source *source, struct perf_stream *stream, size_t size_bytes)
{
    struct perf_events *events = source->events;
    size_t old_count = stream->rings.count;

    while (stream->rings.count < events->rings.count) {
        struct perf_ring ring = {.cpu = events->rings.items[stream->rings.count].cpu};

        if (!perf_events_can_spare(events, 1) || !map_ring(source, &ring, size_bytes))
            break;
        vec_push(&stream->rings, ring);
        events->extra_fd_count++;
    }
    if (stream->rings.count == events->rings.count)
        return true;
    for (; stream->rings.count > old_count; stream->rings.count--, events->extra_fd_count--) {
        perf_ring_unmap(&vec_last(&stream->rings));
        io_close(&vec_last(&stream->rings).fd);
    }
    return false;
}

bool perf_source_map(struct perf_source *source, struct perf_stream *stream, size_t size_bytes,
                     size_t least_bytes)
{
    while (size_bytes > least_bytes && size_bytes * source->events->rings.count > ALL_RINGS_BYTES)
        size_bytes /= 2;
    for (; size_bytes >= least_bytes; size_bytes /= 2)
        if (map_rings(source, stream, size_bytes))
            return true;
    return false;
}

static void close_from(struct perf_source *source, event_fds *fds, size_t first)
{
    for (; fds->count > first; source->events->extra_fd_count--)
        close(fds->items[--fds->count]);
}

/* The back end needs room for a second set of its own events, to change them. */
int perf_source_open(struct perf_source *source, const struct perf_stream *stream,
                     struct perf_event_attr attributes, pid_t tid, const char *filter,
                     event_fds *fds)
{
    bool is_on = !attributes.enable_on_exec;
    size_t first = fds->count;
    uint64_t id;

    if (!perf_events_can_spare(source->events, source->events->fds.count + stream->rings.count))
        return EMFILE;
    attributes.disabled = filter || !is_on;
    vec_for_each (const struct perf_ring, ring, &stream->rings) {
        int fd = perf_events_open_on_ring(&attributes, tid, ring, &id);

        if (fd >= 0) {
            vec_push(fds, fd);
            source->events->extra_fd_count++;
        }
        if (fd < 0 || (filter && (ioctl(fd, PERF_EVENT_IOC_SET_FILTER, filter) != 0 ||
                                  (is_on && ioctl(fd, PERF_EVENT_IOC_ENABLE, 0) != 0)))) {
            int cause = errno;

            close_from(source, fds, first);
            return cause;
        }
    }
    return 0;
}

void perf_source_close(struct perf_source *source, event_fds *fds)
{
    close_from(source, fds, 0);
    vec_free(fds);
}

void perf_stream_discard(struct perf_stream *stream)
{
    vec_for_each (struct perf_ring, ring, &stream->rings) {
        ring->full_at = 0;
        for (perf_ring_refresh(ring); perf_ring_peek(ring);)
            perf_ring_consume(ring);
    }
}

void perf_source_destroy(struct perf_source *source)
{
    source->ops->clear(source);
    for (size_t i = 0; i < PERF_SOURCE_STREAMS; i++) {
        vec_for_each (struct perf_ring, ring, &source->streams[i].rings) {
            perf_ring_unmap(ring);
            io_close(&ring->fd);
        }
        vec_free(&source->streams[i].rings);
    }
    free(source);
}
