#include "collect/io/async_io.h"

#include <errno.h>
#include <unistd.h>

#include "store/io_object.h"

void async_io_name_request(struct io_calls *io, struct feed_process *process,
                           struct request *request)
{
    if ((request->operation & HOOK_IO_OPERATION_MASK) >= IO_OPERATION_COUNT)
        return;
    request->object =
        request->fd == HOOK_REGISTERED_FILE
            ? persistent_object(io->base.feed->persistent, "other", "[registered with io_uring]",
                                request->operation)
            : io_calls_object(io, process, request->fd, request->operation, request->timestamp);
}

/* Nothing tells which request with a key a completion ends. That matters if they differ. */
static void check_shared_key(struct hook_feed *feed, struct requests *requests, uint64_t key,
                             struct request *request)
{
    struct request *oldest = requests_find(requests, key);

    if (!oldest || (!oldest->is_ambiguous && oldest->object == request->object))
        return;

    request->next = oldest->is_ambiguous ? NULL : oldest;
    for (struct request *next = request; next;
         next = next != request && next->next == oldest ? NULL : next->next) {
        next->is_ambiguous = true;
        if (next->object)
            next->object = persistent_object(feed->persistent, "other",
                                             "[requests with one user_data]", next->operation);
    }
}

/* libc's threads move the bytes before anyone learns of it, so they count as seen at once. */
void async_io_submit(struct io_calls *io, struct feed_thread *thread)
{
    struct hook_feed *feed = io->base.feed;
    struct io_process *own = consumer_process(&io->base, thread->process);
    const struct hook_record *record = &thread->record.fields;
    bool is_of_ring = record->kind & HOOK_IO_IS_OF_RING;
    unsigned operation = record->kind & HOOK_IO_OPERATION_MASK;
    struct request request = {
        .timestamp = record->timestamp,
        .accounted_bytes =
            record->kind & HOOK_IO_IS_ACCOUNTED ? record->address >> HOOK_IO_CACHE_BITS : 0,
        .site = io_calls_site(io, thread),
        .fd = (int)record->detail,
        .operation = operation | IO_IS_ASYNCHRONOUS | (is_of_ring ? IO_IS_UPPER_BOUND : 0)};

    if (is_of_ring && own->rings == RINGS_ARE_TRACED)
        return;
    async_io_name_request(io, thread->process, &request);
    if (is_of_ring)
        check_shared_key(feed, &own->requests, record->amount, &request);
    io->kernel_io.seen[operation == HOOK_IO_WRITE] += request.accounted_bytes;
    feed->dropped += !requests_add(&own->requests, record->amount, request, is_of_ring);
}

/* The result is a descriptor, or else the index of a registered file, which is most often 0. /proc
 * would be read too late to say what was opened. */
static void note_opening(struct hook_feed *feed, struct io_process *own,
                         const struct request *request, struct completion done)
{
    static const char opened[] = "[opened through io_uring]";
    bool is_accepted = (request->operation & HOOK_IO_OPERATION_MASK) == HOOK_IO_ACCEPT;
    struct pool_record naming = {.fields = {.kind = is_accepted ? NAMING_COPY : NAMING_LINK,
                                            .detail = (uint32_t)done.result,
                                            .timestamp = done.timestamp,
                                            .address = is_accepted ? (uint64_t)request->fd : 0},
                                 .payload = (const uint8_t *)opened,
                                 .payload_bytes = sizeof opened};

    if (done.result > STDERR_FILENO && !request->is_ambiguous)
        descriptor_table_name(&own->descriptors, &feed->persistent->catalog, &naming);
}

void async_io_complete(struct io_calls *io, struct feed_process *process, uint64_t key,
                       struct completion done)
{
    struct hook_feed *feed = io->base.feed;
    struct io_process *own = consumer_process(&io->base, process);
    struct request *request = requests_find(&own->requests, key);

    if (!request)
        return;

    unsigned operation = request->operation & HOOK_IO_OPERATION_MASK;
    uint64_t bytes = done.result > 0 ? (uint64_t)done.result : 0;

    if (!request->object)
        async_io_name_request(io, process, request);
    io->kernel_io.seen[operation == HOOK_IO_WRITE] -=
        request->accounted_bytes - MIN(bytes, request->accounted_bytes);
    io->reused_stacks += request->reuses_stack && !feed->sampler->is_paused;
    if (request->object && !(done.flags & COMPLETE_IS_VOID) && done.result != -ECANCELED)
        io_calls_add(io, (struct io_call){
                             .site = request->site,
                             .object = request->object,
                             .duration_ns = feed_to_ns(
                                 feed, done.timestamp - MIN(request->timestamp, done.timestamp)),
                             .result = done.result});
    if (operation == HOOK_IO_ACCEPT || operation == HOOK_IO_OPEN)
        note_opening(feed, own, request, done);
    request->timestamp = done.timestamp;
    /* After a write, what follows only gives the buffer back. */
    if (!(done.flags & COMPLETE_HAS_MORE) || operation == HOOK_IO_WRITE)
        requests_remove(&own->requests, key);
}
