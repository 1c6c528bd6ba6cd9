#include "cli/live/file_sink.h"

#include <errno.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/os/io.h"
#include "base/os/thread.h"
#include "store/snapshot/snapshot_writer.h"

/* With the tick in progress, a crash costs a file less than a second. A pipe has a viewer waiting.
 */
#define FILE_INTERVAL_NS (800 * NS_PER_MS)
#define PIPE_INTERVAL_NS (400 * NS_PER_MS)
#define FIRST_INTERVAL_NS (10 * NS_PER_MS)
#define SECOND_INTERVAL_NS (130 * NS_PER_MS)

static void fail(struct file_sink *sink)
{
    sink->has_lost_reader = errno == EPIPE;
    output_file_explain(&sink->file, &sink->error);
    sink->has_failed = true;
    io_event_raise(sink->done_fd);
}

static void *run(void *argument)
{
    struct file_sink *sink = argument;
    struct pollfd urgent = {.fd = sink->queue.urgent_fd, .events = POLLIN};
    struct snapshot_writer writer;
    struct stat status;
    byte_vec records = {0};
    bool is_file = fstat(sink->file.fd, &status) == 0 && S_ISREG(status.st_mode);
    uint64_t next_ns = clock_now_ns() + FIRST_INTERVAL_NS;
    bool is_open = true;

    pthread_setname_np(pthread_self(), "dprof-write");
    snapshot_writer_init(&writer, sink->file.fd);
    while (is_open) {
        clock_poll_until(&urgent, 1, next_ns);
        next_ns = clock_now_ns() + (!writer.written_bytes ? SECOND_INTERVAL_NS
                                    : is_file             ? FILE_INTERVAL_NS
                                                          : PIPE_INTERVAL_NS);
        is_open = tick_queue_take(&sink->queue, &records);
        if (!sink->has_failed &&
            (!snapshot_writer_append(&writer, records.items, records.count, &sink->error) ||
             !snapshot_writer_flush(&writer, &sink->error)))
            fail(sink);
        sink->written_bytes = writer.written_bytes;
    }
    if (!sink->has_failed && !output_file_close(&sink->file, &sink->error))
        fail(sink);
    snapshot_writer_free(&writer);
    vec_free(&records);
    io_event_raise(sink->done_fd);
    return NULL;
}

bool file_sink_start(struct file_sink *sink, struct error *error)
{
    tick_queue_init(&sink->queue);
    sink->done_fd = io_event_create();
    sink->has_thread = thread_start(&sink->thread, run, sink);
    return sink->has_thread || thread_explain_failure("a thread", errno, error);
}

void file_sink_stop(struct file_sink *sink)
{
    if (!sink->has_thread)
        return;
    pthread_join(sink->thread, NULL);
    sink->has_thread = false;
    tick_queue_free(&sink->queue);
    io_close(&sink->done_fd);
}
